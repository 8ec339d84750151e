/*
 * The arithmetic of the group bound (group_bound.h), with a block or a group in each lane.
 *
 * A device defines LANEWISE and the types Floats and Ints, and these operations:
 *
 * splat(x), load_lanes(place), store_lanes(place, values), fused(a, b, c), magnitude(a),
 * choose(mask, then, other), add_cost(metric, difference, cost), and
 * lesser(a, b), greater(a, b)   b if a is NaN
 * positive_part(a)              0 if a is negative or NaN, and otherwise a; above 1 it may be 1
 * rough_inverse_root(a)         within ROOT_ERROR / 2
 * any_set(mask)
 * is_even(a)                    whether its last bit is clear
 *
 * Rounding. With u = 2^-24, the bounds hold in float32 for these reasons.
 *
 * - They work on values less a pivot, whose mean square is P. A sum in which no term goes through
 *   more than K roundings leaves a mean off by at most K u sqrt(P), and a variance by 3 K u P.
 *   focus_lens widens the variance by the latter.
 * - Taking the pivot moves a value x by u |x|, and a block's mean by (B + 1) u times its largest.
 *   A rough mean (window_norm.h) is off by another 3 u |x + pivot|. In a window of n points with
 *   deviation s, |x| is at most sqrt(P) + (sqrt(n) + 1) s. Call the part of all these errors that
 *   is not a multiple of s the blur. Moving each value by the blur moves the mean and the deviation
 *   by no more, so focus_lens widens the mean by twice the blur, and the deviation by it once.
 * - What is left of each error is a multiple of s, or of a z-score, which is at most sqrt(n). With
 *   the rounding of the exact z-scores and of their products with a gain, that is under
 *   4 (B + 9) u sqrt(n) in each difference that a bound pays for. The scan's limit has room for
 *   that, and for the rounding of sums of costs. The plan's `quiet` has that room too.
 * - If the variance is lost in its error, or its squares may have overflowed or underflowed, the
 *   reach of the lens' mean is NaN. Every difference through it then counts as zero.
 */

#define UNIT_ROUNDOFF 0x1p-24F
#define ROOT_ERROR 8e-4F

/* Rounding cannot move either end of a range inwards by the share of its reach that this adds. */
#define SAFE_HALF 0.500001F

/* The middle and the reach of the windows' means, and of the inverses of their deviations. */
typedef struct GroupLens
{
	Floats mean;
	Floats mean_reach;
	Floats gain;
	Floats gain_reach;
} GroupLens;

typedef struct ScoreRange
{
	Floats middle;
	Floats reach;
} ScoreRange;

typedef struct MomentRanges
{
	Floats low_mean;
	Floats high_mean;
	Floats low_variance;
	Floats high_variance;
} MomentRanges;

typedef struct EdgeRange
{
	Floats low;
	Floats high;
} EdgeRange;

/* Of some values less a pivot: their sum and that of their squares, or the means of both. */
typedef struct PowerSums
{
	Floats values;
	Floats squares;
} PowerSums;

/* The ranges of a group's moments, and how far rounding may have moved them. */
typedef struct GroupMoments
{
	MomentRanges ranges;
	Floats doubt; /* of a variance */
	Floats blur;
} GroupMoments;

LANEWISE GroupMoments
with_errors(const WindowScan *scan, MomentRanges ranges, Floats pivot, Floats power,
            uint32_t additions)
{
	float growth = (float) (additions + 8) * UNIT_ROUNDOFF;
	GroupMoments moments = {ranges, power * (4 * growth),
	                        fused(magnitude(pivot), splat(scan->factor > 1 ? 4 * UNIT_ROUNDOFF : 0),
	                              power * rough_inverse_root(power) * (2 * growth))};

	return moments;
}

LANEWISE GroupLens
focus_lens(const WindowScan *scan, GroupMoments moments)
{
	MomentRanges ranges = moments.ranges;
	Floats doubt = moments.doubt;
	Floats blur = moments.blur;
	Floats high_variance = ranges.high_variance + doubt;
	Floats low_gain = rough_inverse_root(high_variance) * (1 - ROOT_ERROR);
	Floats high_gain = rough_inverse_root(ranges.low_variance - doubt) * (1 + ROOT_ERROR);
	Floats share = blur * high_gain;
	Ints is_known = (fused(doubt, splat(2), splat(1e-30F)) < ranges.low_variance) &
	                (high_variance < splat(1e30F)) & (share < splat(0.25F));
	Floats margin = choose(is_known, blur + blur, splat(NAN));
	GroupLens lens;

	low_gain = low_gain - low_gain * share;
	high_gain = fused(high_gain, share + share, high_gain);
	lens.mean = (ranges.high_mean + ranges.low_mean) * 0.5F;
	lens.mean_reach = fused(ranges.high_mean - ranges.low_mean, splat(SAFE_HALF), margin);
	lens.gain = (high_gain + low_gain) * (0.5F * scan->groups.shrink);
	lens.gain_reach = (high_gain - low_gain) * (SAFE_HALF * scan->groups.shrink);
	return lens;
}

