/*
 * It searches its rows in portions, and each portion to its end before it returns a row. So no link
 * to the service is open while a cursor waits, or while the plan above runs a search of its own.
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

/* Where the statement may stop early, the first portion is one row, and they grow by this factor.
 */
#define PORTION_GROWTH 8
#define ALL_ROWS PG_INT64_MAX

typedef struct SearchState
{
	NodeState node;
	ExprState *gate;

	/* Of one run. */
	struct RowSearch *rows; /* NULL unless some are left to search, or an error to raise */
	MemoryContext found_context;
	FoundRows *found; /* in the last portion; NULL before the first */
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
	bool has_begun;
	bool has_read_all;
	int64 portion; /* the rows of the next one */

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
		if (best->refusal != NULL && match->tag > best->refusal->tag)
			break;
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
	RequestBuilder builder = request_begin(options, NULL, 0);
	Series series;
	Problem problem;

	if (query.isnull || !series_open(query.value, &series, &problem) ||
	    !request_add(&builder, &series, &problem) || series.rounding.needs_level)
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
		rows->request = request_for_query(options, &arguments);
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
		rows->best->defers_refusal = rows->portion != ALL_ROWS;
	}
	rows->has_begun = true;
	MemoryContextSwitchTo(caller);
	return rows->request != NULL || rows->is_pair;
}

static void
begin_batches(RowSearch *rows)
{
	MemoryContext caller = MemoryContextSwitchTo(rows->context);

	rows->search = search_begin(rows->request, NO_KEY_TYPE, rows->best);
	MemoryContextSwitchTo(caller);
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
 * then has a NULL distance, and may be needed to fill the limit. Afterwards no such row is needed,
 * and none passes a bound on the distance.
 */
static void
release_rows(RowSearch *rows, int64 least_open_tag)
{
	const Cutoff *cutoff = &rows->best->cutoffs[0];
	const Bounds *bounds = &rows->node->recipe.bounds;
	HeldRows *held = &rows->held;
	int64 end = Min(least_open_tag, held->next_tag);

	if (rows->best->count > 0)
		store_matches(rows, rows->best);
	if (rows->is_pair && bounds->at_most == NIL && bounds->below == NIL &&
	    cutoff->count < cutoff->k)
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
		begin_batches(rows);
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

static bool
is_refused(const RowSearch *rows)
{
	return rows->best != NULL && rows->best->refusal != NULL;
}

/* Returns false if it was to rely on the cache, and could not. */
static bool
search_portion(SearchState *state, RowSearch *rows, bool relies_on_cache)
{
	NullableDatum series;
	TupleTableSlot *row = reader_next_row(&state->node.reader, &series);
	int64 left = rows->portion;

	/* Like a call, it has no errors to raise until there is a row. */
	rows->has_read_all = row == NULL || (!rows->has_begun && !begin_search(rows));
	if (rows->has_read_all)
		return true;
	if (rows->request != NULL)
		begin_batches(rows);
	if (relies_on_cache && (rows->search == NULL || !search_rely_on_cache(rows->search)))
		return false;
	do
		add_row(rows, row, series);
	while (--left > 0 && !is_refused(rows) &&
	       (row = reader_next_row(&state->node.reader, &series)) != NULL);
	rows->has_read_all = row == NULL;

	/* A call for each row gains nothing from larger portions. */
	if (rows->request == NULL)
		return true;
	if (rows->portion != ALL_ROWS)
		rows->portion *= PORTION_GROWTH;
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

static void
end_run(SearchState *state, bool is_reported)
{
	Report report = state->rows->report;

	MemoryContextDelete(state->rows->context);
	state->rows = NULL;
	state->node.unfinished = NULL;
	if (is_reported)
		reader_report(&state->node.reader, &report);
}

static bool
run_portion(SearchState *state, bool relies_on_cache)
{
	RowSearch *rows = state->rows;
	MemoryContext caller = MemoryContextSwitchTo(state->found_context);
	bool is_complete;

	forget_rows(state);
	state->found = rows->found =
		found_rows_create(state->node.reader.scan.ss.ss_ScanTupleSlot->tts_tupleDescriptor,
	                      list_length(state->node.recipe.held_columns));
	MemoryContextSwitchTo(caller);
	is_complete = rows->has_read_all || search_portion(state, rows, relies_on_cache);
	if (!is_complete)
		forget_rows(state);
	if (!is_complete || (rows->has_read_all && !is_refused(rows)))
		end_run(state, is_complete);
	return is_complete;
}

static bool
begin_run(SearchState *state, int64 portion, bool relies_on_cache)
{
	NodeState *node = &state->node;
	PlanState *plan = &node->reader.scan.ss.ps;
	MemoryContext context = AllocSetContextCreate(plan->state->es_query_cxt, "gpusdtw row search",
	                                              ALLOCSET_DEFAULT_SIZES);

	state->rows = MemoryContextAlloc(context, sizeof(RowSearch));
	*state->rows = (RowSearch){node,
	                           .held = {backend_host(context), node->recipe.held_columns},
	                           .context = context,
	                           .is_pair = node->call->function->kind == CALL_OF_PAIR,
	                           .has_read_all = !ExecQual(state->gate, plan->ps_ExprContext),
	                           .portion = portion};
	state->cutoff = INFINITY;
	node->unfinished = &state->rows->report.statistics;
	return run_portion(state, relies_on_cache);
}

static bool
run_whole(Reader *reader, bool relies_on_cache)
{
	return begin_run((SearchState *) reader, ALL_ROWS, relies_on_cache);
}

/* Readers that share their rows must report before any of them is shut down. */
static bool
next_match(NodeState *node)
{
	SearchState *state = (SearchState *) node;

	if (state->found == NULL)
		begin_run(state, node->recipe.may_stop_early && node->reader.sharing == NULL ? 1 : ALL_ROWS,
		          false);
	while (!found_rows_next(state->found, state->cutoff, node->reader.scan.ss.ss_ScanTupleSlot))
	{
		if (state->rows == NULL)
			return false;
		if (is_refused(state->rows))
		{
			state->rows->best->defers_refusal = false;
			best_matches_refuse_row(state->rows->best, *state->rows->best->refusal);
		}
		run_portion(state, false);
	}
	return true;
}

/* A statement that has stopped early did not lack matches. */
static void
stop(SearchState *state)
{
	forget_rows(state);
	if (state->rows == NULL)
		return;
	state->rows->report.took_default_k = false;
	state->rows->report.statistics.longest_window = 0;
	end_run(state, true);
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
	reader->search = run_whole;
	reader->publish = publish;
	state->gate = ExecInitQual(state->node.recipe.gate, &scan->ss.ps);
	state->found_context = new_context("gpusdtw found rows");
}

static void
end(CustomScanState *scan)
{
	stop((SearchState *) scan);
	ExecEndNode(outerPlanState(scan));
}

static void
rescan(CustomScanState *scan)
{
	stop((SearchState *) scan);
	if (outerPlanState(scan)->chgParam == NULL)
		ExecReScan(outerPlanState(scan));
}

const NodeKind search_node = {
	{SEARCH_NODE_NAME, reader_create},
	sizeof(SearchState),
	{SEARCH_NODE_NAME, begin, node_next_row, end, rescan, READER_METHODS,
     .ExplainCustomScan = explain_node},
};
