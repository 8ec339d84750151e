/*
 * What differs among the versions of PostgreSQL that the Makefile admits. Each macro needs the
 * header that declares what it calls.
 */
#ifndef GPUSDTW_COMPAT_H
#define GPUSDTW_COMPAT_H

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* With the process, this number tells transactions apart. A prepared one has the process 0. */
#if PG_VERSION_NUM >= 170000
#define local_transaction_of(lock) ((lock)->vxid.localTransactionId)
#else
#define local_transaction_of(lock) ((lock)->lxid)
#define TransamVariables ShmemVariableCache
#endif

#if PG_VERSION_NUM >= 180000
#define copy_toast_snapshot(snapshot) (*(snapshot) = *get_toast_snapshot())
#define run_executor(query) ExecutorRun(query, ForwardScanDirection, 0)
#define pace_vacuum() vacuum_delay_point(false)
#else
#define copy_toast_snapshot(snapshot) init_toast_snapshot(snapshot)
#define run_executor(query) ExecutorRun(query, ForwardScanDirection, 0, true)
#define pace_vacuum() vacuum_delay_point()
#endif

#if PG_VERSION_NUM >= 190000
#define begin_index_scan(...) index_beginscan(__VA_ARGS__, NULL, 1, 0, SO_NONE)
#elif PG_VERSION_NUM >= 180000
#define begin_index_scan(...) index_beginscan(__VA_ARGS__, NULL, 1, 0)
#else
#define begin_index_scan(...) index_beginscan(__VA_ARGS__, 1, 0)
#endif

#if PG_VERSION_NUM >= 190000
#define begin_tid_range_scan(...) table_beginscan_tidrange(__VA_ARGS__, SO_NONE)
#define plan_query(...) pg_plan_query(__VA_ARGS__, NULL)
#define timer_of(plan) (&(plan)->instrument->instr)
#define index_methods_result(methods) PointerGetDatum(methods)

/* It runs when the planner has looked up a table's size. */
#define relation_hook build_simple_rel_hook
#define relation_hook_type build_simple_rel_hook_type
#define RELATION_HOOK_PARAMETERS PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *item
#define RELATION_HOOK_ARGUMENTS root, rel, item
#else
#define begin_tid_range_scan(...) table_beginscan_tidrange(__VA_ARGS__)
#define plan_query(...) pg_plan_query(__VA_ARGS__)
#define timer_of(plan) ((plan)->instrument)
#define InstrAllocNode(...) InstrAlloc(1, __VA_ARGS__)

/* The caller frees it. */
#define index_methods_result(methods)                                                              \
	PointerGetDatum(memcpy(palloc(sizeof(*(methods))), methods, sizeof(*(methods))))

#define relation_hook get_relation_info_hook
#define relation_hook_type get_relation_info_hook_type
#define RELATION_HOOK_PARAMETERS PlannerInfo *root, Oid relation, bool is_parent, RelOptInfo *rel
#define RELATION_HOOK_ARGUMENTS root, relation, is_parent, rel

/* From 19 on, a descriptor is unusable without this, and neither compiler nor server says so. */
#define TupleDescFinalize(columns) ((void) (columns))
#endif

#endif
