/*
 * Banded DTW of one query with a series in each lane, which is a window or a whole row:
 *
 *     D(i, j) = d(q[i], x[j]) + min(D(i-1, j-1), D(i-1, j) + penalty, D(i, j-1) + penalty)
 *
 * A path runs from the first cell to the last, and j - i stays within the band (Sakoe and Chiba
 * 1978). A cell is of no use once its cost, plus a lower bound on what the later samples add, is
 * above the limit. This is the early abandoning of the UCR Suite (Rakthanmanon et al. 2012).
 *
 * Each step takes STEP_COLUMNS samples down the query. It computes only the rows that are in the
 * band, and that a path within the limit can reach in some lane.
 */

/* The parts of a bundle's scratch space. Its user fills the first two. */
typedef struct Lanes
{
	Floats *samples; /* infinite past a series' end */
	Floats *ahead;   /* for each step and one more: the least that it and later ones add */
	Floats *column;  /* the cells before the step */
	size_t stride;   /* between channels of `samples` */
} Lanes;

/* A step in progress. */
typedef struct Descent
{
	int32_t first_column;
	int32_t row;
	Floats samples[STEP_COLUMNS];
	Cells corner;
	Cells cells[STEP_COLUMNS];
} Descent;

/* Each lane's band, as the middle of j - i and its reach; and the bands of any lane and of all. */
typedef struct Bands
{
	Floats middle;
	Floats reach;
	Band any;
	Band all;
} Bands;

SPECIALIZED Lanes
lanes_of(const Bundle *bundle)
{
	size_t stride = round_up(bundle->longest, STEP_COLUMNS);
	Floats *samples = (Floats *) bundle->scratch;
	Floats *ahead = samples + stride * bundle->options.channels;

	return (Lanes){samples, ahead, ahead + stride / STEP_COLUMNS + 1, stride};
}

SPECIALIZED Floats
lengths_of(const Bundle *bundle)
{
	Floats lengths = splat(0);

	for (int lane = 0; lane < LANES; lane++)
		lengths[lane] = (float) bundle->lengths[lane];
	return lengths;
}

SPECIALIZED Bands
bands_of(const Bundle *bundle)
{
	uint32_t radius = bundle->options.radius;
	Floats middle = (lengths_of(bundle) - (float) bundle->point_count) / 2;

	return (Bands){middle, magnitude(middle) + (float) radius,
	               band_of_any(bundle->point_count, bundle->shortest, bundle->longest, radius),
	               band_of_any(bundle->point_count, bundle->longest, bundle->shortest, radius)};
}

/* NaN, which a gap may give, is not within. */
SPECIALIZED bool
any_within(Floats costs, Floats limits)
{
	return any_set(costs <= limits);
}

/* Takes the step down to row `end`. With `bands`, the cells outside them become infinite. */
SPECIALIZED void
descend(const Bundle *bundle, Variant variant, Lanes lanes, const Bands *bands, int32_t end,
        Descent *step)
{
	for (; step->row < end; step->row++)
	{
		const float *point = bundle->points + step->row;
		Cells left = cells_of(lanes.column[step->row]);
		Floats others[STEP_COLUMNS] = {{0}};

		UNROLL
		for (int column = 0; column < STEP_COLUMNS; column++)
			if (bands != NULL)
				others[column] =
					(Floats) if_less(bands->reach,
				                     magnitude((float) (step->first_column - step->row) -
				                               bands->middle + (float) column),
				                     (Ints) splat(INFINITY), (Ints) splat(0));
		for (size_t channel = 1; variant.has_channels && channel < bundle->options.channels;
		     channel++)
			add_channel(variant.metric, splat(point[channel * bundle->point_count]),
			            lanes.samples + channel * lanes.stride + step->first_column, others);
		advance_cells(variant, splat(bundle->options.penalty), splat(*point), step->samples,
		              variant.has_channels || bands != NULL ? others : NULL, step->corner, left,
		              step->cells);
		step->corner = left;
		lanes.column[step->row] = step->cells[STEP_COLUMNS - 1].best.cost;
	}
}

