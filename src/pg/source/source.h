/* A relation of series, in any layout, read as a SELECT would read it. */
#ifndef GPUSDTW_SOURCE_H
#define GPUSDTW_SOURCE_H

#include "pg/source/follower.h"
#include "pg/source/piece.h"
#include "pg/source/row_filter.h"
#include "pg/source/statement.h"
#include "pg/source/timed_table.h"
#include "pg/time/grouping.h"

/* The strings are SQL, already quoted. */
typedef struct Source
{
	const struct Layout *layout;
	Oid id;
	char *relation;
	KeyType key_type;
	bool was_scanned;  /* so its notices have been given */
	TimedTable *table; /* NULL if it has no times */

	/* Only for a layout that has its series in rows. */
	char *series;
	char *key;
	char *filter;     /* a WHERE clause, or empty */
	bool is_narrowed; /* by that filter, to a list of keys */
	bool is_table; /* plain, partitioned or materialized, so reading it twice gives the same rows */
} Source;

/* How the samples will be normalized, which decides how they are rounded and how gaps are kept. */
typedef struct Purpose
{
	Normalization normalization;
	uint32 width; /* of 'sliding', whose windows alone can tell a long gap from a short one; or 1 */

	/*
	 * NULL, or asks a GPU's cache for arrays that a layout would otherwise fetch. It is called with
	 * the visitor's argument, and is otherwise as jobs_look_up. `number` never falls between calls.
	 */
	const Shape *(*find_cached)(void *argument, ValueId *ids, int count, uint64 *number);

	bool is_left_out[MAX_CHANNELS]; /* by its weight, so that its gaps need no notice */
} Purpose;

/* The piece lasts until it returns, and so does its memory context. */
typedef void (*PieceVisitor)(void *argument, Piece *piece);

/* One way in which a relation can hold series. All but `read` are NULL if it has no times. */
typedef struct Layout
{
	/* Each row is a whole series, so any process or shard can search any of the rows by itself. */
	bool has_series_in_rows;

	/* Yields every piece, in no order. It may be called again. */
	void (*read)(const Source *source, Purpose purpose, PieceVisitor visit, void *argument);

	/* The memory context of the follower's calls is reset after each series. */
	void (*follow)(const Source *source, const Follower *follower);

	/* For a 0-based element, which is no gap, of the series of any piece that has been yielded. */
	Location (*locate)(const Source *source, int64 tag, uint64 element);
} Layout;

/* The columns' arguments, and their names for messages. */
typedef struct ColumnChoice
{
	NullableDatum series;
	NullableDatum key;
	const char *series_argument;
	const char *key_argument;         /* NULL if there is none: then only a primary key is a key */
	const NullableDatum *wanted_keys; /* or NULL */
} ColumnChoice;

/* The layouts. Like all that open a source, they check the arguments but read no row. */
extern Source arrays_open(Oid id, ColumnChoice choice);
extern Source readings_open(TimedTable *table);

/* Gives a NOTICE if none of the readings so far had a value in every channel. */
extern void advise_on_value_columns(const TimedTable *table);
extern Source chunks_open(TimedTable *table);

/* Lays out a group of readings, and yields it. `may_round` is false if floats hold its values. */
extern void yield_group(Timeline *timeline, Purpose purpose, bool may_round, SampleGroup *group,
                        PieceVisitor visit, void *argument);

/*
 * Has parallel workers add the filter's readings to the grouping. Returns the number of readers, or
 * 0 if it has left the rows to the caller. It is set when the library is loaded.
 */
extern int (*group_in_parallel)(const TimedTable *table, const RowFilter *filter, bool is_narrow,
                                Grouping *grouping);

/* Takes readings as they come: already packed, or one by one as the layout's SELECT gives them. */
typedef struct RowSink
{
	void (*take_run)(void *argument, PackedRun run);
	RowVisitor take_row;
	void *argument;
} RowSink;

/*
 * Hands on the chosen readings, and counts those that an index gave. Returns false, having read
 * none, if no index would help and the table is not shared. It too is set when the library is
 * loaded.
 */
extern bool (*read_by_index)(TimedTable *table, RowSink sink);

/*
 * The relation that `source` or `queries` names, which must not be NULL. It holds arrays unless the
 * call names a time column.
 */
extern Source source_argument(const Arguments *arguments);
extern Source queries_argument(const Arguments *arguments);

/* `source` in one of the layouts with times, and in whichever layout the call and the table
 * suggest. */
extern Source timed_source_argument(const Arguments *arguments);
extern Source any_source_argument(const Arguments *arguments);

/* The table, in its layout. */
extern Source timed_source(TimedTable *table);

extern void source_read(const Source *source, Purpose purpose, PieceVisitor visit, void *argument);

/* The source is NULL for an array that was passed as an argument. */
extern Location source_locate(const Source *source, int64 tag, uint64 element);

extern void source_close(const Source *source);

#endif
