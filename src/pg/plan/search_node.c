/*
 * It searches all its rows before it returns the first. So no link to the service is open while a
 * cursor waits, or while the plan above runs a search of its own.
 */
#include "postgres.h"

#include <math.h>

#include "access/parallel.h"
#include "executor/executor.h"
#include "jit/jit.h"
#include "utils/memutils.h"

#include "pg/base/settings.h"
#include "pg/client/launcher.h"
#include "pg/plan/explain.h"
#include "pg/plan/row_search.h"
#include "pg/plan/search_node.h"

typedef struct SearchState
{
	NodeState node;
	ExprState *gate;
	Sharing *sharing; /* NULL unless the plan is running in parallel */

	/* Of one run. */
	MemoryContext found_context;
	FoundRows *found; /* NULL until the rows have been searched */
	double cutoff;
} SearchState;

static void
begin(CustomScanState *scan, EState *estate, int flags)
{
	SearchState *state = (SearchState *) scan;

	/* Compiling takes longer than it saves, as in the search functions, which also do without. */
	if (recipe_of_plan((const CustomScan *) scan->ss.ps.plan).skips_jit)
		estate->es_jit_flags = PGJIT_NONE;
	outerPlanState(scan) = ExecInitNode(outerPlan(scan->ss.ps.plan), estate,
	                                    flags & ~(EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK));
	node_begin(&state->node);
	state->gate = ExecInitQual(state->node.recipe.gate, &scan->ss.ps);
	state->found_context =
		AllocSetContextCreate(CurrentMemoryContext, "gpusdtw found rows", ALLOCSET_DEFAULT_SIZES);
}

static void
forget_rows(SearchState *state)
{
	ExecClearTuple(state->node.scan.ss.ss_ScanTupleSlot);
	if (state->found != NULL)
		found_rows_end(state->found);
	state->found = NULL;
	MemoryContextReset(state->found_context);
}

/* Ends a run in the leader, as the end of a call would. */
static void
publish(SearchState *state, const Report *report)
{
	if (report->statistics.readers == 0)
		return;
	node_count(&state->node, &report->statistics);
	statistics_publish(&report->statistics);
	if (report->took_default_k && report->matches > 0)
		node_notice_cut(&state->node, node_evaluate_bounds(&state->node), report->matches);
}

/* Returns false if it was to rely on the cache, and could not. */
static bool
search_child(SearchState *state, MemoryContext context, bool relies_on_cache, Report *report)
{
	PlanState *child = outerPlanState(state);
	const Recipe *recipe = &state->node.recipe;
	bool claims_rows = state->sharing != NULL && recipe->shares_by_claims;
	TupleTableSlot *row = ExecProcNode(child);
	MemoryContext caller;
	RowSearch *rows;

	if (TupIsNull(row))
		return true;
	caller = MemoryContextSwitchTo(context);
	rows = row_search_begin(&state->node, state->found);
	MemoryContextSwitchTo(caller);
	if (rows == NULL)
		return true;
	if (relies_on_cache && !row_search_rely_on_cache(rows))
		return false;
	for (; !TupIsNull(row); row = ExecProcNode(child))
	{
		NullableDatum series;

		series.value = slot_getattr(row, recipe->series_column, &series.isnull);
		if (!claims_rows || sharing_claim(state->sharing, series))
			row_search_add(rows, row, series);
	}
	return row_search_end(rows, report, &state->cutoff);
}

static bool
run(SearchState *state, bool relies_on_cache)
{
	ScanState *scan = &state->node.scan.ss;
	MemoryContext caller = MemoryContextSwitchTo(state->found_context);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "gpusdtw row search", ALLOCSET_DEFAULT_SIZES);
	Report report = {0};
	bool is_complete;

	state->found = found_rows_create(scan->ss_ScanTupleSlot->tts_tupleDescriptor,
	                                 list_length(state->node.recipe.held_columns));
	state->cutoff = INFINITY;
	MemoryContextSwitchTo(caller);
	is_complete = !ExecQual(state->gate, scan->ps.ps_ExprContext) ||
	              search_child(state, context, relies_on_cache, &report);
	MemoryContextDelete(context);
	if (!is_complete)
		forget_rows(state);
	else if (state->sharing != NULL)
		sharing_add_report(state->sharing, &report);
	else
		publish(state, &report);
	return is_complete;
}