SPECIALIZED int32_t
min_i32(int32_t a, int32_t b)
{
	return a < b ? a : b;
}

SPECIALIZED Floats
least_of_step(const Descent *step)
{
	Floats minimum = step->cells[0].best.cost;

	UNROLL
	for (int column = 1; column < STEP_COLUMNS; column++)
		minimum = least(minimum, step->cells[column].best.cost);
	return minimum;
}

/* The column before the step is infinite from `live_end` on. */
SPECIALIZED void
run_descent(const Bundle *bundle, Variant variant, Lanes lanes, const Bands *bands,
            int32_t live_end, Floats limits, Descent *step)
{
	int32_t past_step = step->first_column + STEP_COLUMNS;
	int32_t band_end = min_i32((int32_t) bundle->point_count, past_step - bands->any.low);
	int32_t end = live_end;

	UNROLL
	for (int column = 0; column < STEP_COLUMNS; column++)
	{
		step->samples[column] = lanes.samples[step->first_column + column];
		step->cells[column] = cells_of(splat(INFINITY));
	}
	do
	{
		end = min_i32(end + STEP_COLUMNS, band_end);
		descend(bundle, variant, lanes, bands, min_i32(end, past_step - 1 - bands->all.high), step);
		descend(bundle, variant, lanes, NULL, min_i32(end, step->first_column + 1 - bands->all.low),
		        step);
		descend(bundle, variant, lanes, bands, end, step);
	} while (end < band_end && any_within(least_of_step(step), limits));
}

SPECIALIZED Floats
align_variant(const Bundle *shared_bundle, Variant variant, Host *host)
{
	const Bundle bundle = *shared_bundle; /* so that no store can be taken to change it */
	const Lanes lanes = lanes_of(&bundle);
	const Bands bands = bands_of(&bundle);
	const Floats lengths = lengths_of(&bundle);
	Floats costs = splat(INFINITY);
	int32_t live = 0;
	int32_t live_end = 0;
	size_t unpolled_rows = 0;

	for (uint32_t row = 0; row < bundle.point_count; row++)
		lanes.column[row] = splat(INFINITY);
	for (int32_t column = 0; column < (int32_t) bundle.longest; column += STEP_COLUMNS)
	{
		Floats limits = bundle.limit - lanes.ahead[column / STEP_COLUMNS + 1];
		int32_t first = column - bands.any.high > live ? column - bands.any.high : live;
		Descent step;

		step.first_column = column;
		step.row = first;
		step.corner =
			cells_of(first > live ? lanes.column[first - 1] : splat(column == 0 ? 0 : INFINITY));
		run_descent(&bundle, variant, lanes, &bands, live_end, limits, &step);

		UNROLL
		for (int at = 0; at < STEP_COLUMNS; at++)
			if (step.row == (int32_t) bundle.point_count)
				costs = (Floats) if_less(magnitude(lengths - (float) (column + at + 1)), splat(1),
				                         (Ints) step.cells[at].best.cost, (Ints) costs);
		live = first;
		live_end = step.row;
		while (live < live_end && !any_within(lanes.column[live], limits))
			live++;
		while (live < live_end && !any_within(lanes.column[live_end - 1], limits))
			lanes.column[--live_end] = splat(INFINITY);
		if (live >= live_end)
			break;

		unpolled_rows += (size_t) (step.row - first) * bundle.options.channels;
		if (unpolled_rows > POLL_CELLS / (LANES * STEP_COLUMNS))
		{
			if (!host->keep_going(host))
				break;
			unpolled_rows = 0;
		}
	}
	return costs;
}

TARGET static Floats
align_bundle(const Bundle *bundle, Host *host)
{
	if (!any_within(lanes_of(bundle).ahead[0], splat(bundle->limit)))
		return splat(INFINITY);
#define ALIGN(variant) return align_variant(bundle, variant, host)
	WITH_FREE_VARIANT(&bundle->options, ALIGN);
}
