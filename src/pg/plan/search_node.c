/*
 * It searches all its rows before it returns the first. So no link to the service is open while a
 * cursor waits, or while the plan above runs a search of its own.
 */
#include "postgres.h"

#include <math.h>

#include "executor/executor.h"
#include "jit/jit.h"
#include "miscadmin.h"

#include "pg/plan/held_rows.h"
#include "pg/plan/node.h"
#include "pg/search/search.h"

/* A batch is run early once its rows hold this much, because fresh memory is slow to write. */
#define BATCH_HELD_BYTES (2 << 20)

/* Rows with nothing to search fill no batch. Past this, the batches before them are finished. */
#define MOST_HELD_BYTES (64 << 20)

/* Of the matches that have not been stored with their rows. */
#define MOST_MATCH_BYTES ((size_t) 4 << 20)

typedef struct SearchState
{
	NodeState node;
	ExprState *gate;

	/* Of one run. */
	MemoryContext found_context;
	FoundRows *found; /* NULL until the rows have been searched */
	double cutoff;    /* no match that is further than this is needed */
} SearchState;

/* One process's search of the child's rows. */
typedef struct RowSearch
{
	NodeState *node;
	FoundRows *found;
	HeldRows held;
	MemoryContext context;
	MemoryContext row_context;
	bool is_pair; /* it stands in for dtw_distance */

	/* These three are NULL if each row is passed to the function instead. */
	const Request *request;
	BestMatches *best;
	Search *search;

	int64 reported_rows; /* when rows were last let go */
	int64 flushed_tag;   /* the next one, when a batch was last run early */
	uint32 null_rows;
	bool has_given_up;
	Report report;
} RowSearch;

static NullableDatum
call_function(RowSearch *rows, NullableDatum series)
{
	rows->node->call->fcinfo->args[rows->node->recipe.series_argument] = series;
	return call_invoke(rows->node->call);
}

static void
refuse_pair(void *argument, const ArrayType *series, const Problem *problem)
{
	RowSearch *rows = argument;

	if (series != NULL)
		call_function(rows, (NullableDatum){PointerGetDatum(series), false});
	report_problem(
		ERROR, rows->node->recipe.series_argument == 0 ? "the first series" : "the second series",
		problem);
}

/* Each row's matches come in the order in which sdtw_match returns them. */
static int
compare_matches(const void *first, const void *second, void *unused)
{
	const KeyedMatch *a = first;
	const KeyedMatch *b = second;

	if (a->tag != b->tag)
		return a->tag < b->tag ? -1 : 1;
	if (a->cost != b->cost)
		return a->cost < b->cost ? -1 : 1;
	return (a->end > b->end) - (a->end < b->end);
}

static void
store_matches(void *argument, BestMatches *best)
{
	RowSearch *rows = argument;
	FoundMatch *matches = palloc(best->count * sizeof(FoundMatch));
	size_t first = 0;

	qsort_interruptible(best->list, best->count, sizeof(KeyedMatch), compare_matches, NULL);
	for (size_t at = 0; at < best->count; at++)
	{
		const KeyedMatch *match = &best->list[at];

		matches[at] = (FoundMatch){distance_of_cost(best->options.metric, match->cost),
		                           (int32) match->start + 1, (int32) match->end + 1};
		if (at + 1 == best->count || match[1].tag != match->tag)
		{
			HeldRow *row = held_rows_get(&rows->held, match->tag);

			CHECK_FOR_INTERRUPTS();
			row->has_match = true;
			found_rows_add(rows->found, row, matches + first, at + 1 - first);
			first = at + 1;
		}
	}
	rows->report.matches += (int64) best->count;
	pfree(matches);
	best_matches_clear(best);
}

/* For a request of sdtw_match, whose k becomes the most matches of each row. */
static Options
bounded_options(const NodeState *node, Options options, Wanted wanted)
{
	const Bounds *bounds = &node->recipe.bounds;

	options.per_row = Min(options.per_row, options.k);
	options.k = bounds->limit_is_bound ? wanted.limit : UNBOUNDED;
	if (options.per_row >= options.k && !bounds->keeps_ties)
		options.per_row = UNBOUNDED;
	if (wanted.max_distance < 0)
		options.k = 0;
	else
		options.max_cost =
			Min(options.max_cost, greatest_cost_within(options.metric, wanted.max_distance));
	return options;
}

