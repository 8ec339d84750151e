/*
 * The kernels for 'window' search, with one window in each lane. A window w is as long as the
 * query q, and its cost is
 *
 *     DTW(q, z) within the band,  where z[j] = (w[j] - mean(w)) / deviation(w)
 *
 * A filter first drops each window whose LB_Keogh is above the limit:
 *
 *     sum over j of d(0, max(|z[j] - middle[j]| - reach[j], 0))
 *
 * Here middle[j] and reach[j] give the range of the points that sample j can be aligned with. The
 * terms that are likely to be largest are added first, as in the UCR Suite (Rakthanmanon et al.
 * 2012). The other windows go to bundle_template.h.
 */

typedef double LaneDoubles __attribute__((vector_size(LANES * sizeof(double))));

SPECIALIZED Floats
beyond(Fence fence, Floats scores)
{
	Floats distance = magnitude(scores - fence.middle);

	return distance - least(distance, splat(fence.reach));
}

SPECIALIZED Floats
bound_channel(const WindowScan *scan, Metric metric, uint32_t channel, uint32_t column,
              const Lenses *lenses, size_t lane, Floats bounds)
{
	const float *samples = scan->stream.values + (size_t) channel * scan->plane + column + lane;
	const Fence *fences = scan->telling_fences + (size_t) channel * scan->length;
	Floats center = *(const LooseFloats *) &lenses->center[lane];
	Floats factor = *(const LooseFloats *) &lenses->factor[lane];
	Floats offset = *(const LooseFloats *) &lenses->offset[lane];

	samples -= scan->length - 1;
	bounds += *(const LooseFloats *) &lenses->floor[lane];
	for (uint32_t at = 0; at < scan->length && any_within(bounds, splat(scan->limit));)
	{
		Floats part = splat(0);

		for (uint32_t end = min_u32(at + CHECK_INTERVAL, scan->length); at < end; at++)
		{
			Floats values = *(const LooseFloats *) (samples + fences[at].position);

			part =
				add_cost(metric, beyond(fences[at], fused(values - center, factor, offset)), part);
		}
		bounds += part;
	}
	return bounds;
}

TARGET static uint32_t
filter_windows(const WindowScan *scan, uint32_t column, uint32_t *survivors)
{
	Floats bounds[RUN_LENGTH / LANES] = {{0}};
	uint32_t count = 0;

	for (uint32_t channel = 0; channel < scan->options.channels; channel++)
	{
		Lenses lenses;
		bool any_left = false;

		focus_lenses(scan, channel, column, &lenses);
		for (size_t part = 0; part < RUN_LENGTH / LANES; part++)
		{
			if (scan->options.metric == METRIC_EUCLIDEAN)
				bounds[part] = bound_channel(scan, METRIC_EUCLIDEAN, channel, column, &lenses,
				                             part * LANES, bounds[part]);
			else
				bounds[part] = bound_channel(scan, METRIC_MANHATTAN, channel, column, &lenses,
				                             part * LANES, bounds[part]);
			any_left |= any_within(bounds[part], splat(scan->limit));
		}
		if (!any_left)
			return 0;
	}
	for (uint32_t at = 0; at < RUN_LENGTH; at++)
	{
		survivors[count] = column + at;
		count += bounds[at / LANES][at % LANES] <= scan->limit;
	}
	return count;
}

/* As tally_add and scaled, in each lane. Returns, for each, NaN if it has a gap and otherwise 0. */
SPECIALIZED Floats
zscore_windows(const float *samples, const uint32_t *columns, uint32_t length, Floats *scores)
{
	LaneDoubles pivots;
	LaneDoubles sums = {0};
	LaneDoubles squares = {0};
	LaneDoubles means;
	LaneDoubles factors;
	Ints starts;

	for (int lane = 0; lane < LANES; lane++)
		starts[lane] = (int32_t) (columns[lane] - (length - 1));
	pivots = __builtin_convertvector(gather(samples, starts), LaneDoubles);
	for (uint32_t at = 0; at < length; at++)
	{
		LaneDoubles deviations;

		scores[at] = gather(samples + at, starts);
		deviations = __builtin_convertvector(scores[at], LaneDoubles) - pivots;
		sums += deviations;
		squares += deviations * deviations;
	}
	for (int lane = 0; lane < LANES; lane++)
	{
		Scale scale = tally_scale((Tally){(float) pivots[lane], length, sums[lane], squares[lane]});

		means[lane] = scale.mean;
		factors[lane] = scale.factor;
	}
	for (uint32_t at = 0; at < length; at++)
		scores[at] = __builtin_convertvector(
			(__builtin_convertvector(scores[at], LaneDoubles) - means) * factors, Floats);
	return __builtin_convertvector(squares * 0, Floats);
}

SPECIALIZED void
bound_windows(const WindowScan *scan, Metric metric, Lanes lanes, Floats bounds)
{
	lanes.ahead[lanes.stride / STEP_COLUMNS] = bounds;
	for (size_t step = lanes.stride / STEP_COLUMNS; step-- > 0; lanes.ahead[step] = bounds)
	{
		size_t end = min_u32((step + 1) * STEP_COLUMNS, scan->length);
		Floats part = splat(0);

		for (size_t channel = 0; channel < scan->options.channels; channel++)
			for (size_t at = step * STEP_COLUMNS; at < end; at++)
				part = add_cost(metric,
				                beyond(scan->fences[channel * scan->length + at],
				                       lanes.samples[channel * lanes.stride + at]),
				                part);
		bounds += part;
	}
}

TARGET static void
align_windows(const WindowScan *scan, Host *host, const uint32_t *columns, float *scratch,
              float *costs)
{
	uint32_t length = scan->length;
	Bundle bundle = {scan->options, scan->points, length,      {0},
	                 length,        length,       scan->limit, scratch};
	Lanes lanes = lanes_of(&bundle);
	Floats gaps = splat(0);
	Floats found;

	bundle.options.radius = scan->radius;
	for (int lane = 0; lane < LANES; lane++)
		bundle.lengths[lane] = length;
	for (size_t channel = 0; channel < scan->options.channels; channel++)
	{
		Floats *scores = lanes.samples + channel * lanes.stride;

		gaps +=
			zscore_windows(scan->stream.values + channel * scan->plane, columns, length, scores);
		for (size_t at = length; at < lanes.stride; at++)
			scores[at] = splat(INFINITY);
	}
	if (scan->options.metric == METRIC_EUCLIDEAN)
		bound_windows(scan, METRIC_EUCLIDEAN, lanes, gaps);
	else
		bound_windows(scan, METRIC_MANHATTAN, lanes, gaps);
	found = align_bundle(&bundle, host);
	for (int lane = 0; lane < LANES; lane++)
		costs[lane] = gaps[lane] == 0 ? found[lane] : INFINITY;
}
