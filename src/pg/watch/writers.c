#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "pg/base/compat.h"
#include "pg/source/row_filter.h"
#include "pg/source/statement.h"
#include "pg/watch/writers.h"

typedef struct Writer
{
	char *name;        /* with a space on either side */
	TransactionId xid; /* or InvalidTransactionId */
} Writer;

/* The least and the greatest of some IDs. Both are invalid if there are none. */
typedef struct IdRange
{
	TransactionId oldest;
	TransactionId newest;
} IdRange;

struct Writers
{
	MemoryContext context;
	const LockData *locks;
	IdRange committed; /* since the snapshot */

	/* These need the source's plan, so they are found only for a call that meets a hole. */
	bool is_known;
	List *open;
	IdRange all;
	const char *text;
};

static void
include_id(IdRange *range, TransactionId xid)
{
	if (!TransactionIdIsValid(xid))
		return;
	if (!TransactionIdIsValid(range->oldest) || TransactionIdPrecedes(xid, range->oldest))
		range->oldest = xid;
	if (TransactionIdFollows(xid, range->newest))
		range->newest = xid;
}

/* A transaction is marked as committed before it gives up its locks, so none can slip between. */
Writers *
writers_find(void)
{
	Writers *writers = palloc(sizeof(Writers));
	Snapshot snapshot = GetActiveSnapshot();
	TransactionId next;

	*writers = (Writers){CurrentMemoryContext, GetLockStatusData()};
	next = ReadNextTransactionId();
	for (uint32 at = 0; at < snapshot->xcnt; at++)
		if (TransactionIdDidCommit(snapshot->xip[at]))
			include_id(&writers->committed, snapshot->xip[at]);
	for (TransactionId xid = snapshot->xmax; TransactionIdPrecedes(xid, next);)
	{
		CHECK_FOR_INTERRUPTS();
		if (TransactionIdDidCommit(xid))
			include_id(&writers->committed, xid);
		TransactionIdAdvance(xid);
	}
	return writers;
}

/* A transaction holds a lock on its own ID, and on those of its open subtransactions. */
static TransactionId
id_of_holder(const LockData *locks, const LockInstanceData *held)
{
	IdRange own = {0};

	for (const LockInstanceData *lock = locks->locks; lock < locks->locks + locks->nelements;
	     lock++)
		if (lock->pid == held->pid && local_transaction_of(lock) == local_transaction_of(held) &&
		    lock->locktag.locktag_type == LOCKTAG_TRANSACTION &&
		    (lock->holdMask & LOCKBIT_ON(ExclusiveLock)))
			include_id(&own, lock->locktag.locktag_field1);
	return own.oldest;
}

/* The tables, views and partitions that the call reads, but for those of this session alone. */
static List *
shared_relations(const TimedTable *table)
{
	RowFilter filter = filter_by_time(table);
	Statement *statement = statement_parse(filter.sql.data, table->name, filter.values);
	List *shared = NIL;
	ListCell *cell;

	statement_plan(statement, false);
	foreach (cell, statement->plan->relationOids)
		if (get_rel_persistence(lfirst_oid(cell)) != RELPERSISTENCE_TEMP)
			shared = lappend_oid(shared, lfirst_oid(cell));
	return shared;
}

static bool
is_writing(const LockInstanceData *lock, const List *relations)
{
	return lock->locktag.locktag_type == LOCKTAG_RELATION &&
	       (lock->holdMask & LOCKBIT_ON(RowExclusiveLock)) && lock->pid != MyProcPid &&
	       lock->locktag.locktag_field1 == MyDatabaseId &&
	       list_member_oid(relations, lock->locktag.locktag_field2);
}

static const char *
print_set(TransactionId newest, const StringInfoData *names)
{
	return TransactionIdIsValid(newest) || names->len > 0 ? psprintf("%u%s", newest, names->data)
	                                                      : NULL;
}

static void
find_open_writers(Writers *writers, const TimedTable *table)
{
	const LockData *locks = writers->locks;
	List *relations = shared_relations(table);
	StringInfo names = makeStringInfo();

	if (relations != NIL)
		writers->all = writers->committed;
	for (const LockInstanceData *lock = locks->locks; lock < locks->locks + locks->nelements;
	     lock++)
	{
		Writer *writer;

		CHECK_FOR_INTERRUPTS();
		if (!is_writing(lock, relations))
			continue;
		writer = palloc(sizeof(Writer));
		*writer = (Writer){psprintf(" %d/%u ", lock->pid, local_transaction_of(lock)),
		                   id_of_holder(locks, lock)};
		writers->open = lappend(writers->open, writer);
		include_id(&writers->all, writer->xid);
		if (!TransactionIdIsValid(writer->xid) && strstr(names->data, writer->name) == NULL)
			appendStringInfoString(names, writer->name);
	}
	writers->text = print_set(writers->all.newest, names);
}

const char *
writers_now(Writers *writers, const TimedTable *table)
{
	MemoryContext caller = MemoryContextSwitchTo(writers->context);

	if (!writers->is_known)
		find_open_writers(writers, table);
	writers->is_known = true;
	MemoryContextSwitchTo(caller);
	return writers->text;
}

const char *
writers_left(Writers *writers, const TimedTable *table, const char *earlier)
{
	StringInfo names = makeStringInfo();
	IdRange awaited = {0};
	ListCell *cell;

	if (earlier == NULL || writers_now(writers, table) == NULL)
		return NULL;
	include_id(&awaited, (TransactionId) strtoul(earlier, NULL, 10));

	/* One that had no ID may have taken any of those that have just committed. */
	if (strchr(earlier, '/') != NULL)
		include_id(&awaited, writers->committed.newest);
	foreach (cell, writers->open)
	{
		const Writer *writer = lfirst(cell);

		if (strstr(earlier, writer->name) == NULL)
			continue;
		include_id(&awaited, writer->xid);
		if (!TransactionIdIsValid(writer->xid) && strstr(names->data, writer->name) == NULL)
			appendStringInfoString(names, writer->name);
	}
	if (!TransactionIdIsValid(writers->all.oldest) ||
	    TransactionIdPrecedes(awaited.newest, writers->all.oldest))
		return print_set(InvalidTransactionId, names);

	/* An ID that was restored from another server may be far ahead of this one's. */
	return print_set(TransactionIdOlder(awaited.newest, writers->all.newest), names);
}
