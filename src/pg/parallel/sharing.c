/*
 * A parallel scan divides a table by heap page, but one page can point to a gigabyte of TOAST data.
 * So for such a table every process reads all the pointers, and each value belongs to the first
 * process that reaches it. One that is busy with a long row leaves the next ones to the others.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "port/atomics.h"
#include "storage/spin.h"

#include "pg/base/value_id.h"
#include "pg/parallel/sharing.h"

/* Values that share a slot go to one process, as do all the rows that are not TOASTed. */
#define CLAIM_SLOTS 65521
#define UNCLAIMED 0

struct Sharing
{
	slock_t lock;
	Report report;
	pg_atomic_uint32 owners[FLEXIBLE_ARRAY_MEMBER];
};

Size
sharing_size(bool has_claims)
{
	return sizeof(Sharing) + (has_claims ? CLAIM_SLOTS * sizeof(pg_atomic_uint32) : 0);
}

Sharing *
sharing_start(void *memory, bool has_claims)
{
	Sharing *sharing = memory;

	SpinLockInit(&sharing->lock);
	sharing->report = (Report){0};
	for (int at = 0; has_claims && at < CLAIM_SLOTS; at++)
		pg_atomic_init_u32(&sharing->owners[at], UNCLAIMED);
	return sharing;
}

bool
sharing_claim(Sharing *sharing, NullableDatum series)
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

void
sharing_add_report(Sharing *sharing, const Report *report)
{
	SpinLockAcquire(&sharing->lock);
	statistics_add(&sharing->report.statistics, &report->statistics);
	sharing->report.matches += report->matches;
	sharing->report.took_default_k |= report->took_default_k;
	SpinLockRelease(&sharing->lock);
}

Report
sharing_take_report(Sharing *sharing)
{
	Report report;

	SpinLockAcquire(&sharing->lock);
	report = sharing->report;
	sharing->report = (Report){0};
	SpinLockRelease(&sharing->lock);
	return report;
}
