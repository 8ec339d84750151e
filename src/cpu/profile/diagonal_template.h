/*
 * Euclidean costs between windows, with one diagonal in each lane. diagonal.h has the recurrence.
 *
 * A strip of diagonals keeps its running sums in registers while it goes down the rows of a tile,
 * and stops only where a pair reaches a bar. The tile has its own copy of the bars, so threads
 * share nothing but the table's nearest neighbours.
 */

#define DOUBLE_LANES (LANES / 2)
#define STRIP_VECTORS 4
#define STRIP_DIAGONALS (STRIP_VECTORS * DOUBLE_LANES)

/* What a pair's likeness, times the neighbour's weight alone, must reach. */
static inline double
bar_for(const WindowTable *table, uint32_t window, uint32_t first_rival)
{
	return goal_for(table, window, first_rival) / table->weights[window];
}

typedef struct Strip
{
	Doubles likeness[STRIP_VECTORS];
	Doubles error[STRIP_VECTORS];
} Strip;

typedef struct SweepTile
{
	const WindowTable *table;
	ProfileThread *thread;
	uint32_t first_row;
	uint32_t first_column;
	double *row_bars;
	double *column_bars;

	/*
	 * Ties go to the earlier window, so a window that meets its rivals in order can pass over them.
	 * From the last strip back, the columns do. Where only the rows matter, the strips go forward.
	 */
	bool goes_forward;
} SweepTile;

SPECIALIZED Doubles
doubles_at(const double *values, int vector)
{
	return ((const LooseDoubles *) values)[vector];
}

/* It is false wherever a weight or a bar is NaN. */
SPECIALIZED Ints
reaches(Doubles likeness, Doubles weights, Doubles bars)
{
	return (Ints) (likeness * weights >= bars);
}

SPECIALIZED void
start_strip(const WindowTable *table, bool is_normalized, uint32_t row, uint32_t column,
            Strip *strip)
{
	const float *own = table->values + row;
	const float *others = table->values + column;
	double mean = table->means[row];
	Doubles sums[STRIP_VECTORS] = {{0}};

	for (size_t at = 0; at < table->length; at++)
	{
		Doubles value = splat_double(own[at] - mean);

		UNROLL
		for (int vector = 0; vector < STRIP_VECTORS; vector++)
		{
			Doubles other = widen(others + at + (size_t) vector * DOUBLE_LANES) -
			                (is_normalized ? doubles_at(table->means + column, vector) : value);

			sums[vector] = multiply_add(is_normalized ? value : other, other, sums[vector]);
		}
	}
	memcpy(strip->likeness, sums, sizeof(sums));
	for (int lane = 0; lane < STRIP_DIAGONALS; lane++)
	{
		RunningSum running =
			start_running(table, row, column + lane, ((double *) strip->likeness)[lane]);

		((double *) strip->likeness)[lane] = running.likeness;
		((double *) strip->error)[lane] = running.error;
	}
}

/* Goes on from the row before `row`. Returns the first row where a pair reaches a bar, or `end`. */
SPECIALIZED uint32_t
advance_strip(const SweepTile *tile, bool is_normalized, size_t row, size_t end, size_t diagonal,
              Strip *stored)
{
	const double *rises = tile->table->rises;
	const double *swings = tile->table->swings;
	const double *noises = tile->table->noises;
	const double *weights = tile->table->weights;
	const double *row_bar = tile->row_bars + (row - tile->first_row);
	const double *column_bars = tile->column_bars + (row + diagonal - tile->first_column);
	Doubles likeness[STRIP_VECTORS];
	Doubles error[STRIP_VECTORS];

	UNROLL
	for (int vector = 0; vector < STRIP_VECTORS; vector++)
	{
		likeness[vector] = stored->likeness[vector];
		error[vector] = stored->error[vector];
	}
	for (; row < end; row++, row_bar++, column_bars++)
	{
		size_t column = row + diagonal;
		Ints reached = {0};

		UNROLL
		for (int vector = 0; vector < STRIP_VECTORS; vector++)
		{
			Doubles rise = doubles_at(rises + column, vector);
			Doubles swing = doubles_at(swings + column, vector);
			Doubles most;

			if (is_normalized)
			{
				likeness[vector] =
					multiply_add(rise, splat_double(swings[row]),
				                 multiply_add(swing, splat_double(rises[row]), likeness[vector]));
				error[vector] = multiply_add(doubles_at(noises + column, vector),
				                             splat_double(noises[row]), error[vector]);
			}
			else
			{
				Doubles entering = rise - rises[row];
				Doubles leaving = swing - swings[row];
				Doubles longer = multiply_add(-entering, entering, likeness[vector]);

				error[vector] = multiply_add(longer, splat_double(-RAW_STEP_ERROR), error[vector]);
				likeness[vector] = multiply_add(leaving, leaving, longer);
			}
			most = likeness[vector] + error[vector];
			reached |= reaches(most, doubles_at(weights + column, vector), splat_double(*row_bar)) |
			           reaches(most, splat_double(weights[row]), doubles_at(column_bars, vector));
		}
		if (any_set(reached))
			break;
	}
	UNROLL
	for (int vector = 0; vector < STRIP_VECTORS; vector++)
	{
		stored->likeness[vector] = likeness[vector];
		stored->error[vector] = error[vector];
	}
	return row;
}

