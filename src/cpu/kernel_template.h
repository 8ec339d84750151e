/*
 * Subsequence DTW on SIMD lanes. For point i of the query q and sample j of the stream x,
 *
 *     D(i, j) = d(q[i], x[j]) + min(D(i-1, j-1), D(i-1, j) + penalty, D(i, j-1) + penalty)
 *
 * where d is the squared or the absolute difference, summed over the channels. The row above the
 * first is zero, so a match may start anywhere, and the last row holds the cost of the best match
 * that ends at each sample. Tracing also carries the column where each cell's path began. Of equal
 * predecessors it prefers the diagonal one, and then the one above.
 *
 * The recurrence is that of Sakoe and Chiba (1978). The free start and the carried column are as in
 * SPRING (Sakurai, Faloutsos and Yamamuro 2007).
 *
 * This file includes the other templates, so it is the one source of the CPU kernels. A file for an
 * instruction set includes it after defining:
 *
 * LANES, TARGET, and the vector types Floats and Ints
 * splat(x)                    every lane x
 * fused(a, b, c)              a * b + c, rounded once
 * least(a, b)                 the minimum, on costs
 * if_less(a, b, then, other)  a < b ? then : other, on costs
 * shift_in(vector, x)         each lane moves up by one, and lane 0 becomes x
 * gather(values, places)      values[places] in each lane
 * load_quads(rows, at)        four values from each of rows[0] + at, rows[4] + at and so on
 * interleave(a, b, low, high) within each four lanes: a0 b0 a1 b1, and a2 b2 a3 b3
 * any_set(mask)               whether a comparison held in any lane
 *
 * Costs are never negative or NaN, so they order as integers, which is faster on most processors.
 */
#include "cpu/kernels.h"

#define SPECIALIZED TARGET static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")

typedef float LooseFloats __attribute__((vector_size(sizeof(Floats)), may_alias, aligned(4)));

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
	bool has_channels;
	bool traced;
} Variant;

/* Expands use(variant) for each variant, and runs the one that the options need. */
#define WITH_METRIC(options, metric, traced, use)                                                  \
	if ((options)->channels > 1)                                                                   \
		use(((Variant){metric, true, true, traced}));                                              \
	else if ((options)->penalty > 0)                                                               \
		use(((Variant){metric, true, false, traced}));                                             \
	else                                                                                           \
		use(((Variant){metric, false, false, traced}))
#define WITH_VARIANT(options, traced, use)                                                         \
	if ((options)->metric == METRIC_EUCLIDEAN)                                                     \
		WITH_METRIC(options, METRIC_EUCLIDEAN, traced, use);                                       \
	else                                                                                           \
		WITH_METRIC(options, METRIC_MANHATTAN, traced, use)

SPECIALIZED Floats
magnitude(Floats values)
{
	return (Floats) ((Ints) values & INT32_MAX);
}

SPECIALIZED Floats
add_cost(Metric metric, Floats difference, Floats cost)
{
	if (metric == METRIC_EUCLIDEAN)
		return fused(difference, difference, cost);
	return cost + magnitude(difference);
}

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
	best.cost = add_cost(variant.metric, difference, best.cost);
	return best;
}

SPECIALIZED Floats *
channel_samples(const Wave *wave, size_t channel)
{
	size_t column_end = FRONT_COLUMN + wave->rows + (wave->long_lanes > 0);

	return (Floats *) wave->front +
	       (channel == 0 ? FRONT_SAMPLES : column_end + (channel - 1) * STEP_COLUMNS);
}

SPECIALIZED void
feed_samples(const Wave *wave, size_t channel, const float *stream)
{
	Floats *samples = channel_samples(wave, channel);

	UNROLL
	for (int column = 0; column < STEP_COLUMNS; column++)
		samples[column] =
			(Floats) shift_in((Ints) samples[column], ((Ints) splat(stream[column]))[0]);
}

/* The channels after the first are summed apart, and added to the cell last. */
SPECIALIZED void
add_channel(Metric metric, Floats point, const Floats *samples, Floats *costs)
{
	UNROLL
	for (int column = 0; column < STEP_COLUMNS; column++)
		costs[column] = add_cost(metric, point - samples[column], costs[column]);
}

/*
 * Turns `cells` from the row above into this row. `corner` and `left` are the cells before both.
 * `others` is what the other channels add, and may also make a cell infinite.
 */
SPECIALIZED void
advance_cells(Variant variant, Floats penalty, Floats point, const Floats *samples,
              const Floats *others, Cells corner, Cells left, Cells *cells)
{
	UNROLL
	for (int column = 0; column < STEP_COLUMNS; column++)
	{
		left = next_cell(variant, penalty, point - samples[column], corner, cells[column], left);
		if (others != NULL)
			left.cost += others[column];
		corner = cells[column];
		cells[column] = left;
	}
}

/* The same for a row of the wave, and moves *corner down. */
SPECIALIZED void
advance_row(const Wave *wave, Variant variant, size_t row, const Floats *samples, Cells *corner,
            Cells *cells)
{
	Cells left = load_cells(wave, variant, FRONT_COLUMN + row);
	Floats others[STEP_COLUMNS] = {{0}};

	for (size_t channel = 1; variant.has_channels && channel < wave->options.channels; channel++)
		add_channel(variant.metric,
		            ((const Floats *) wave->query)[channel * (wave->rows + 1) + row],
		            channel_samples(wave, channel), others);
	advance_cells(variant, splat(wave->options.penalty), ((const Floats *) wave->query)[row],
	              samples, variant.has_channels ? others : NULL, *corner, left, cells);
	*corner = left;
	store_cells(wave, variant, FRONT_COLUMN + row, cells[STEP_COLUMNS - 1]);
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

		feed_samples(&wave, 0, stream + lead);
		for (size_t channel = 1; variant.has_channels && channel < wave.options.channels; channel++)
			feed_samples(&wave, channel, stream + channel * wave.plane + lead);

		/* Above the query is a row of zeros, from which a path starts at the next column. */
		UNROLL
		for (int column = 0; column < STEP_COLUMNS; column++)
		{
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

TARGET static float
score(const Wave *wave, const float *stream, uint32_t lead, uint32_t steps)
{
#define SCORE(variant) return run_steps(wave, variant, stream, lead, steps, NULL)
	WITH_VARIANT(&wave->options, false, SCORE);
}

TARGET static void
trace(const Wave *wave, const float *stream, uint32_t lead, uint32_t steps, Cell *cells)
{
#define TRACE(variant) run_steps(wave, variant, stream, lead, steps, cells)
	WITH_VARIANT(&wave->options, true, TRACE);
}

#include "cpu/bundle_template.h"
#include "cpu/join_template.h"
#include "cpu/normalizer_template.h"
#include "cpu/whole_template.h"
#include "cpu/window_template.h"

#define KERNELS(name)                                                                              \
	{                                                                                              \
		name, LANES, supported, score, trace, measure, scale, copy, tally, slide, filter_windows,  \
			align_windows, bound_row, align_rows, diagonal, compare_packs                          \
	}
