/*
 * The one source of the CPU kernels. A file for an instruction set includes it after defining:
 *
 * LANES, TARGET, and the vector types Floats and Ints
 * splat(x)                    every lane x
 * fused(a, b, c)              a * b + c, rounded once
 * least(a, b)                 the minimum, on costs
 * if_less(a, b, then, other)  a < b ? then : other, on costs
 * shift_in(vector, x)         each lane moves up by one, and lane 0 becomes x
 *
 * Costs are never negative or NaN, so they order as integers, which is faster on most processors.
 */
#include "cpu/kernels.h"

#define SPECIALIZED TARGET static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")

/* A cell of the cost matrix in each lane. Without tracing, the compiler drops the starts. */
typedef struct Cells
{
	Floats cost;
	Ints start;
} Cells;

/* What the compiler makes a separate loop for. */
typedef struct Variant
{
	Metric metric;
	bool penalized;
	bool traced;
} Variant;

SPECIALIZED Cells
load_cells(const Wave *wave, Variant variant, size_t at)
{
	Cells cells = {((const Floats *) wave->front)[at], {0}};

	if (variant.traced)
		cells.start = ((const Ints *) wave->starts)[at];
	return cells;
}

SPECIALIZED void
store_cells(const Wave *wave, Variant variant, size_t at, Cells cells)
{
	((Floats *) wave->front)[at] = cells.cost;
	if (variant.traced)
		((Ints *) wave->starts)[at] = cells.start;
}

/* Keeps the first of equals. */
SPECIALIZED Cells
cheaper(Cells first, Cells second)
{
	return (Cells){least(first.cost, second.cost),
	               if_less(second.cost, first.cost, second.start, first.start)};
}

SPECIALIZED Cells
next_cell(Variant variant, Floats penalty, Floats difference, Cells diagonal, Cells above,
          Cells left)
{
	Cells best;

	if (variant.penalized)
	{
		above.cost += penalty;
		left.cost += penalty;
	}
	best = cheaper(cheaper(diagonal, above), left);
	if (variant.metric == METRIC_EUCLIDEAN)
		best.cost = fused(difference, difference, best.cost);
	else
		best.cost += (Floats) ((Ints) difference & INT32_MAX);
	return best;
}

/* Turns `cells` from the row above into this row, and *corner likewise. */
SPECIALIZED void
advance_row(const Wave *wave, Variant variant, size_t row, const Floats *samples, Cells *corner,
            Cells *cells)
{
	Floats point = ((const Floats *) wave->query)[row];
	Cells diagonal = *corner;
	Cells left = load_cells(wave, variant, FRONT_COLUMN + row);

	*corner = left;
	UNROLL
	for (int column = 0; column < STEP_COLUMNS; column++)
	{
		left = next_cell(variant, splat(wave->penalty), point - samples[column], diagonal,
		                 cells[column], left);
		diagonal = cells[column];
		cells[column] = left;
	}
	store_cells(wave, variant, FRONT_COLUMN + row, left);
}

/* The row that only the long lanes have: the others pass their bottom row through. */
SPECIALIZED void
advance_long_lanes(const Wave *wave, Variant variant, Floats is_short, const Floats *samples,
                   Cells *corner, Cells *cells)
{
	Cells longer[STEP_COLUMNS];

	UNROLL
	for (int column = 0; column < STEP_COLUMNS; column++)
		longer[column] = cells[column];
	advance_row(wave, variant, wave->rows, samples, corner, longer);
	UNROLL
	for (int column = 0; column < STEP_COLUMNS; column++)
	{
		cells[column].cost = (Floats) if_less(is_short, splat(1), (Ints) longer[column].cost,
		                                      (Ints) cells[column].cost);
		cells[column].start =
			if_less(is_short, splat(1), longer[column].start, cells[column].start);
	}
}

SPECIALIZED float
run_steps(const Wave *shared_wave, Variant variant, const float *stream, uint32_t lead,
          uint32_t steps, Cell *output)
{
	const Wave wave = *shared_wave; /* so that no store can be taken to change it */
	Floats *samples = (Floats *) wave.front + FRONT_SAMPLES;
	Floats minimum = splat(INFINITY);
	Floats is_short = splat(0);
	Cells cells[STEP_COLUMNS];

	for (int lane = 0; lane < LANES; lane++)
		is_short[lane] = (uint32_t) lane < wave.long_lanes ? 0 : 1;
	UNROLL
	for (int column = 0; column < STEP_COLUMNS; column++)
		cells[column] = load_cells(&wave, variant, FRONT_BOTTOM + column);

	for (; steps > 0; steps--, lead += STEP_COLUMNS)
	{
		Cells corner = load_cells(&wave, variant, FRONT_CORNER);

		/* Above the query is a row of zeros, from which a path starts at the next column. */
		UNROLL
		for (int column = 0; column < STEP_COLUMNS; column++)
		{
			samples[column] =
				(Floats) shift_in((Ints) samples[column], ((Ints) splat(stream[lead + column]))[0]);
			cells[column].cost = (Floats) shift_in((Ints) cells[column].cost, 0);
			cells[column].start = shift_in(cells[column].start, (int32_t) lead + column + 1);
		}
		store_cells(&wave, variant, FRONT_CORNER, cells[STEP_COLUMNS - 1]);

		for (size_t row = 0; row < wave.rows; row++)
			advance_row(&wave, variant, row, samples, &corner, cells);
		if (wave.long_lanes > 0)
			advance_long_lanes(&wave, variant, is_short, samples, &corner, cells);

		UNROLL
		for (int column = 0; column < STEP_COLUMNS; column++)
			if (variant.traced)
				*output++ = (Cell){cells[column].cost[LANES - 1],
				                   (uint32_t) cells[column].start[LANES - 1]};
			else
				minimum = least(minimum, cells[column].cost);
	}

	UNROLL
	for (int column = 0; column < STEP_COLUMNS; column++)
		store_cells(&wave, variant, FRONT_BOTTOM + column, cells[column]);
	return minimum[LANES - 1];
}

SPECIALIZED float
run_variant(const Wave *wave, bool traced, const float *stream, uint32_t lead, uint32_t steps,
            Cell *output)
{
	if (wave->metric == METRIC_EUCLIDEAN && wave->penalty == 0)
		return run_steps(wave, (Variant){METRIC_EUCLIDEAN, false, traced}, stream, lead, steps,
		                 output);
	if (wave->metric == METRIC_EUCLIDEAN)
		return run_steps(wave, (Variant){METRIC_EUCLIDEAN, true, traced}, stream, lead, steps,
		                 output);
	if (wave->penalty == 0)
		return run_steps(wave, (Variant){METRIC_MANHATTAN, false, traced}, stream, lead, steps,
		                 output);
	return run_steps(wave, (Variant){METRIC_MANHATTAN, true, traced}, stream, lead, steps, output);
}

TARGET static float
score(const Wave *wave, const float *stream, uint32_t lead, uint32_t steps)
{
	return run_variant(wave, false, stream, lead, steps, NULL);
}

TARGET static void
trace(const Wave *wave, const float *stream, uint32_t lead, uint32_t steps, Cell *cells)
{
	run_variant(wave, true, stream, lead, steps, cells);
}

/* The normalizer is plain C, for the compiler to vectorize. */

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

#define KERNELS(name)                                                                              \
	{                                                                                              \
		name, LANES, supported, score, trace, measure, scale, copy                                 \
	}