/* Settles the pairs of one row that reach a bar. Returns false if the job is cancelled. */
TARGET static bool
meet_row(SweepTile *tile, uint32_t row, uint32_t first_column, Strip *strip)
{
	const WindowTable *table = tile->table;
	double *likeness = (double *) strip->likeness;
	double *error = (double *) strip->error;
	double *row_bar = tile->row_bars + (row - tile->first_row);
	double *column_bars = tile->column_bars + (first_column - tile->first_column);
	const double *weights = table->weights + first_column;
	uint32_t row_hits = 0;
	uint32_t column_hits = 0;
	uint32_t direct_sums = 0;

	UNROLL
	for (int vector = 0; vector < STRIP_VECTORS; vector++)
	{
		Doubles most = strip->likeness[vector] + strip->error[vector];

		row_hits |= set_doubles(reaches(most, doubles_at(weights, vector), splat_double(*row_bar)))
		            << vector * DOUBLE_LANES;
		column_hits |= set_doubles(reaches(most, splat_double(table->weights[row]),
		                                   doubles_at(column_bars, vector)))
		               << vector * DOUBLE_LANES;
	}
	for (uint32_t hits = row_hits | column_hits; hits != 0; hits &= hits - 1)
	{
		uint32_t lane = lowest_bit(hits);
		RunningSum running = {likeness[lane], error[lane]};

		direct_sums += meet_windows(table, row, first_column + lane, &running);
		likeness[lane] = running.likeness;
		error[lane] = running.error;
		if (column_hits >> lane & 1)
			column_bars[lane] = bar_for(table, first_column + lane, row + 1);
	}
	if (row_hits != 0)
		*row_bar = bar_for(table, row,
		                   tile->goes_forward ? first_column + STRIP_DIAGONALS
		                                      : row + tile->first_column - tile->first_row);
	return may_go_on(tile->thread, (uint64_t) direct_sums * table->length);
}

SPECIALIZED bool
sweep_strip(SweepTile *tile, bool is_normalized, Swath rows)
{
	uint32_t diagonal = rows.first_diagonal;
	Strip strip;

	if (rows.first_row >= rows.end_row)
		return true;
	start_strip(tile->table, is_normalized, rows.first_row, rows.first_row + diagonal, &strip);
	for (uint32_t row = rows.first_row; row < rows.end_row;
	     row = advance_strip(tile, is_normalized, row + 1, rows.end_row, diagonal, &strip))
		if (!meet_row(tile, row, row + diagonal, &strip))
			return false;
	return may_go_on(tile->thread, rows.end_row - rows.first_row + tile->table->length);
}

TARGET static void
sweep_tile(const WindowTable *table, Swath swath, ProfileThread *thread)
{
	uint32_t rows = swath.end_row - swath.first_row;
	uint32_t strips = divide_up(swath.end_diagonal - swath.first_diagonal, STRIP_DIAGONALS);
	uint32_t first_column = swath.first_row + swath.first_diagonal;
	uint32_t columns = min_u32(rows + strips * STRIP_DIAGONALS, table->size - first_column);
	SweepTile tile = {table,
	                  thread,
	                  swath.first_row,
	                  first_column,
	                  thread->scratch,
	                  (double *) thread->scratch + rows,
	                  table->reference_start > 0};

	for (uint32_t at = 0; at < rows; at++)
		tile.row_bars[at] = bar_for(table, swath.first_row + at, first_column + at);
	for (uint32_t at = 0; at < columns; at++)
		tile.column_bars[at] = table->kinds[first_column + at] == WINDOW_COMPARED
		                           ? bar_for(table, first_column + at, swath.first_row)
		                           : NAN;
	for (uint32_t at = 0; at < strips; at++)
	{
		uint32_t strip = tile.goes_forward ? at : strips - 1 - at;
		Swath part = trimmed_swath(table, swath, swath.first_diagonal + strip * STRIP_DIAGONALS,
		                           STRIP_DIAGONALS);

		if (!(table->is_normalized ? sweep_strip(&tile, true, part)
		                           : sweep_strip(&tile, false, part)))
			return;
	}
}
