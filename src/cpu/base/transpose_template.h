/* Moves values between vectors and the rows that lanes have. */

/* Transposes each four lanes of four vectors. */
SPECIALIZED void
transpose_quads(const Floats *quads, Floats *result)
{
	Floats pairs[4];

	interleave(quads[0], quads[2], &pairs[0], &pairs[2]);
	interleave(quads[1], quads[3], &pairs[1], &pairs[3]);
	interleave(pairs[0], pairs[1], &result[0], &result[1]);
	interleave(pairs[2], pairs[3], &result[2], &result[3]);
}

/* Turns four values of each lane's row, from `at` on, into a vector for each column. */
SPECIALIZED void
load_columns(const float *const *rows, size_t at, Floats *columns)
{
	Floats quads[4];

	UNROLL
	for (int row = 0; row < 4; row++)
		quads[row] = load_quads(rows + row, at);
	transpose_quads(quads, columns);
}

/* The same for STEP_COLUMNS values. */
SPECIALIZED void
transpose(const float *const *rows, size_t at, Floats *columns)
{
	UNROLL
	for (int first = 0; first < STEP_COLUMNS; first += 4)
		load_columns(rows, at + first, columns + first);
}

/* The same for the rows' first `count` values. It reads no others. */
TARGET static void
transpose_rows(const float *const *rows, size_t count, Floats *columns)
{
	for (size_t at = 0; count < 4 && at < count; at++)
		for (int lane = 0; lane < LANES; lane++)
			columns[at][lane] = rows[lane][at];
	for (size_t at = 0; count >= 4 && at < count; at += 4)
		load_columns(rows, min_u32(at, count - 4), columns + min_u32(at, count - 4));
}

SPECIALIZED void
transpose_back(const Floats *columns, float *const *rows, size_t at)
{
	UNROLL
	for (int first = 0; first < STEP_COLUMNS; first += 4)
	{
		Floats quads[4];

		transpose_quads(columns + first, quads);
		UNROLL
		for (int row = 0; row < 4; row++)
			store_quads(rows + row, at + first, quads[row]);
	}
}