static bool
next_match(NodeState *node)
{
	SearchState *state = (SearchState *) node;

	if (state->found == NULL)
		run(state, false);
	return found_rows_next(state->found, state->cutoff, node->scan.ss.ss_ScanTupleSlot);
}

static TupleTableSlot *
execute(CustomScanState *scan)
{
	return node_next_row((NodeState *) scan, next_match);
}

static void
end(CustomScanState *scan)
{
	forget_rows((SearchState *) scan);
	ExecEndNode(outerPlanState(scan));
}

static void
rescan(CustomScanState *scan)
{
	forget_rows((SearchState *) scan);
	if (outerPlanState(scan)->chgParam == NULL)
		ExecReScan(outerPlanState(scan));
}

static Size
estimate_sharing(CustomScanState *scan, ParallelContext *parallel)
{
	return sharing_size(((const NodeState *) scan)->recipe.shares_by_claims);
}

/*
 * Workers only slow down a search from the GPU's cache, and this is the last moment before Gather
 * starts them. A node whose parameters have changed is about to be reset, so it does not try.
 */
static bool
search_without_workers(SearchState *state)
{
	if (!state->node.recipe.tries_cache || gpusdtw_device == DEVICE_CPU ||
	    state->node.scan.ss.ps.chgParam != NULL)
		return false;
	if (run(state, true))
		return true;
	ExecReScan(outerPlanState(state));
	return false;
}

static void
publish_shared_report(SearchState *state)
{
	if (state->sharing != NULL && !IsParallelWorker())
	{
		Report report = sharing_take_report(state->sharing);

		publish(state, &report);
	}
}

/* For the first run and for each later one. A cached plan may have more workers than are allowed.
 */
static void
start_sharing(CustomScanState *scan, ParallelContext *parallel, void *memory)
{
	SearchState *state = (SearchState *) scan;
	int workers = Min(parallel->nworkers, gpusdtw_max_cores - 1);

	publish_shared_report(state);
	state->sharing = NULL;
	if (workers > 0 && search_without_workers(state))
		workers = 0;
	if (workers > 0)
		service_start();
	ReinitializeParallelWorkers(parallel, workers);
	state->sharing = sharing_start(memory, state->node.recipe.shares_by_claims);
}

static void
join_sharing(CustomScanState *scan, shm_toc *contents, void *memory)
{
	((SearchState *) scan)->sharing = memory;
}

/* The shared memory goes next. A cursor is shut down after each fetch, so the rows must stay. */
static void
shut_down(CustomScanState *scan)
{
	SearchState *state = (SearchState *) scan;

	publish_shared_report(state);
	state->sharing = NULL;
}

static const CustomExecMethods exec_methods = {
	.CustomName = SEARCH_NODE_NAME,
	.BeginCustomScan = begin,
	.ExecCustomScan = execute,
	.EndCustomScan = end,
	.ReScanCustomScan = rescan,
	.EstimateDSMCustomScan = estimate_sharing,
	.InitializeDSMCustomScan = start_sharing,
	.ReInitializeDSMCustomScan = start_sharing,
	.InitializeWorkerCustomScan = join_sharing,
	.ShutdownCustomScan = shut_down,
	.ExplainCustomScan = explain_node,
};

static Node *
create_state(CustomScan *plan)
{
	return node_create(sizeof(SearchState), &exec_methods);
}

const CustomScanMethods search_node_methods = {SEARCH_NODE_NAME, create_state};
