/* The caller's table that holds how far a standing query has got in each series. */
#ifndef GPUSDTW_PROGRESS_H
#define GPUSDTW_PROGRESS_H

#include "pg/source/timed_table.h"

typedef struct Progress Progress;

/* One series' row. */
typedef struct Bookmark
{
	const char *key; /* as the table spells it */
	bool is_stored;
	Time *done;          /* or NULL; no match starts at or before it; on a grid, it is a point */
	const char *done_at; /* of `done`, if that has moved in this call */
} Bookmark;

/*
 * Checks the table's shape, waits for its turn, and reads it. The turn lasts until the transaction
 * ends. The result lives in the current memory context.
 */
extern Progress *progress_open(Oid id, const TimedTable *table);

/* For each series at most once. It allocates in the current memory context. */
extern Bookmark progress_find(Progress *progress, NullableDatum key);

/* Notes the series' new done_at, or NULL if it has not moved. A new series always gets a row. If
 * the series is continued, this only moves the bookmark. */
extern void progress_advance(Progress *progress, Bookmark *bookmark, const char *done_at,
                             bool is_continued);

/* Writes what was noted. */
extern void progress_save(Progress *progress);

#endif
