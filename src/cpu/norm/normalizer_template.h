/*
 * The normalizer, which replaces each sample x with its z-score:
 *
 *     z = (x - mean) / deviation,  where deviation = sqrt(sum((x - mean)^2) / count)
 *
 * The mean and the deviation are of the whole row under 'zscore', and of a window near the sample
 * under 'sliding'. Gaps are left out of both. A row is measured in chunks that are then merged, as
 * in Chan, Golub and LeVeque (1983). zscore.h and tally.h fix the order of every sum.
 *
 * This is plain C, for the compiler to vectorize.
 */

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