/*
 * Returns NULL unless the query is an ordinary one. What dtw_distance makes of any other depends on
 * the row: it may be NULL, a warning or one of several errors.
 */
static const Request *
request_for_pair(Options options, NullableDatum query)
{
	RequestBuilder builder = request_begin(options, 0);
	Series series;
	Problem problem;

	if (query.isnull || !series_open(query.value, &series, &problem) ||
	    !request_add(&builder, &series, &problem) || series.rounding.is_lossy)
		return NULL;
	return request_end(&builder);
}

static void
make_request(RowSearch *rows)
{
	NodeState *node = rows->node;
	Arguments arguments = call_evaluate(node->call, node->reader.scan.ss.ps.ps_ExprContext);
	Options options = call_options(node->call, &arguments);

	options = bounded_options(node, options, node_evaluate_bounds(node));
	if (rows->is_pair)
		rows->request =
			request_for_pair(options, node->call->fcinfo->args[1 - node->recipe.series_argument]);
	else
	{
		rows->request = request_for_query(options, arguments.given[ARGUMENT_QUERY]);
		rows->report.took_default_k = takes_default_k(&arguments);
	}
}

/* It evaluates the call's arguments. Returns false if no row can have a match. */
static bool
begin_search(RowSearch *rows)
{
	MemoryContext caller = MemoryContextSwitchTo(rows->context);

	make_request(rows);
	rows->row_context = new_context("gpusdtw row");
	if (rows->request != NULL)
	{
		rows->best = best_matches_create(rows->request);
		rows->best->keeps_ties = rows->node->recipe.bounds.keeps_ties;
		rows->best->byte_limit = MOST_MATCH_BYTES;
		rows->best->spill = store_matches;
		rows->best->spill_argument = rows;
		rows->best->refuse_row = rows->is_pair ? refuse_pair : NULL;
		rows->best->refusal_argument = rows;
		rows->search = search_begin(rows->request, NO_KEY_TYPE, rows->best);
	}
	MemoryContextSwitchTo(caller);
	return rows->request != NULL || rows->is_pair;
}

static void
store_if_null(RowSearch *rows, const HeldRow *row)
{
	if (row->has_match || (rows->null_rows >= rows->best->options.k && !rows->best->keeps_ties))
		return;
	rows->null_rows++;
	found_rows_add(rows->found, row, &(FoundMatch){NAN}, 1);
}

/*
 * Until k matches have been found, no row is dropped for being too far. So a row without a match
 * then has a NULL distance, and may be needed to fill the limit. Afterwards no such row is needed.
 */
static void
release_rows(RowSearch *rows, int64 least_open_tag)
{
	const Cutoff *cutoff = &rows->best->cutoffs[0];
	HeldRows *held = &rows->held;
	int64 end = Min(least_open_tag, held->next_tag);

	if (rows->best->count > 0)
		store_matches(rows, rows->best);
	if (rows->is_pair && cutoff->count < cutoff->k)
		for (int64 tag = held->first_tag; tag < end; tag += (int64) held_rows_get(held, tag)->size)
			store_if_null(rows, held_rows_get(held, tag));
	held_rows_release(held, end);
	rows->reported_rows = rows->best->statistics.rows;
}

static void
finish_batches(RowSearch *rows)
{
	rows->has_given_up |= !search_end(rows->search);
	rows->search = NULL;
	release_rows(rows, PG_INT64_MAX);
}

static void
search_row(RowSearch *rows, int64 tag, NullableDatum series)
{
	Piece piece = piece_of_array((RowKey){ABSENT, tag}, series);

	search_add(rows->search, &piece);
	if (rows->held.next_tag - rows->flushed_tag > BATCH_HELD_BYTES)
	{
		search_flush(rows->search);
		rows->flushed_tag = rows->held.next_tag;
	}
	if (rows->best->statistics.rows != rows->reported_rows)
		release_rows(rows, search_least_open_tag(rows->search));
	if (rows->held.next_tag - rows->held.first_tag > MOST_HELD_BYTES)
	{
		finish_batches(rows);
		MemoryContextSwitchTo(rows->context);
		rows->search = search_begin(rows->request, NO_KEY_TYPE, rows->best);
	}
}

