/*
 * Euclidean costs between windows, with one diagonal in each lane. diagonal.h has the recurrence.
 *
 * A strip of diagonals keeps its running sums in registers while it goes down the rows of a tile,
 * and stops only where a pair reaches a bar. The tile has its own copy of the bars, so threads
 * share nothing but the table's nearest neighbours.
 *
 * Several channels take turns in those registers, for a leap of rows each. Their totals then meet
 * the bars.
 */

#define DOUBLE_LANES (LANES / 2)
#define STRIP_VECTORS 4
#define STRIP_DIAGONALS (STRIP_VECTORS * DOUBLE_LANES)

/* What a pair's likeness, times the neighbour's weight alone, must reach. A total has no weight. */
static inline double
bar_for(const WindowTable *table, uint32_t window, uint32_t first_rival)
{
	return goal_for(table, window, first_rival) /
	       (table->channels > 1 ? 1 : table->weights[window]);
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
	uint32_t direct_sums; /* since the sums of several channels were started */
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

/* Takes one vector of a strip to this row and column. For z-scores, the caller adds the error. */
SPECIALIZED void
take_step(const double *rises, const double *swings, bool is_normalized, size_t row, size_t column,
          int vector, Doubles *likeness, Doubles *error)
{
	Doubles rise = doubles_at(rises + column, vector);
	Doubles swing = doubles_at(swings + column, vector);

	if (is_normalized)
		*likeness = multiply_add(rise, splat_double(swings[row]),
		                         multiply_add(swing, splat_double(rises[row]), *likeness));
	else
	{
		Doubles entering = rise - rises[row];
		Doubles leaving = swing - swings[row];
		Doubles longer = multiply_add(-entering, entering, *likeness);

		*error = multiply_add(longer, splat_double(-RAW_STEP_ERROR), *error);
		*likeness = multiply_add(leaving, leaving, longer);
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
			Doubles most;

			take_step(rises, swings, is_normalized, row, column, vector, &likeness[vector],
			          &error[vector]);
			if (is_normalized)
				error[vector] = multiply_add(doubles_at(noises + column, vector),
				                             splat_double(noises[row]), error[vector]);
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
	bool has_channels = table->channels > 1;
	uint32_t row_hits = 0;
	uint32_t column_hits = 0;
	uint32_t direct_sums = 0;

	UNROLL
	for (int vector = 0; vector < STRIP_VECTORS; vector++)
	{
		Doubles most = strip->likeness[vector] + strip->error[vector];
		Doubles of_columns = has_channels ? splat_double(1) : doubles_at(weights, vector);
		Doubles of_row = splat_double(has_channels ? 1 : table->weights[row]);

		row_hits |= set_doubles(reaches(most, of_columns, splat_double(*row_bar)))
		            << vector * DOUBLE_LANES;
		column_hits |= set_doubles(reaches(most, of_row, doubles_at(column_bars, vector)))
		               << vector * DOUBLE_LANES;
	}
	for (uint32_t hits = row_hits | column_hits; hits != 0; hits &= hits - 1)
	{
		uint32_t lane = lowest_bit(hits);
		RunningSum running = {likeness[lane], error[lane]};

		direct_sums += meet_windows(table, has_channels, row, first_column + lane, &running);
		likeness[lane] = running.likeness;
		error[lane] = running.error;
		if (column_hits >> lane & 1)
			column_bars[lane] = bar_for(table, first_column + lane, row + 1);
	}
	if (row_hits != 0)
		*row_bar = bar_for(table, row,
		                   tile->goes_forward ? first_column + STRIP_DIAGONALS
		                                      : row + tile->first_column - tile->first_row);
	tile->direct_sums += direct_sums;
	return may_go_on(tile->thread, (uint64_t) direct_sums * table->length * table->channels);
}

/* Of the pairs of one leap. */
typedef struct Totals
{
	Doubles likeness[MAX_LEAP_ROWS][STRIP_VECTORS];
	Doubles error[STRIP_VECTORS];
} Totals;

/*
 * Adds one channel of the leap that starts with this row and column, and leaves its strip at the
 * next leap. The first channel adds to the biases.
 */
SPECIALIZED void
leap_channel(const WindowTable *table, bool is_normalized, bool is_first, size_t row, size_t column,
             size_t rows, Strip *stored, Totals *totals)
{
	const double *rises = table->rises;
	const double *swings = table->swings;
	const double *weights = table->weights;
	const double *biases = table->biases;
	Doubles likeness[STRIP_VECTORS];
	Doubles error[STRIP_VECTORS];

	UNROLL
	for (int vector = 0; vector < STRIP_VECTORS; vector++)
	{
		likeness[vector] = stored->likeness[vector];
		error[vector] =
			multiply_add(doubles_at(table->noises + column, vector),
		                 splat_double(MAX_LEAP_ROWS * table->noises[row]), stored->error[vector]);
	}
	for (size_t step = 0; step < rows; step++)
	{
		Doubles sums[STRIP_VECTORS];

		UNROLL
		for (int vector = 0; vector < STRIP_VECTORS; vector++)
		{
			if (is_first)
				sums[vector] = doubles_at(biases + column + step, vector) + biases[row + step];
			else
				sums[vector] = totals->likeness[step][vector];
			sums[vector] = multiply_add(likeness[vector] * weights[row + step],
			                            doubles_at(weights + column + step, vector), sums[vector]);
			take_step(rises, swings, is_normalized, row + step + 1, column + step + 1, vector,
			          &likeness[vector], &error[vector]);
		}
		UNROLL
		for (int vector = 0; vector < STRIP_VECTORS; vector++)
			totals->likeness[step][vector] = sums[vector];
	}
	UNROLL
	for (int vector = 0; vector < STRIP_VECTORS; vector++)
	{
		stored->likeness[vector] = likeness[vector];
		stored->error[vector] = error[vector];
		if (is_first)
			totals->error[vector] = splat_double(0);
		totals->error[vector] += error[vector] * table->peak_weights[row] *
		                         doubles_at(table->peak_weights + column, vector);
	}
}

/* As meet_row, for each row of a leap. */
SPECIALIZED bool
meet_totals(SweepTile *tile, uint32_t row, uint32_t column, uint32_t rows, const Totals *totals)
{
	const double *row_bars = tile->row_bars + (row - tile->first_row);
	const double *column_bars = tile->column_bars + (column - tile->first_column);

	for (uint32_t step = 0; step < rows; step++)
	{
		Ints reached = {0};
		Strip strip;

		UNROLL
		for (int vector = 0; vector < STRIP_VECTORS; vector++)
		{
			Doubles most = totals->likeness[step][vector] + totals->error[vector];

			reached |= (Ints) (most >= splat_double(row_bars[step])) |
			           (Ints) (most >= doubles_at(column_bars + step, vector));
		}
		if (!any_set(reached))
			continue;
		memcpy(strip.likeness, totals->likeness[step], sizeof(strip.likeness));
		memcpy(strip.error, totals->error, sizeof(strip.error));
		if (!meet_row(tile, row + step, column + step, &strip))
			return false;
	}
	return true;
}

/* Starting a strip again takes about as long as a direct sum for each of its diagonals. */
SPECIALIZED bool
leap_strip(SweepTile *tile, bool is_normalized, Swath swath)
{
	const WindowTable *table = tile->table;
	Strip *strips = tile->thread->scratch;
	Totals totals;

	for (uint32_t row = swath.first_row; row < swath.end_row; row += MAX_LEAP_ROWS)
	{
		uint32_t column = row + swath.first_diagonal;
		uint32_t rows = min_u32(MAX_LEAP_ROWS, swath.end_row - row);
		bool starts = row == swath.first_row || tile->direct_sums >= STRIP_DIAGONALS;

		for (uint32_t channel = 0; channel < table->channels; channel++)
		{
			uint32_t first = window_in_channel(table, 0, channel);

			if (starts)
				start_strip(table, is_normalized, first + row, first + column, &strips[channel]);
			if (channel == 0)
				leap_channel(table, is_normalized, true, row, column, rows, strips, &totals);
			else
				leap_channel(table, is_normalized, false, first + row, first + column, rows,
				             &strips[channel], &totals);
		}
		if (starts)
			tile->direct_sums = 0;
		if (!meet_totals(tile, row, column, rows, &totals) ||
		    !may_go_on(tile->thread, (uint64_t) table->channels * (rows + starts * table->length)))
			return false;
	}
	return true;
}

/* It stays out of line, so that the loop of one channel keeps its registers. */
TARGET static __attribute__((noinline)) bool
sweep_channels(SweepTile *tile, Swath rows)
{
	return tile->table->is_normalized ? leap_strip(tile, true, rows)
	                                  : leap_strip(tile, false, rows);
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
	double *bars = (double *) ((Strip *) thread->scratch + table->channels);
	SweepTile tile = {table, thread,      swath.first_row,           first_column,
	                  bars,  bars + rows, table->reference_start > 0};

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

		if (!(table->channels > 1    ? sweep_channels(&tile, part)
		      : table->is_normalized ? sweep_strip(&tile, true, part)
		                             : sweep_strip(&tile, false, part)))
			return;
	}
}
