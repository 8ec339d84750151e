/*
 * It searches all its rows before it returns the first. So no link to the service is open while a
 * cursor waits, or while the plan above runs a search of its own.
 */
#include "postgres.h"

#include <math.h>

#include "executor/executor.h"
#include "jit/jit.h"

#include "pg/base/backend_host.h"
#include "pg/plan/row_search.h"

typedef struct SearchState
{
	NodeState node;
	ExprState *gate;

	/* Of one run. */
	MemoryContext found_context;
	FoundRows *found; /* NULL until the rows have been searched */
	double cutoff;
} SearchState;

static void
forget_rows(SearchState *state)
{
	ExecClearTuple(state->node.reader.scan.ss.ss_ScanTupleSlot);
	if (state->found != NULL)
		found_rows_end(state->found);
	state->found = NULL;
	MemoryContextReset(state->found_context);
}

/* Ends a run in the leader, as the end of a call would. */
static void
publish(Reader *reader, const Report *report)
{
	NodeState *node = (NodeState *) reader;

	if (report->statistics.readers == 0)
		return;
	statistics_add_run(&node->statistics, &report->statistics);
	statistics_publish(&report->statistics);
	if (report->took_default_k && report->matches > 0)
		node_notice_cut(node, node_evaluate_bounds(node), report->matches);
}

/* Returns false if it was to rely on the cache, and could not. */
static bool
search_child(SearchState *state, MemoryContext context, bool relies_on_cache, Report *report)
{
	NullableDatum series;
	TupleTableSlot *row = reader_next_row(&state->node.reader, &series);
	MemoryContext caller;
	RowSearch *rows;

	if (row == NULL)
		return true;
	caller = MemoryContextSwitchTo(context);
	rows = row_search_begin(&state->node, state->found);
	MemoryContextSwitchTo(caller);
	if (rows == NULL)
		return true;
	if (relies_on_cache && !row_search_rely_on_cache(rows))
		return false;
	for (; row != NULL; row = reader_next_row(&state->node.reader, &series))
		row_search_add(rows, row, series);
	return row_search_end(rows, report, &state->cutoff);
}

static bool
run(Reader *reader, bool relies_on_cache)
{
	SearchState *state = (SearchState *) reader;
	ScanState *scan = &reader->scan.ss;
	MemoryContext caller = MemoryContextSwitchTo(state->found_context);
	MemoryContext context = new_context("gpusdtw row search");
	Report report = {0};
	bool is_complete;

	state->found = found_rows_create(scan->ss_ScanTupleSlot->tts_tupleDescriptor,
	                                 list_length(state->node.recipe.held_columns));
	state->cutoff = INFINITY;
	MemoryContextSwitchTo(caller);
	is_complete = !ExecQual(state->gate, scan->ps.ps_ExprContext) ||
	              search_child(state, context, relies_on_cache, &report);
	MemoryContextDelete(context);
	if (is_complete)
		reader_report(reader, &report);
	else
		forget_rows(state);
	return is_complete;
}

static void
begin(CustomScanState *scan, EState *estate, int flags)
{
	SearchState *state = (SearchState *) scan;
	Reader *reader = &state->node.reader;

	/* Compiling takes longer than it saves, as in the search functions, which also do without. */
	if (recipe_of_plan((const CustomScan *) scan->ss.ps.plan).skips_jit)
		estate->es_jit_flags = PGJIT_NONE;
	outerPlanState(scan) = ExecInitNode(outerPlan(scan->ss.ps.plan), estate,
	                                    flags & ~(EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK));
	node_begin(&state->node);
	reader->division = state->node.recipe.division;
	reader->series_column = state->node.recipe.series_column;
	reader->search = run;
	reader->publish = publish;
	state->gate = ExecInitQual(state->node.recipe.gate, &scan->ss.ps);
	state->found_context = new_context("gpusdtw found rows");
}

static bool
next_match(NodeState *node)
{
	SearchState *state = (SearchState *) node;

	if (state->found == NULL)
		run(&node->reader, false);
	return found_rows_next(state->found, state->cutoff, node->reader.scan.ss.ss_ScanTupleSlot);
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

static const CustomExecMethods exec_methods = {
	.CustomName = SEARCH_NODE_NAME,
	.BeginCustomScan = begin,
	.ExecCustomScan = execute,
	.EndCustomScan = end,
	.ReScanCustomScan = rescan,
	.ExplainCustomScan = explain_node,
	READER_METHODS,
};

static Node *
create_state(CustomScan *plan)
{
	return reader_create(sizeof(SearchState), &exec_methods);
}

const CustomScanMethods search_node_methods = {SEARCH_NODE_NAME, create_state};
