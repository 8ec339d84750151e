/*
 * gpusdtw_rows, the aggregate that lets the rows of a SELECT stand in for a relation. It writes to
 * no table, so it works in a read-only transaction and on a standby.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "pg/base/arguments.h"
#include "pg/source/passed_rows.h"

/* It lives in the aggregate's memory, which for a scalar subquery lasts as long as the statement.
 */
typedef struct Passing
{
	dlist_node link;
	Oid id;
	NamedRows named;
	Tuplestorestate *rows;
	MemoryContextCallback forgetting;
} Passing;

static dlist_head passings = DLIST_STATIC_INIT(passings);

NamedRows
name_rows(const char *name, TupleDesc columns, Tuplestorestate *rows)
{
	EphemeralNamedRelation entry = palloc0(sizeof(EphemeralNamedRelationData));
	NamedRows named = {palloc0(sizeof(RelationData)), create_queryEnv()};

	entry->md = (EphemeralNamedRelationMetadataData){pstrdup(name), .tupdesc = columns,
	                                                 .enrtype = ENR_NAMED_TUPLESTORE};
	entry->reldata = rows;
	register_ENR(named.environment, entry);
	named.relation->rd_att = columns;
	named.relation->rd_rel = palloc0(sizeof(FormData_pg_class));
	named.relation->rd_rel->relnatts = (int16) columns->natts;
	namestrcpy(&named.relation->rd_rel->relname, name);
	return named;
}

const NamedRows *
passed_rows(Oid id)
{
	dlist_iter each;

	dlist_foreach (each, &passings)
	{
		const Passing *passing = (const Passing *) each.cur;

		if (passing->id == id)
			return &passing->named;
	}
	return NULL;
}

/* Random, so that another statement of the session cannot name the rows, and no id comes twice. */
static Oid
unused_id(void)
{
	Oid id = InvalidOid;

	while (!OidIsValid(id) || get_rel_relkind(id) != '\0' || passed_rows(id) != NULL)
		if (!pg_strong_random(&id, sizeof(id)))
			elog(ERROR, "could not generate a random number");
	return id;
}

static void
forget(void *passing)
{
	dlist_delete(&((Passing *) passing)->link);
}

/* This is not called after an error. Then the resource owner closes the file. */
static void
end_rows(Datum rows)
{
	tuplestore_end((Tuplestorestate *) DatumGetPointer(rows));
}

static Passing *
begin_passing(FunctionCallInfo fcinfo, HeapTupleHeader row)
{
	MemoryContext caller = MemoryContextSwitchTo(aggregate_context(fcinfo));
	TupleDesc columns =
		lookup_rowtype_tupdesc_copy(HeapTupleHeaderGetTypeId(row), HeapTupleHeaderGetTypMod(row));
	Passing *passing = palloc(sizeof(Passing));

	if (columns->natts < PASSED_SERIES)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
		        errmsg("gpusdtw_rows needs a key and a series, or a key, a time and values"));
	passing->id = unused_id();
	passing->rows = tuplestore_begin_heap(false, false, work_mem);
	passing->named = name_rows("the_arrays", columns, passing->rows);
	passing->forgetting = (MemoryContextCallback){forget, passing};
	dlist_push_head(&passings, &passing->link);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &passing->forgetting);
	AggRegisterCallback(fcinfo, end_rows, PointerGetDatum(passing->rows));
	MemoryContextSwitchTo(caller);
	return passing;
}

PG_FUNCTION_INFO_V1(gpusdtw_rows_transition);
Datum
gpusdtw_rows_transition(PG_FUNCTION_ARGS)
{
	HeapTupleHeader row;
	Passing *passing;
	TupleDesc columns;

	if (PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
		        errmsg("a row of gpusdtw_rows must not be NULL"));
	row = PG_GETARG_HEAPTUPLEHEADER(1);
	passing = PG_ARGISNULL(0) ? begin_passing(fcinfo, row) : (Passing *) PG_GETARG_POINTER(0);
	columns = RelationGetDescr(passing->named.relation);
	if (HeapTupleHeaderGetTypeId(row) != columns->tdtypeid ||
	    HeapTupleHeaderGetTypMod(row) != columns->tdtypmod)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
		        errmsg("the rows of gpusdtw_rows must all have the same columns"));
	tuplestore_puttuple(passing->rows,
	                    &(HeapTupleData){HeapTupleHeaderGetDatumLength(row), .t_data = row});
	PG_RETURN_POINTER(passing);
}

/* NULL would mean, for a reference, that there is none. */
PG_FUNCTION_INFO_V1(gpusdtw_rows_final);
Datum
gpusdtw_rows_final(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NO_DATA_FOUND),
		        errmsg("gpusdtw_rows needs at least one row"));
	PG_RETURN_OID(((const Passing *) PG_GETARG_POINTER(0))->id);
}
