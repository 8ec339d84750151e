#include "postgres.h"

#include "executor/executor.h"
#include "port/atomics.h"
#include "storage/spin.h"

#include "pg/base/settings.h"
#include "pg/base/value_id.h"
#include "pg/client/launcher.h"
#include "pg/parallel/reader.h"

/* Values that share a slot go to one process, as do all the rows that are not TOASTed. */
#define CLAIM_SLOTS 8191
#define UNCLAIMED 0

#define SMALL_SHARES_PER_READER 8

/* In shared memory, for one run. */
typedef struct Sharing
{
	slock_t lock;
	Report report;
	SharedCutoffs cutoffs;
	uint32 share_count;
	pg_atomic_uint32 next_share;
	pg_atomic_uint32 owners[FLEXIBLE_ARRAY_MEMBER];
} Sharing;

Node *
reader_create(CustomScan *plan)
{
	const NodeKind *kind = (const NodeKind *) plan->methods;
	CustomScanState *scan = (CustomScanState *) newNode(kind->state_size, T_CustomScanState);

	scan->methods = &kind->executor;
	return (Node *) scan;
}

static int
count_slots(const Reader *reader)
{
	return reader->division == CLAIMED || reader->division == CLAIMED_UNLESS_CACHED ? CLAIM_SLOTS
	                                                                                : 0;
}

/* It is true for exactly one of the readers, however many there are. */
static bool
claim(Sharing *sharing, NullableDatum series)
{
	/* The leader's number is -1. */
	uint32 self = ParallelWorkerNumber + 2;
	uint32 owner = UNCLAIMED;
	uint32 slot = 0;
	ValueId id;

	if (!series.isnull && value_id_from_pointer(series.value, &id))
		slot = id.value % CLAIM_SLOTS;
	return pg_atomic_compare_exchange_u32(&sharing->owners[slot], &owner, self) || owner == self;
}

TupleTableSlot *
reader_next_row(Reader *reader, NullableDatum *series)
{
	for (;;)
	{
		TupleTableSlot *row = ExecProcNode(outerPlanState(reader));

		if (TupIsNull(row))
			return NULL;
		series->value = slot_getattr(row, reader->series_column, &series->isnull);
		if (reader->sharing == NULL || reader->division == DIVIDED_BY_CHILD ||
		    claim(reader->sharing, *series))
			return row;
	}
}

bool
reader_claim_share(Reader *reader, Share *share)
{
	Sharing *sharing = reader->sharing;

	*share = (Share){pg_atomic_fetch_add_u32(&sharing->next_share, 1), sharing->share_count};
	return share->number < share->count;
}

SharedCutoffs *
reader_cutoffs(const Reader *reader)
{
	return reader->sharing != NULL ? &reader->sharing->cutoffs : NULL;
}

void
reader_report(Reader *reader, const Report *report)
{
	Sharing *sharing = reader->sharing;

	if (sharing == NULL)
	{
		reader->publish(reader, report);
		return;
	}
	SpinLockAcquire(&sharing->lock);
	statistics_add(&sharing->report.statistics, &report->statistics);
	sharing->report.matches += report->matches;
	sharing->report.took_default_k |= report->took_default_k;
	SpinLockRelease(&sharing->lock);
}

Size
reader_estimate(CustomScanState *scan, ParallelContext *parallel)
{
	return sizeof(Sharing) + count_slots((const Reader *) scan) * sizeof(pg_atomic_uint32);
}

/*
 * Workers only slow down a search from the GPU's cache, and this is the last moment before Gather
 * starts them. A node whose parameters have changed is about to be reset, so it does not try.
 */
static bool
search_without_workers(Reader *reader)
{
	if (reader->division != CLAIMED_UNLESS_CACHED || gpusdtw_device == DEVICE_CPU ||
	    reader->scan.ss.ps.chgParam != NULL)
		return false;
	if (reader->search(reader, true))
		return true;
	ExecReScan(outerPlanState(reader));
	return false;
}

/* For the first run and each later one. A cached plan may have more workers than are allowed. */
void
reader_start(CustomScanState *scan, ParallelContext *parallel, void *memory)
{
	Reader *reader = (Reader *) scan;
	int workers = Min(parallel->nworkers, gpusdtw_max_cores - 1);

	reader_shut_down(scan);
	if (workers > 0 && search_without_workers(reader))
		workers = 0;
	ReinitializeParallelWorkers(parallel, workers);
	if (workers == 0)
		return;
	service_start();
	reader->sharing = memory;
	reader->sharing->report = (Report){0};
	SpinLockInit(&reader->sharing->lock);
	shared_cutoffs_init(&reader->sharing->cutoffs);
	reader->sharing->share_count =
		(workers + 1) * (reader->division == SHARES_FOR_EACH ? SMALL_SHARES_PER_READER : 1);
	pg_atomic_init_u32(&reader->sharing->next_share, 0);
	for (int at = 0; at < count_slots(reader); at++)
		pg_atomic_init_u32(&reader->sharing->owners[at], UNCLAIMED);
}

void
reader_join(CustomScanState *scan, shm_toc *contents, void *memory)
{
	((Reader *) scan)->sharing = memory;
}

/* The shared memory goes next. A cursor is shut down after each fetch, so what was found stays. */
void
reader_shut_down(CustomScanState *scan)
{
	Reader *reader = (Reader *) scan;
	Sharing *sharing = reader->sharing;
	Report report;

	reader->sharing = NULL;
	if (sharing == NULL || reader->publish == NULL || IsParallelWorker())
		return;
	SpinLockAcquire(&sharing->lock);
	report = sharing->report;
	SpinLockRelease(&sharing->lock);
	reader->publish(reader, &report);
}
