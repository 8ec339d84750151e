/* The caller's table that holds how far a standing query has got in each series. */
#ifndef GPUSDTW_PROGRESS_H
#define GPUSDTW_PROGRESS_H

#include "pg/source/timed_table.h"
#include "pg/watch/ledger.h"

typedef struct ProgressRows ProgressRows;

/* One series' row. */
typedef struct Bookmark
{
	const char *key;     /* as the table spells it */
	const char *done_at; /* as it is stored, or NULL */
	Ledger *ledger;
} Bookmark;

/*
 * Waits for the table's turn, which lasts until the transaction ends, and reads it. It is an error
 * if the table serves a standing query other than this one. The result lives in the current memory
 * context.
 */
extern ProgressRows *progress_open(Oid id, const TimedTable *table, Jsonb *standing_query);

/* Whether no series has been searched yet. */
extern bool progress_is_empty(const ProgressRows *progress);

/* For each series at most once. It allocates in the current memory context. */
extern Bookmark progress_find(ProgressRows *progress, NullableDatum key);

/* Notes what has changed in the series' ledger. A new series always gets a row. */
extern void progress_advance(ProgressRows *progress, const Bookmark *bookmark);

/* Writes what was noted. */
extern void progress_save(ProgressRows *progress);

#endif
