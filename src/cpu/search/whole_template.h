/*
 * The kernels for whole series: a lower bound, and DTW of a single pair.
 *
 * The bound is LB_Keogh (Keogh and Ratanamahatana 2005). If the query's points that sample x[j] can
 * be aligned with lie between low[j] and high[j], then
 *
 *     DTW(q, x) >= sum over j of d(x[j], the nearest value in [low[j], high[j]])
 *
 * The first and the last samples can use the first and the last points instead, as in LB_Kim (Kim,
 * Park and Chu 2001). The rows that the bound does not rule out go to bundle_template.h.
 *
 * A single pair has the same recurrence as a bundle. It is computed by antidiagonals, since the
 * cells with one value of i + j depend only on the two antidiagonals before them.
 */

/* How far the values are outside [lows, highs]. */
SPECIALIZED Floats
outside(Floats values, Floats lows, Floats highs)
{
	Ints above = (Ints) (values - highs);
	Ints below = (Ints) (lows - values);

	return (Floats) ((above & ~(above >> 31)) | (below & ~(below >> 31)));
}

SPECIALIZED float
sum_lanes(Floats values)
{
	float sums[4] = {0};

	UNROLL
	for (int lane = 0; lane < LANES; lane += 4)
		for (int part = 0; part < 4; part++)
			sums[part] += values[lane + part];
	return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

/* The last sample is aligned with the last point. Those that fill no vector are left out. */
SPECIALIZED float
bound_row_by(const Bundle *bundle, Metric metric, Envelope envelope, Side row)
{
	Floats bounds = splat(0);
	Floats ends = splat(0);

	for (size_t channel = 0; channel < bundle->options.channels; channel++)
	{
		const float *values = row.values + channel * row.stride;
		const float *lows = envelope.lows + channel * envelope.count;
		const float *highs = envelope.highs + channel * envelope.count;
		float last_point = bundle->points[(channel + 1) * bundle->point_count - 1];

		for (size_t at = 0; at + LANES < row.length; at += LANES)
			bounds = add_cost(metric,
			                  outside(*(const LooseFloats *) (values + at),
			                          *(const LooseFloats *) (lows + at),
			                          *(const LooseFloats *) (highs + at)),
			                  bounds);
		ends = add_cost(metric, splat(values[row.length - 1] - last_point), ends);
	}
	return sum_lanes(bounds) + ends[0];
}

TARGET static float
bound_row(const Bundle *bundle, Envelope envelope, Side row)
{
	return bundle->options.metric == METRIC_EUCLIDEAN
	           ? bound_row_by(bundle, METRIC_EUCLIDEAN, envelope, row)
	           : bound_row_by(bundle, METRIC_MANHATTAN, envelope, row);
}

/* Fills in the lanes' samples and bounds, from the last step to the first. */
SPECIALIZED void
deal_rows(const Bundle *bundle, Metric metric, Envelope envelope, Side stream,
          const uint32_t *starts)
{
	const Lanes lanes = lanes_of(bundle);
	const Floats lengths = lengths_of(bundle);
	Floats bounds = splat(0);

	lanes.ahead[lanes.stride / STEP_COLUMNS] = bounds;
	for (size_t step = lanes.stride / STEP_COLUMNS; step-- > 0; lanes.ahead[step] = bounds)
		for (size_t channel = 0; channel < bundle->options.channels; channel++)
		{
			size_t first = step * STEP_COLUMNS;
			size_t fence = channel * envelope.count + first;
			Floats *samples = lanes.samples + channel * lanes.stride + first;
			const float *rows[LANES];
			Floats part = splat(0);

			for (int lane = 0; lane < LANES; lane++)
				rows[lane] = stream.values + channel * stream.stride + starts[lane] +
				             (first < bundle->lengths[lane] ? first : 0);
			transpose(rows, 0, samples);
			UNROLL
			for (int column = 0; column < STEP_COLUMNS; column++)
			{
				Floats place = splat((float) (first + column));
				Floats excess = outside(samples[column], splat(envelope.lows[fence + column]),
				                        splat(envelope.highs[fence + column]));

				excess = (Floats) if_less(place, lengths, (Ints) excess, (Ints) splat(0));
				part = add_cost(metric, excess, part);
				samples[column] = (Floats) if_less(place, lengths, (Ints) samples[column],
				                                   (Ints) splat(INFINITY));
			}
			bounds += part;
		}
}

TARGET static void
align_rows(const Bundle *bundle, Host *host, Envelope envelope, Side stream, const uint32_t *starts,
           float *costs)
{
	if (bundle->options.metric == METRIC_EUCLIDEAN)
		deal_rows(bundle, METRIC_EUCLIDEAN, envelope, stream, starts);
	else
		deal_rows(bundle, METRIC_MANHATTAN, envelope, stream, starts);
	*(LooseFloats *) costs = align_bundle(bundle, host);
}

SPECIALIZED Floats
difference_at(Side points, Side samples, size_t channel, size_t at)
{
	return *(const LooseFloats *) (points.values + channel * points.stride + at) -
	       *(const LooseFloats *) (samples.values + channel * samples.stride + at);
}

SPECIALIZED void
run_diagonal(Options options, Variant variant, Side points, Side samples, const float *older,
             const float *newer, float *cells)
{
	for (size_t at = 0; at < samples.length; at += LANES)
	{
		Cells cell =
			next_cell(variant, splat(options.penalty), difference_at(points, samples, 0, at),
		              cells_of(*(const LooseFloats *) (older + at)),
		              cells_of(*(const LooseFloats *) (newer + at + 1)),
		              cells_of(*(const LooseFloats *) (newer + at)));
		Floats others = splat(0);

		for (size_t channel = 1; variant.has_channels && channel < options.channels; channel++)
			others = add_cost(variant.metric, difference_at(points, samples, channel, at), others);
		if (variant.has_channels)
			cell.best.cost += others;
		*(LooseFloats *) (cells + at) = cell.best.cost;
	}
}

TARGET static void
diagonal(const Options *options, Side points, Side samples, const float *older, const float *newer,
         float *cells)
{
#define DIAGONAL(variant) run_diagonal(*options, variant, points, samples, older, newer, cells)
	WITH_FREE_VARIANT(options, DIAGONAL);
}
