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
 * Under limited warping, a step in one series alone must follow a step in both. So each cell also
 * has G, the cost of its best "paired" path, whose last step is in both:
 *
 *     G(i, j) = d(q[i], x[j]) + D(i-1, j-1)
 *     D(i, j) = d(q[i], x[j]) + min(D(i-1, j-1), G(i-1, j) + penalty, G(i, j-1) + penalty)
 *
 * The recurrences are Sakoe and Chiba's (1978), with slope constraints of 0 and 1, and with every
 * cell paid once. The free start and the carried column are as in
 * SPRING (Sakurai, Faloutsos and Yamamuro 2007).
 */

/* A path in each lane. Without tracing, the compiler drops the starts. */
typedef struct Paths
{
	Floats cost;
	Ints start;
} Paths;

/* A cell of the cost matrix in each lane. Under free warping, the compiler drops `paired`. */
typedef struct Cells
{
	Paths best;
	Paths paired;
} Cells;

/* What the compiler makes a separate loop for. */
typedef struct Variant
{
	Metric metric;
	bool penalized;
	bool has_channels;
	bool limited;
	bool traced;
} Variant;

/*
 * These expand use(variant) for each variant, and run the one that the options need. `with` is one
 * of the first two: the second never looks at more than the first channel.
 */
#define WITH_CHANNELS(options, metric, limited, traced, use)                                       \
	if ((options)->channels > 1)                                                                   \
		use(((Variant){metric, true, true, limited, traced}));                                     \
	else                                                                                           \
		WITH_PENALTY(options, metric, limited, traced, use)
#define WITH_PENALTY(options, metric, limited, traced, use)                                        \
	if ((options)->penalty > 0)                                                                    \
		use(((Variant){metric, true, false, limited, traced}));                                    \
	else                                                                                           \
		use(((Variant){metric, false, false, limited, traced}))
#define WITH_METRIC(with, options, limited, traced, use)                                           \
	if ((options)->metric == METRIC_EUCLIDEAN)                                                     \
		with(options, METRIC_EUCLIDEAN, limited, traced, use);                                     \
	else                                                                                           \
		with(options, METRIC_MANHATTAN, limited, traced, use)
#define WITH_WARPING(with, options, traced, use)                                                   \
	if ((options)->warping == WARPING_LIMITED)                                                     \
		WITH_METRIC(with, options, true, traced, use);                                             \
	else                                                                                           \
		WITH_METRIC(with, options, false, traced, use)

#define WITH_VARIANT(options, traced, use) WITH_WARPING(WITH_CHANNELS, options, traced, use)
#define WITH_FREE_VARIANT(options, use) WITH_METRIC(WITH_CHANNELS, options, false, false, use)
#define WITH_FIRST_CHANNEL_VARIANT(options, use) WITH_WARPING(WITH_PENALTY, options, false, use)

SPECIALIZED Floats
add_cost(Metric metric, Floats difference, Floats cost)
{
	if (metric == METRIC_EUCLIDEAN)
		return fused(difference, difference, cost);
	return cost + magnitude(difference);
}

SPECIALIZED Cells
cells_of(Floats costs)
{
	return (Cells){{costs}, {costs}};
}

SPECIALIZED Paths
load_paths(const Wave *wave, Variant variant, size_t at)
{
	Paths paths = {((const Floats *) wave->front)[at], {0}};

	if (variant.traced)
		paths.start = ((const Ints *) wave->starts)[at];
	return paths;
}

SPECIALIZED void
store_paths(const Wave *wave, Variant variant, size_t at, Paths paths)
{
	((Floats *) wave->front)[at] = paths.cost;
	if (variant.traced)
		((Ints *) wave->starts)[at] = paths.start;
}

SPECIALIZED Cells
load_cells(const Wave *wave, Variant variant, size_t at)
{
	Cells cells = {load_paths(wave, variant, at)};

	if (variant.limited)
		cells.paired = load_paths(wave, variant, wave->paired + at);
	return cells;
}

SPECIALIZED void
store_cells(const Wave *wave, Variant variant, size_t at, Cells cells)
{
	store_paths(wave, variant, at, cells.best);
	if (variant.limited)
		store_paths(wave, variant, wave->paired + at, cells.paired);
}

/* Keeps the first of equals. */
SPECIALIZED Paths
cheaper(Paths first, Paths second)
{
	return (Paths){least(first.cost, second.cost),
	               if_less(second.cost, first.cost, second.start, first.start)};
}

/* The paths that may leave a cell by a step in one series alone. */
SPECIALIZED Paths
warped_from(Variant variant, Floats penalty, Cells cells)
{
	Paths paths = variant.limited ? cells.paired : cells.best;

	if (variant.penalized)
		paths.cost += penalty;
	return paths;
}

SPECIALIZED Cells
next_cell(Variant variant, Floats penalty, Floats difference, Cells diagonal, Cells above,
          Cells left)
{
	Cells cells = {cheaper(cheaper(diagonal.best, warped_from(variant, penalty, above)),
	                       warped_from(variant, penalty, left))};

	cells.best.cost = add_cost(variant.metric, difference, cells.best.cost);
	if (variant.limited)
		cells.paired =
			(Paths){add_cost(variant.metric, difference, diagonal.best.cost), diagonal.best.start};
	return cells;
}

SPECIALIZED Floats *
channel_samples(const Wave *wave, size_t channel)
{
	return (Floats *) wave->front + front_samples(wave, channel);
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
		{
			left.best.cost += others[column];
			left.paired.cost += others[column];
		}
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

SPECIALIZED Paths
choose_paths(Floats is_short, Paths if_short, Paths if_long)
{
	return (Paths){(Floats) if_less(is_short, splat(1), (Ints) if_long.cost, (Ints) if_short.cost),
	               if_less(is_short, splat(1), if_long.start, if_short.start)};
}

/* Hands each lane's paths to the next. Above the query are free paths, which start at `start`. */
SPECIALIZED Paths
hand_down(Paths paths, uint32_t start)
{
	return (Paths){(Floats) shift_in((Ints) paths.cost, 0), shift_in(paths.start, (int32_t) start)};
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
		cells[column].best = choose_paths(is_short, cells[column].best, longer[column].best);
		cells[column].paired = choose_paths(is_short, cells[column].paired, longer[column].paired);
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

		UNROLL
		for (int column = 0; column < STEP_COLUMNS; column++)
			cells[column] = (Cells){hand_down(cells[column].best, lead + column + 1),
			                        hand_down(cells[column].paired, lead + column + 1)};
		store_cells(&wave, variant, FRONT_CORNER, cells[STEP_COLUMNS - 1]);

		for (size_t row = 0; row < wave.rows; row++)
			advance_row(&wave, variant, row, samples, &corner, cells);
		if (wave.long_lanes > 0)
			advance_long_lanes(&wave, variant, is_short, samples, &corner, cells);

		UNROLL
		for (int column = 0; column < STEP_COLUMNS; column++)
			if (variant.traced)
				*output++ = (Cell){cells[column].best.cost[LANES - 1],
				                   (uint32_t) cells[column].best.start[LANES - 1]};
			else
				minimum = least(minimum, cells[column].best.cost);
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
