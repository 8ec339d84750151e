/*
 * The normalizer, which replaces each sample x with its z-score:
 *
 *     z = (x - mean) / deviation,  where deviation = sqrt(sum((x - mean)^2) / count)
 *
 * The mean and the deviation are of the whole row under 'zscore', and of a window near the sample
 * under 'sliding'. Gaps are left out of both. A row is measured in chunks that are then merged, as
 * in Chan, Golub and LeVeque (1983). zscore.h and tally.h fix the order of every sum.
 *
 * This is plain C, for the compiler to vectorize. kernel_template.h includes it.
 */

#define RUNS_AT_ONCE 16

/* Adds up to one term to each slot. */
SPECIALIZED void
add_samples(const float *values, size_t count, double *sums)
{
	for (size_t slot = 0; slot < count; slot++)
		sums[slot] += is_sample(values[slot]) ? values[slot] : 0;
}

SPECIALIZED void
add_squares(const float *values, size_t count, double mean, double *squares)
{
	for (size_t slot = 0; slot < count; slot++)
		squares[slot] += square_about(values[slot], mean);
}

TARGET static Moments
measure(const float *values, uint32_t count)
{
	const size_t whole = count - count % ZSCORE_SLOTS;
	double sums[ZSCORE_SLOTS] = {0};
	double squares[ZSCORE_SLOTS] = {0};
	uint32_t samples = 0;
	Moments moments;
	double mean;

	for (size_t at = 0; at < count; at++)
		samples += is_sample(values[at]);
	for (size_t first = 0; first < whole; first += ZSCORE_SLOTS)
		add_samples(values + first, ZSCORE_SLOTS, sums);
	add_samples(values + whole, count - whole, sums);
	moments.count = samples;
	moments.sum = sum_slots(sums);

	mean = mean_of(moments.sum, moments.count);
	for (size_t first = 0; first < whole; first += ZSCORE_SLOTS)
		add_squares(values + first, ZSCORE_SLOTS, mean, squares);
	add_squares(values + whole, count - whole, mean, squares);
	moments.squares = sum_slots(squares);
	return moments;
}

TARGET static void
scale(const float *values, uint32_t count, Scale by, float *result)
{
	for (size_t at = 0; at < count; at++)
		result[at] = scaled(values[at], by);
}

TARGET static bool
copy(const float *values, uint32_t count, float *result)
{
	int out_of_range = 0;

	for (size_t at = 0; at < count; at++)
	{
		float value = values[at];

		out_of_range |= is_sample(value) & (fabsf(value) > MAX_MAGNITUDE);
		result[at] = is_sample(value) ? value : INFINITY;
	}
	return !out_of_range;
}

TARGET static void
tally(const Pyramid *pyramid, uint32_t from, uint32_t to)
{
	for (uint32_t run = from / RUN_LENGTH; run < to / RUN_LENGTH; run++)
		pyramid_build(pyramid, RUN_SHIFT, run);
}

/* One run is a long chain of dependent steps, so each step is taken for several before the next. */
TARGET static void
slide(const Pyramid *shared, uint32_t width, uint32_t from, uint32_t to, float *result)
{
	const Pyramid pyramid = *shared; /* so that no store can be taken to change it */
	const Framing framing = sliding_framing(&pyramid, width);
	Tally cores[RUNS_AT_ONCE];
	RunTallies runs[RUNS_AT_ONCE];

	for (; from < to; from += RUNS_AT_ONCE * RUN_LENGTH)
	{
		uint32_t count = min_u32(RUNS_AT_ONCE, divide_up(to - from, RUN_LENGTH));

		for (uint32_t at = 0; at < count; at++)
			cores[at] = tally_core(&pyramid, framing, from + at * RUN_LENGTH);
		for (uint32_t at = 0, position = from; at < count; at++, position += RUN_LENGTH)
			if (run_is_complete(&pyramid, position, cores[at]))
				tally_run(&pyramid, framing, position, cores[at], &runs[at]);
		for (uint32_t at = 0, position = from; at < count; at++, position += RUN_LENGTH)
			if (!run_is_complete(&pyramid, position, cores[at]) ||
			    !score_run(&runs[at], pyramid.values + position, result + position))
				slide_one_by_one(&pyramid, framing, position, result + position);
	}
}