LANEWISE ScoreRange
score_range(GroupLens lens, Floats value)
{
	Floats excess = value - lens.mean;
	ScoreRange range = {excess * lens.gain, fused(magnitude(excess), lens.gain_reach,
	                                              lens.mean_reach * (lens.gain + lens.gain_reach))};

	return range;
}

/* Adds the cost of the least difference between a range and another. */
LANEWISE Floats
add_range_cost(Metric metric, ScoreRange range, float middle, float reach, Floats cost)
{
	return add_cost(
		metric, positive_part(magnitude(range.middle - splat(middle)) - splat(reach) - range.reach),
		cost);
}

LANEWISE PowerSums
add_value(PowerSums sums, Floats value)
{
	sums.values = sums.values + value;
	sums.squares = fused(value, value, sums.squares);
	return sums;
}

/* Takes the window with these sums into the ranges. */
LANEWISE MomentRanges
widen_ranges(const WindowScan *scan, MomentRanges ranges, PowerSums window)
{
	Floats mean = window.values * scan->groups.per_point;
	Floats variance = window.squares * scan->groups.per_point - mean * mean;
	MomentRanges wider = {lesser(ranges.low_mean, mean), greater(ranges.high_mean, mean),
	                      lesser(ranges.low_variance, variance),
	                      greater(ranges.high_variance, variance)};

	return wider;
}

/* A group being focused: the sums of its latest window, and the ranges of all so far. */
typedef struct GroupFocus
{
	PowerSums window;
	Floats all_squares;
	MomentRanges ranges;
} GroupFocus;

LANEWISE GroupFocus
focus_first_window(const WindowScan *scan, PowerSums window)
{
	MomentRanges none = {splat(INFINITY), splat(-INFINITY), splat(INFINITY), splat(-INFINITY)};
	GroupFocus focus = {window, window.squares, widen_ranges(scan, none, window)};

	return focus;
}

LANEWISE GroupFocus
focus_next_window(const WindowScan *scan, GroupFocus focus, Floats leaving, Floats entering)
{
	focus.window = add_value(focus.window, entering);
	focus.window.values = focus.window.values - leaving;
	focus.window.squares = focus.window.squares - leaving * leaving;
	focus.all_squares = fused(entering, entering, focus.all_squares);
	focus.ranges = widen_ranges(scan, focus.ranges, focus.window);
	return focus;
}

/* It is NaN if any window has a gap. */
LANEWISE GroupLens
lens_of_focus(const WindowScan *scan, GroupFocus focus, Floats pivot)
{
	return focus_lens(scan, with_errors(scan, focus.ranges, pivot,
	                                    focus.all_squares * scan->groups.per_point,
	                                    scan->points + 4 * scan->groups.size));
}

/* The z-scores of a group's values [first, end), which lie `stride` apart. */
LANEWISE ScoreRange
score_edge(GroupLens lens, Floats pivot, const float *values, size_t stride, uint32_t first,
           uint32_t end)
{
	EdgeRange range = {splat(INFINITY), splat(-INFINITY)};
	ScoreRange scores;

	for (size_t at = first; at < end; at++)
	{
		range.low = lesser(range.low, load_lanes(values + at * stride));
		range.high = greater(range.high, load_lanes(values + at * stride));
	}
	scores = score_range(lens, range.low - pivot);
	range.low = scores.middle - scores.reach;
	scores = score_range(lens, range.high - pivot);
	range.high = scores.middle + scores.reach;
	scores.middle = (range.high + range.low) * 0.5F;
	scores.reach = (range.high - range.low) * SAFE_HALF;
	return scores;
}

/*
 * A group's band has a cell for each of its diagonals, `stride` apart, and then one that stays
 * infinite. In the column of value j, its first cell is in the row of point j - radius - B + 1.
 * This gives it the column before the core: a path that has
 * come to a row by then has aligned that row and all before it with values of the first edge.
 */
