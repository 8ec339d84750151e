/* The kernels for 'window' search, a window to a lane. kernel_template.h includes this. */

typedef double Doubles __attribute__((vector_size(LANES * sizeof(double))));
typedef float LooseFloats __attribute__((vector_size(sizeof(Floats)), may_alias, aligned(4)));

SPECIALIZED Floats
beyond(Fence fence, Floats scores)
{
	Floats distance = magnitude(scores - fence.middle);

	return distance - least(distance, splat(fence.reach));
}

/* NaN, which a gap may give, is not within. */
SPECIALIZED bool
any_within(Floats costs, float limit)
{
	return any_set(costs <= limit);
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
	for (uint32_t at = 0; at < scan->length && any_within(bounds, scan->limit);)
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
			any_left |= any_within(bounds[part], scan->limit);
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
	Doubles pivots;
	Doubles sums = {0};
	Doubles squares = {0};
	Doubles means;
	Doubles factors;
	Ints starts;

	for (int lane = 0; lane < LANES; lane++)
		starts[lane] = (int32_t) (columns[lane] - (length - 1));
	pivots = __builtin_convertvector(gather(samples, starts), Doubles);
	for (uint32_t at = 0; at < length; at++)
	{
		Doubles deviations;

		scores[at] = gather(samples + at, starts);
		deviations = __builtin_convertvector(scores[at], Doubles) - pivots;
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
			(__builtin_convertvector(scores[at], Doubles) - means) * factors, Floats);
	return __builtin_convertvector(squares * 0, Floats);
}

/* The least that the samples in [from, to) add to any alignment. */
SPECIALIZED Floats
bound_samples(const WindowScan *scan, Metric metric, const Floats *scores, size_t from, size_t to)
{
	Floats bounds = splat(0);

	for (size_t channel = 0; channel < scan->options.channels; channel++)
		for (size_t at = channel * scan->length + from; at < channel * scan->length + to; at++)
			bounds = add_cost(metric, beyond(scan->fences[at], scores[at]), bounds);
	return bounds;
}

/* band[radius + j - i] turns from cell (i - 1, j - 1) into cell (i, j). Returns the row's least. */
SPECIALIZED Floats
advance_band(const WindowScan *scan, Variant variant, const Floats *scores, size_t i, Floats *band)
{
	size_t first = i - min_u32(i, scan->radius);
	size_t last = min_u32(i + scan->radius, scan->length - 1);
	Floats penalty = splat(scan->options.penalty);
	Floats *cell = band + (scan->radius + first - i);
	Cells left = {splat(INFINITY)};
	Floats minimum = left.cost;
	Floats score = scores[i];

	for (size_t j = first; j <= last; j++, cell++)
	{
		left = next_cell(variant, penalty, score - scan->points[j], (Cells){cell[0]},
		                 (Cells){cell[1]}, left);
		if (variant.has_channels)
		{
			Floats others = splat(0);

			for (size_t at = scan->length; at < (size_t) scan->options.channels * scan->length;
			     at += scan->length)
				others = add_cost(variant.metric, scores[at + i] - scan->points[at + j], others);
			left.cost += others;
		}
		*cell = left.cost;
		minimum = least(minimum, left.cost);
	}
	return minimum;
}

SPECIALIZED Floats
align_variant(const WindowScan *shared_scan, Variant variant, Host *host, const Floats *scores,
              Floats *band, Floats gaps)
{
	const WindowScan scan = *shared_scan;
	Floats ahead = gaps + bound_samples(&scan, variant.metric, scores, 0, scan.length);
	Floats minimum = splat(0);
	size_t unpolled_cells = 0;

	for (uint32_t at = 0; at < 2 * scan.radius + 2; at++)
		band[at] = splat(at == scan.radius ? 0 : INFINITY);
	for (uint32_t i = 0; i < scan.length;)
	{
		uint32_t end = min_u32(i + CHECK_INTERVAL, scan.length);

		if (!any_within(minimum + ahead, scan.limit))
			return splat(INFINITY);
		ahead -= bound_samples(&scan, variant.metric, scores, i, end);
		for (; i + 1 < end; i++)
			advance_band(&scan, variant, scores, i, band);
		minimum = advance_band(&scan, variant, scores, i++, band);

		unpolled_cells += (size_t) CHECK_INTERVAL * scan.radius * scan.options.channels;
		if (unpolled_cells > POLL_CELLS / LANES)
		{
			if (!host->keep_going(host))
				return splat(INFINITY);
			unpolled_cells = 0;
		}
	}
	return band[scan.radius];
}

TARGET static void
align_windows(const WindowScan *scan, Host *host, const uint32_t *columns, float *scratch,
              float *costs)
{
	const Options *options = &scan->options;
	Floats *scores = (Floats *) scratch;
	Floats *band = scores + (size_t) options->channels * scan->length;
	Floats gaps = splat(0);
	Floats found;

	for (size_t channel = 0; channel < options->channels; channel++)
		gaps += zscore_windows(scan->stream.values + channel * scan->plane, columns, scan->length,
		                       scores + channel * scan->length);
#define ALIGN(variant) found = align_variant(scan, variant, host, scores, band, gaps)
	WITH_VARIANT(options, false, ALIGN);
	for (int lane = 0; lane < LANES; lane++)
		costs[lane] = gaps[lane] == 0 ? found[lane] : INFINITY;
}