static void
call_for_row(RowSearch *rows, int64 tag, NullableDatum series)
{
	NullableDatum distance = call_function(rows, series);

	found_rows_add(rows->found, held_rows_get(&rows->held, tag),
	               &(FoundMatch){distance.isnull ? NAN : DatumGetFloat8(distance.value)}, 1);
	held_rows_release(&rows->held, rows->held.next_tag);
}

static void
add_row(RowSearch *rows, TupleTableSlot *row, NullableDatum series)
{
	MemoryContext caller;
	int64 tag;

	if (rows->has_given_up || (series.isnull && !rows->is_pair))
		return;
	tag = held_rows_add(&rows->held, row);
	caller = MemoryContextSwitchTo(rows->row_context);
	if (rows->request != NULL)
		search_row(rows, tag, series);
	else
		call_for_row(rows, tag, series);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(rows->row_context);
}

/* Returns false if it was to rely on the cache, and could not. */
static bool
search_child(SearchState *state, RowSearch *rows, bool relies_on_cache)
{
	NullableDatum series;
	TupleTableSlot *row = reader_next_row(&state->node.reader, &series);

	/* Like a call, it has no errors to raise until there is a row. */
	if (row == NULL || !begin_search(rows))
		return true;
	if (relies_on_cache && (rows->search == NULL || !search_rely_on_cache(rows->search)))
		return false;
	for (; row != NULL; row = reader_next_row(&state->node.reader, &series))
		add_row(rows, row, series);
	if (rows->request == NULL)
		return true;
	finish_batches(rows);
	state->cutoff = distance_of_cost(rows->best->options.metric, rows->best->cutoffs[0].value);
	rows->report.statistics = rows->best->statistics;
	rows->report.statistics.readers = 1;

	/* A row with a gap is not left out: its distance is NULL. */
	rows->report.statistics.losses.with_gaps = 0;
	return !rows->has_given_up;
}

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

static bool
run(Reader *reader, bool relies_on_cache)
{
	SearchState *state = (SearchState *) reader;
	ScanState *scan = &reader->scan.ss;
	MemoryContext caller = MemoryContextSwitchTo(state->found_context);
	MemoryContext context = new_context("gpusdtw row search");
	RowSearch rows = {
		&state->node, .held = {backend_host(context), state->node.recipe.held_columns},
		.context = context, .is_pair = state->node.call->function->kind == CALL_OF_PAIR};
	bool is_complete;

	state->found = rows.found = found_rows_create(scan->ss_ScanTupleSlot->tts_tupleDescriptor,
	                                              list_length(state->node.recipe.held_columns));
	state->cutoff = INFINITY;
	MemoryContextSwitchTo(caller);
	is_complete = !ExecQual(state->gate, scan->ps.ps_ExprContext) ||
	              search_child(state, &rows, relies_on_cache);
	MemoryContextDelete(context);
	if (is_complete)
		reader_report(reader, &rows.report);
	else
		forget_rows(state);
	return is_complete;
}

static bool
next_match(NodeState *node)
{
	SearchState *state = (SearchState *) node;

	if (state->found == NULL)
		run(&node->reader, false);
	return found_rows_next(state->found, state->cutoff, node->reader.scan.ss.ss_ScanTupleSlot);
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
	node_begin(&state->node, next_match);
	reader->division = state->node.recipe.division;
	reader->series_column = state->node.recipe.series_column;
	reader->search = run;
	reader->publish = publish;
	state->gate = ExecInitQual(state->node.recipe.gate, &scan->ss.ps);
	state->found_context = new_context("gpusdtw found rows");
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

const NodeKind search_node = {
	{SEARCH_NODE_NAME, reader_create},
	sizeof(SearchState),
	{SEARCH_NODE_NAME, begin, node_next_row, end, rescan, READER_METHODS,
     .ExplainCustomScan = explain_node},
};
