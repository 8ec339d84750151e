/*
 * One process's part in a plan node that searches the series of its child's rows. Under a Gather,
 * the readers share those rows, and the leader first tries to do without workers.
 */
#ifndef GPUSDTW_READER_H
#define GPUSDTW_READER_H

#include "access/parallel.h"
#include "nodes/extensible.h"

#include "pg/base/statistics.h"
#include "pg/parallel/workers.h"
#include "pg/search/best_matches.h"
#include "pg/source/timed_table.h"

/* What some readers have done in one run. */
typedef struct Report
{
	Statistics statistics;
	int64 matches;
	bool took_default_k;
} Report;

/* The first member of the node's state. */
typedef struct Reader
{
	CustomScanState scan;
	Division division;
	AttrNumber series_column; /* of the child */

	/* Keeps what it finds. Returns false, and keeps nothing, if the cache was not enough. */
	bool (*search)(struct Reader *reader, bool relies_on_cache);

	/* Gets the sum of a run's reports, in the leader. A node that makes none can do without it. */
	void (*publish)(struct Reader *reader, const Report *report);

	struct Sharing *sharing; /* NULL unless there are workers */
} Reader;

/* One kind of node. Its plan's methods have reader_create, which finds the rest behind them. */
typedef struct NodeKind
{
	CustomScanMethods plan;
	size_t state_size;
	CustomExecMethods executor;
} NodeKind;

extern Node *reader_create(CustomScan *plan);

/* Returns the child's next row that is this reader's to search, or NULL after the last. */
extern TupleTableSlot *reader_next_row(Reader *reader, NullableDatum *series);

/* Only if there are workers. Each share goes to one reader. Returns false once none is left. */
extern bool reader_claim_share(Reader *reader, Share *share);

/* NULL unless there are workers. It lasts until the node is shut down. */
extern SharedCutoffs *reader_cutoffs(const Reader *reader);

extern void reader_report(Reader *reader, const Report *report);

/* The node's methods for a parallel plan. */
extern Size reader_estimate(CustomScanState *scan, ParallelContext *parallel);
extern void reader_start(CustomScanState *scan, ParallelContext *parallel, void *memory);
extern void reader_join(CustomScanState *scan, shm_toc *contents, void *memory);
extern void reader_shut_down(CustomScanState *scan);

#define READER_METHODS                                                                             \
	.EstimateDSMCustomScan = reader_estimate, .InitializeDSMCustomScan = reader_start,             \
	.ReInitializeDSMCustomScan = reader_start, .InitializeWorkerCustomScan = reader_join,          \
	.ShutdownCustomScan = reader_shut_down

#endif
