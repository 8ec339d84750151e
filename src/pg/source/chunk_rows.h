/* The rows of a table of chunks, in order of key and time. Their arrays are not fetched. */
#ifndef GPUSDTW_CHUNK_ROWS_H
#define GPUSDTW_CHUNK_ROWS_H

#include "pg/source/chunk.h"
#include "pg/source/source.h"

/* The table's `select` returns this too, after SAMPLE_VALUE. */
#define SAMPLE_RATE (SAMPLE_VALUE + 1)
#define CHUNK_COLUMNS (SAMPLE_RATE + 1)

typedef struct ChunkRows ChunkRows;

/* It lives in the current memory context, and spills past work_mem. */
extern ChunkRows *chunk_rows_begin(const TimedTable *table, bool is_backward);
extern void chunk_rows_end(ChunkRows *rows);

/* For a row with an array. A bad time or rate is a fault, unless the array is empty. */
extern bool is_sound_row(const TimedTable *table, const NullableDatum *row);
extern Chunk chunk_of_row(const TimedTable *table, const NullableDatum *row);

/* A RowVisitor, which drops a row that has no array or is sure to end before `since`. */
extern void chunk_rows_add(void *argument, const NullableDatum *row);

/* Adds every row of the table that the call has chosen. */
extern void chunk_rows_read(ChunkRows *rows);

/* Each of these ends the adding. A row lasts until the next call, and a key until the next series.
 */
extern bool chunk_rows_next_series(ChunkRows *rows, NullableDatum *key);
extern const NullableDatum *chunk_rows_next(ChunkRows *rows);

/* Goes back to before the first series. It must be backward. */
extern void chunk_rows_rewind(ChunkRows *rows);

/* Empties it, for more adding. */
extern void chunk_rows_reset(ChunkRows *rows);

/* The rest of the current series, for a grid. A blank sample has no value in any channel. */
extern SampleGroup chunk_rows_as_readings(ChunkRows *rows, NullableDatum key, bool keeps_blanks);

/* The layout's `follow`. */
extern void follow_chunks(const Source *source, const Follower *follower);

#endif
