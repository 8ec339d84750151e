/*
 * The exact cost of a window in each lane. For the query q and the window's points w, that is
 *
 *     DTW(q, z) within the band,  where z[j] = (w[j] - mean(w)) / deviation(w)
 *
 * bundle_template.h aligns them, and gives up with the help of each window's LB_Keogh.
 */

/* A vector of Doubles has half of the lanes. */
typedef float HalfFloats __attribute__((vector_size(2 * LANES), may_alias));

SPECIALIZED Doubles
sum_block(const Floats *samples, size_t factor, size_t half)
{
	Doubles sum = widen((const float *) samples + half * (LANES / 2));

	for (size_t at = 1; at < factor; at++)
		sum += widen((const float *) (samples + at) + half * (LANES / 2));
	return sum;
}

/*
 * As zscore_window, in each lane, and gives the factors of their scales. Returns, for each, NaN if
 * it has a gap and otherwise 0.
 */
SPECIALIZED Floats
zscore_windows(const Floats *samples, uint32_t count, size_t factor, Floats *scores,
               double *restrict factors)
{
	Doubles first[2] = {sum_block(samples, factor, 0), sum_block(samples, factor, 1)};
	Doubles sums[2] = {{0}, {0}};
	Doubles squares[2] = {{0}, {0}};
	double means[LANES];
	Floats gaps = splat(0);

	for (size_t at = 1; at < count; at++)
	{
		UNROLL
		for (size_t half = 0; half < 2; half++)
		{
			Doubles deviation = sum_block(samples + at * factor, factor, half) - first[half];

			sums[half] += deviation;
			squares[half] += deviation * deviation;
		}
	}
	UNROLL_RUN
	for (int lane = 0; lane < LANES; lane++)
	{
		int half = lane / (LANES / 2);
		int own = lane % (LANES / 2);
		Scale scale = scale_of_points(first[half][own], count, sums[half][own], squares[half][own]);

		means[lane] = scale.mean;
		factors[lane] = scale.factor;
		gaps[lane] = (float) (scale.mean * 0);
	}
	for (size_t at = 0; at < count; at++)
	{
		UNROLL
		for (size_t half = 0; half < 2; half++)
			((HalfFloats *) (scores + at))[half] = __builtin_convertvector(
				(sum_block(samples + at * factor, factor, half) - ((LooseDoubles *) means)[half]) *
					((LooseDoubles *) factors)[half],
				HalfFloats);
	}
	return gaps;
}

SPECIALIZED void
bound_windows(const WindowScan *scan, Metric metric, Lanes lanes, Floats bounds)
{
	lanes.ahead[lanes.stride / STEP_COLUMNS] = bounds;
	for (size_t step = lanes.stride / STEP_COLUMNS; step-- > 0; lanes.ahead[step] = bounds)
	{
		size_t end = min_u32((step + 1) * STEP_COLUMNS, scan->points);
		Floats part = splat(0);

		for (size_t channel = 0; channel < scan->options.channels; channel++)
		{
			const Floats *scores = lanes.samples + channel * lanes.stride;
			const float *lows = query_table(scan, TABLE_LOWS, channel);
			const float *highs = query_table(scan, TABLE_HIGHS, channel);

			for (size_t at = step * STEP_COLUMNS; at < end; at++)
				part =
					add_cost(metric, outside(scores[at], splat(lows[at]), splat(highs[at])), part);
		}
		bounds += part;
	}
}

TARGET static void
align_windows(const WindowScan *scan, Host *host, const WindowLanes *windows, float *scratch,
              float *costs)
{
	uint32_t count = scan->points;
	Floats *samples = (Floats *) scratch;
	Bundle bundle = {scan->options,
	                 query_table(scan, TABLE_POINTS, 0),
	                 count,
	                 {0},
	                 count,
	                 count,
	                 0,
	                 (float *) (samples + scan->length)};
	Lanes lanes = lanes_of(&bundle);
	Floats gaps = splat(0);
	Floats is_quiet = splat(scan->options.min_deviation > 0 ? NAN : 0); /* as `gaps` is */

	bundle.options.radius = scan->radius;
	for (int lane = 0; lane < LANES; lane++)
	{
		bundle.lengths[lane] = count;
		bundle.limit = windows->room[lane] > bundle.limit ? windows->room[lane] : bundle.limit;
	}
	for (size_t channel = 0; channel < scan->options.channels; channel++)
	{
		Floats *scores = lanes.samples + channel * lanes.stride;
		float gain = channel_gains(scan)[channel];
		double factors[LANES];

		load_values(windows, channel, count * scan->factor, samples);
		gaps += scan->factor == 1 ? zscore_windows(samples, count, 1, scores, factors)
		                          : zscore_windows(samples, count, scan->factor, scores, factors);
		for (int lane = 0; scan->options.min_deviation > 0 && lane < LANES; lane++)
			if (has_deviation(factors[lane], scan->factor, scan->options.min_deviation))
				is_quiet[lane] = 0;
		for (size_t at = 0; gain != 1 && at < count; at++)
			scores[at] *= gain;
		for (size_t at = count; at < lanes.stride; at++)
			scores[at] = splat(INFINITY);
	}
	gaps += is_quiet;
	if (scan->options.metric == METRIC_EUCLIDEAN)
		bound_windows(scan, METRIC_EUCLIDEAN, lanes, gaps);
	else
		bound_windows(scan, METRIC_MANHATTAN, lanes, gaps);
	store_lanes(costs, choose(gaps == 0, align_bundle(&bundle, host), splat(INFINITY)));
}

static const WindowKernels window_kernels = {average_blocks, summarize,    sieve_groups,
                                             scout_groups,   focus_groups, align_groups,
                                             align_windows};