LANEWISE void
open_band(const WindowScan *scan, Metric metric, ScoreRange edge, float *band, size_t stride,
          uint32_t width)
{
	const float *points = query_table(scan, TABLE_PADDED, 0);
	Floats cost = splat(0);

	for (uint32_t at = 0; at < scan->radius; at++)
		store_lanes(band + at * stride, splat(INFINITY));
	for (uint32_t at = scan->radius; at < width; at++)
	{
		cost = add_range_cost(metric, edge, points[at], 0, cost);
		store_lanes(band + at * stride, cost);
	}
	store_lanes(band + width * stride, splat(INFINITY));
}

/* Likewise, a path aligns the rows that it has left after the last strip with the later values. */
LANEWISE Floats
close_band(const WindowScan *scan, Metric metric, ScoreRange edge, const float *band, size_t stride,
           uint32_t width)
{
	const float *points = query_table(scan, TABLE_PADDED, 0);
	uint32_t first = scan->groups.strips * STRIP_COLUMNS;
	Floats minimum = splat(INFINITY);
	Floats cost = splat(0);

	for (uint32_t at = scan->points + scan->radius; at-- > first;)
	{
		if (at - first < width)
			minimum = lesser(load_lanes(band + (at - first) * stride) + cost, minimum);
		cost = add_range_cost(metric, edge, points[at], 0, cost);
	}
	return minimum;
}

/*
 * The functions below take a tile's summary from the lanes' first block on. A block with a gap has
 * the mean NaN, and the extremes of its other values. Any other block has a finite mean, which is
 * of no use if its power is infinite.
 */

LANEWISE PowerSums
add_blocks(PowerSums sums, const float *means, const float *powers, uint32_t count, uint32_t step)
{
	for (size_t at = 0; at < (size_t) count * step; at += step)
	{
		sums.values = sums.values + load_lanes(means + at);
		sums.squares = sums.squares + load_lanes(powers + at);
	}
	return sums;
}

/* Fills in the arrays that stand for several blocks. */
LANEWISE void
combine_blocks(const GroupPlan *plan, float *summary, float pivot)
{
	PowerSums first = {load_lanes(summary + SUMMARY_MEANS), load_lanes(summary + SUMMARY_POWERS)};
	PowerSums sums = add_blocks(first, summary + SUMMARY_MEANS + 1, summary + SUMMARY_POWERS + 1,
	                            plan->bunch - 1, 1);
	Floats low = load_lanes(summary + SUMMARY_LOWS);
	Floats high = load_lanes(summary + SUMMARY_HIGHS);

	for (uint32_t at = 1; at < plan->reach; at++)
	{
		low = lesser(low, load_lanes(summary + SUMMARY_LOWS + at));
		high = greater(high, load_lanes(summary + SUMMARY_HIGHS + at));
	}
	store_lanes(summary + SUMMARY_MEAN_SUMS, sums.values);
	store_lanes(summary + SUMMARY_POWER_SUMS, sums.squares);
	store_lanes(summary + SUMMARY_REACHED_LOWS, low - splat(pivot));
	store_lanes(summary + SUMMARY_REACHED_HIGHS, high - splat(pivot));
}

/* The mean and the mean square of the core. The mean is NaN if and only if it has a gap. */
LANEWISE PowerSums
measure_core(const GroupPlan *plan, const float *summary)
{
	uint32_t bunches = plan->core_bunches;
	uint32_t rest = 1 + bunches * plan->bunch;
	PowerSums core = {splat(0), splat(0)};

	core = add_blocks(core, summary + SUMMARY_MEAN_SUMS + 1, summary + SUMMARY_POWER_SUMS + 1,
	                  bunches, plan->bunch);
	core = add_blocks(core, summary + SUMMARY_MEANS + rest, summary + SUMMARY_POWERS + rest,
	                  plan->core_blocks + 1 - rest, 1);
	core.values = core.values * plan->per_core_block;
	core.squares = core.squares * plan->per_core_block;
	return core;
}

LANEWISE EdgeRange
widen_to_block(EdgeRange range, const float *summary, uint32_t block)
{
	range.low = lesser(range.low, load_lanes(summary + SUMMARY_LOWS + block));
	range.high = greater(range.high, load_lanes(summary + SUMMARY_HIGHS + block));
	return range;
}

LANEWISE EdgeRange
measure_edges(const GroupPlan *plan, const float *summary)
{
	EdgeRange range = {load_lanes(summary + SUMMARY_LOWS), load_lanes(summary + SUMMARY_HIGHS)};

	for (uint32_t block = plan->core_blocks + 1; block <= plan->last_block; block++)
		range = widen_to_block(range, summary, block);
	return range;
}

/*
 * A share f of each window is in the edges. If those values differ from the core's mean by e, the
 * window's mean differs by f mean(e), and its variance is
 *
 *     (1 - f) the core's variance + f mean(e^2) - f^2 mean(e)^2
 */
LANEWISE GroupMoments
moments_of_blocks(const WindowScan *scan, PowerSums core, EdgeRange edges, float pivot)
{
	const GroupPlan *plan = &scan->groups;
	float share = plan->edge_share;
	Floats variance = (core.squares - core.values * core.values) * (1 - share);
	Floats low = edges.low - splat(pivot) - core.values;
	Floats high = edges.high - splat(pivot) - core.values;
	Floats near = greater(greater(low, splat(0) - high), splat(0));
	Floats far = greater(high, splat(0) - low);
	MomentRanges ranges = {fused(low, splat(share), core.values),
	                       fused(high, splat(share), core.values),
	                       fused(near * near, splat(share * (1 - share)), variance),
	                       fused(far * far, splat(share), variance)};

	return with_errors(scan, ranges, splat(pivot), core.squares, plan->size + 4 * plan->bunch);
}

/* Whether every window of the group has only equal points, and no gap. */
LANEWISE Ints
is_flat_group(const WindowScan *scan, const float *summary, EdgeRange edges)
{
	Floats sum = splat(0);
	Ints is_flat;

	for (uint32_t block = 0; block <= scan->groups.last_block; block++)
	{
		edges = widen_to_block(edges, summary, block);
		sum = sum + load_lanes(summary + SUMMARY_MEANS + block);
	}
	is_flat = (edges.low == edges.high) & (sum < splat(INFINITY));
	if (scan->factor > 1)
		is_flat = is_flat & is_even(edges.low);
	return is_flat;
}

/* Whether every window of the group that has no gap is sure to lack the options' deviation. */
LANEWISE Ints
is_quiet_group(const WindowScan *scan, GroupMoments moments)
{
	Floats room = greater(splat(scan->groups.quiet) - moments.blur, splat(0));

	return moments.ranges.high_variance + moments.doubt + splat(1e-30F) < room * room;
}

/* Of the groups that may still be set aside, those that this channel does not rule out for it. */
LANEWISE Ints
keep_flat_groups(const WindowScan *scan, const float *summary, EdgeRange edges,
                 GroupMoments moments, Ints may_be_flat)
{
	Ints is_flat = may_be_flat & (edges.low == edges.high);

	if (any_set(is_flat))
		is_flat = is_flat & is_flat_group(scan, summary, edges);
	if (scan->groups.quiet > 0)
		is_flat = is_flat | (may_be_flat & is_quiet_group(scan, moments));
	return is_flat;
}

LANEWISE Floats
add_terms(Metric metric, const TermPack *pack, const float *summary, GroupLens lens, Floats cost)
{
	Floats mean = fused(lens.mean_reach, splat(-pack->sign), lens.mean);
	Floats gain = lens.gain * pack->sign;

	UNROLL_RUN
	for (int at = 0; at < PACK_TERMS; at++)
	{
		SieveTerm term = pack->terms[at];
		Floats lack = mean - load_lanes(summary + term.offset);
		Floats least = fused(magnitude(lack), lens.gain_reach * -1.0F,
		                     fused(lack, gain, splat(term.threshold)));
		Floats paid = lesser(positive_part(least), splat(term.cap));

		if (metric == METRIC_EUCLIDEAN)
			paid = paid * paid;
		cost = fused(paid, splat(term.weight), cost);
	}
	return cost;
}

/* How unlike the query the core's means are. It is no bound, and may be NaN. */
LANEWISE Floats
add_sketch_cost(const WindowScan *scan, uint32_t channel, const float *summary, Floats cost)
{
	const float *sketch = query_table(scan, TABLE_SKETCH, channel);
	PowerSums core = measure_core(&scan->groups, summary);
	Floats gain =
		rough_inverse_root(greater(core.squares - core.values * core.values, splat(1e-30F)));

	for (uint32_t block = 0; block < scan->groups.core_blocks; block++)
	{
		Floats value = load_lanes(summary + SUMMARY_MEANS + 1 + block) - core.values;

		cost = add_cost(METRIC_EUCLIDEAN, fused(value, gain, splat(-sketch[block])), cost);
	}
	return cost;
}
