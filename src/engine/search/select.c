/*
 * Picks each query's matches in order, each the best that shares no sample with an earlier one.
 *
 * Nothing is traced until it is the cheapest thing left. Then its cell in the ledger is one of:
 *
 * - untraced, or from a path that began before the trace did: trace from further back;
 * - from a path that crosses a taken match: trace afresh from the end of that match;
 * - from a free path: take it.
 *
 * A checkpoint knows nothing of taken matches, so its costs may be too low. That can only favour
 * the paths that come through it, and those are never taken; any other path keeps its cost and
 * its place among equals.
 *
 * In window search the bids of a contest take the ledger's place. A cell there is either untraced
 * or free.
 *
 * All queries advance together, in rounds, so that a GPU gets many traces at a time. A round also
 * has the traces that the next candidates will probably need. For one that is ready to be taken,
 * that is its sequel: the fresh trace from its end, which its neighbours will then ask for.
 * In a constant or periodic signal, each match appears only once the one before it is taken. But
 * they then end at even steps, so their sequels can be made ahead too.
 */
#include "engine/search/select.h"

#include "engine/search/candidates.h"
#include "engine/search/ledger.h"
#include "engine/search/match_limit.h"
#include "engine/search/policy.h"

typedef struct Selection
{
	Run *run;
	uint32_t query; /* among those planned */
	Candidates candidates;
	Ledger ledger;
	Bids *bids;           /* NULL unless they take its place */
	uint32_t *row_traces; /* NULL unless per_row is set and the minima are exact */
	bool is_loose;        /* the scores may be far below the costs */
	uint32_t match_count;
	uint32_t doubt;        /* the traces so far, if it is loose; else 0 */
	uint32_t most_matches; /* that per_row allows */
	Candidate last_match;
	uint32_t first_tied_row; /* of the first match that cost as much as the last */
	bool finished;

	/* The last so many matches each ended one stride after the one before. */
	uint32_t last_column;
	uint32_t stride;
	uint32_t even_strides;
} Selection;

/* A candidate's columns in the stream, and what the ledger now holds for them. */
typedef struct Piece
{
	uint32_t row_start;
	uint32_t row_end;
	uint32_t from;
	uint32_t to;
	uint32_t best_column;
	Cell best;
	uint32_t rival; /* whose bid that is, or 0 */
} Piece;

static uint32_t
query_length(const Selection *selection)
{
	return selection->run->job->queries[selection->run->first_query + selection->query].length;
}

static uint32_t
usual_match_columns(const Selection *selection)
{
	return query_length(selection) + query_length(selection) / 4;
}

static Piece
piece_of(const Selection *selection, Candidate candidate)
{
	Piece piece = {.row_start = selection->run->stream.row_starts[candidate.row]};
	uint32_t block_start = (piece.row_start + candidate.end) / BLOCK_COLUMNS * BLOCK_COLUMNS;

	piece.row_end = piece.row_start + selection->run->job->rows[candidate.row].length;
	piece.from = max_u32(block_start, piece.row_start);
	piece.to = min_u32(block_start + BLOCK_COLUMNS, piece.row_end);
	piece.best =
		selection->bids != NULL
			? bids_best(selection->bids, piece.from, piece.to, &piece.best_column, &piece.rival)
			: ledger_best(&selection->ledger, piece.from, piece.to, &piece.best_column);
	return piece;
}

/* The candidate as the ledger now has it. */
static Candidate
candidate_of(const Piece *piece, Candidate candidate)
{
	candidate.cost = piece->best.cost;
	candidate.end = piece->best_column - piece->row_start;
	return candidate;
}

/* Where to start a trace that should reach the start of the piece's best path. */
static uint32_t
trace_origin(const Selection *selection, const Piece *piece)
{
	const Run *run = selection->run;
	uint32_t segment = run->tilings[selection->query].segment_columns;
	uint64_t reach = usual_match_columns(selection);
	uint32_t origin;

	if (piece->best.start < START_BEFORE)
		return piece->best.start;
	if (piece->best.start != START_UNTRACED)
		reach = 2 * (uint64_t) (piece->to - (piece->best.start - START_BEFORE));
	origin = piece->from > reach ? (piece->from - reach) / segment * segment : 0;
	return max_u32(origin, piece->row_start);
}

static Trace
trace_for_path(const Selection *selection, const Piece *piece)
{
	const Run *run = selection->run;
	uint32_t origin = trace_origin(selection, piece);
	Trace trace = {.query = selection->query, .keep = piece->from, .to = piece->to};

	trace.from = ledger_free_since(&selection->ledger, origin, piece->best_column);
	trace.fresh = trace.from > origin || trace.from == piece->row_start;
	if (trace.from > origin)
	{
		/* More columns have probably crossed the same match. Doubling keeps the total linear. */
		uint32_t span = max_u32(2 * (piece->best_column + 1 - trace.from), BLOCK_COLUMNS);

		trace.keep = trace.from;
		trace.to = min_u32(trace.from + span, piece->row_end);
	}
	trace.to = ledger_free_until(&selection->ledger, piece->best_column, trace.to);

	/* The trace must reach the cell in question, and can resume only where there is a checkpoint.
	 */
	HOST_ASSERT(run->host, piece->row_start <= trace.from && trace.from <= trace.keep);
	HOST_ASSERT(run->host, trace.keep <= piece->best_column && piece->best_column < trace.to);
	HOST_ASSERT(run->host,
	            trace.fresh || trace.from % run->tilings[trace.query].segment_columns == 0);
	return trace;
}

static bool
path_is_free(const Selection *selection, const Piece *piece)
{
	uint32_t start = piece->best.start;

	return start < START_BEFORE &&
	       (selection->bids != NULL ||
	        ledger_free_since(&selection->ledger, start, piece->best_column) == start);
}

static void
add_trace(Run *run, Trace trace)
{
	trace.cell = run->trace_count > 0 ? trace_cell_count(run->traces, run->trace_count) : 0;
	run->traces = host_reserve(run->host, run->traces, &run->trace_capacity, run->trace_count + 1,
	                           sizeof(Trace));
	run->traces[run->trace_count++] = trace;
}

static void
request_trace(Selection *selection, const Piece *piece, uint32_t row)
{
	add_trace(selection->run,
	          selection->bids != NULL
	              ? bids_trace_for(selection->bids, piece->rival, piece->best_column, piece->to)
	              : trace_for_path(selection, piece));
	if (selection->row_traces != NULL)
		selection->row_traces[row]++;
	if (selection->is_loose)
		selection->doubt++;
}

/* For a match that would end just before `from`. */
static void
request_sequel(Selection *selection, uint32_t from, uint32_t to)
{
	if (from >= to || ledger_has_sequel(&selection->ledger, from))
		return;
	to = ledger_free_until(&selection->ledger, from, to);
	if (from < to)
		add_trace(selection->run, (Trace){selection->query, from, from, to, true, true});
}

/* The paths that cross a match mostly end within the length of another. */
static uint32_t
end_of_sequel(const Selection *selection, const Piece *piece, uint32_t from)
{
	uint32_t reach = max_u32(usual_match_columns(selection), BLOCK_COLUMNS / 2);

	return min_u32(round_up(from + reach, BLOCK_COLUMNS), piece->row_end);
}

/* The matches that may still be wanted after the next. */
static uint32_t
matches_ahead(const Selection *selection)
{
	uint32_t most_matches = min_u32(selection->run->job->options.k, selection->most_matches);

	return most_matches - min_u32(most_matches, selection->match_count + 1);
}

/* How many more traces of one query a round can have for nothing. */
static uint32_t
spare_traces(const Run *run)
{
	return (run->parallel_traces - 1) / run->query_count;
}

/* It expects as many even strides again. The ledger finds the last one that it was given first. */
static void
request_even_sequels(Selection *selection, const Piece *piece)
{
	uint32_t stride = selection->stride;
	uint32_t last = selection->last_column;
	uint32_t count = min_u32(min_u32(selection->even_strides, matches_ahead(selection)),
	                         spare_traces(selection->run));

	if (count == 0 || last < piece->row_start || last >= piece->row_end)
		return;
	for (count = min_u32(count, (piece->row_end - 1 - last) / stride); count > 0; count--)
	{
		uint32_t from = last + count * stride + 1;

		request_sequel(selection, from,
		               min_u32(from + 2 * stride, end_of_sequel(selection, piece, from)));
	}
}

static void
request_likely_trace(Selection *selection, const Piece *piece, uint32_t row)
{
	const Run *run = selection->run;
	uint32_t per_row = run->job->options.per_row;

	if (path_is_free(selection, piece))
	{
		if (per_row > 1 && selection->bids == NULL)
			request_sequel(selection, piece->best_column + 1,
			               end_of_sequel(selection, piece, piece->best_column + 1));
	}
	else if (piece->best.start != START_UNTRACED || selection->row_traces == NULL ||
	         selection->row_traces[row] < per_row)
		request_trace(selection, piece, row);
}

/* Prepares up to so many of the next candidates, as far as the device does so for nothing. */
static void
look_ahead(Selection *selection, uint32_t most)
{
	Run *run = selection->run;
	uint32_t room = min_u32(spare_traces(run), most);
	uint32_t limit =
		min_u32(3 * min_u32(matches_ahead(selection), room) + 2 * selection->doubt, room);
	uint32_t count = 0;
	Candidate *next;

	if (limit == 0)
		return;
	next = host_allocate(run->host, limit, sizeof(Candidate));
	while (count < limit && candidates_pop(&selection->candidates, &next[count]))
	{
		Piece piece;

		if (row_is_full(&selection->candidates, next[count].row))
			continue;
		piece = piece_of(selection, next[count]);
		if (piece.best.cost != next[count].cost)
			candidates_push(&selection->candidates, candidate_of(&piece, next[count]));
		else
			request_likely_trace(selection, &piece, next[count++].row);
	}
	while (count > 0)
		candidates_push(&selection->candidates, next[--count]);
	host_release(run->host, next);
}

static void
note_stride(Selection *selection, uint32_t column)
{
	uint32_t stride = column - min_u32(column, selection->last_column);

	selection->even_strides =
		stride > 0 && stride == selection->stride ? selection->even_strides + 1 : 0;
	selection->stride = stride;
	selection->last_column = column;
}

static void
take(Selection *selection, Candidate candidate, const Piece *piece)
{
	Run *run = selection->run;
	uint32_t start = piece->best.start;

	/* A match lies within one row, and the matches come in their final order. */
	HOST_ASSERT(run->host, piece->row_start <= start && start <= piece->best_column);
	HOST_ASSERT(run->host, selection->match_count == 0 ||
	                           !candidate_precedes(candidate, selection->last_match));
	*run_add_match(run) = (Match){run->first_query + selection->query + piece->rival, candidate.row,
	                              candidate.cost, start - piece->row_start, candidate.end};

	if (selection->match_count++ == 0 || candidate.cost != selection->last_match.cost)
		selection->first_tied_row = candidate.row;
	selection->last_match = candidate;
	if (selection->bids == NULL)
		note_stride(selection, piece->best_column);
	if (selection->match_count == run->job->options.k)
		selection->candidates.bound = candidate.cost;
	if (selection->candidates.row_matches != NULL)
		selection->candidates.row_matches[candidate.row]++;

	/* Only a later match in the same row needs to know. */
	if (row_is_full(&selection->candidates, candidate.row) || run->job->options.k == 1)
		return;
	if (selection->bids != NULL)
		bids_take(selection->bids, start, piece->best_column + 1, piece->row_end);
	else
		ledger_take(&selection->ledger, start, piece->best_column + 1);
	candidates_push(&selection->candidates, candidate);
}

/* If so, the candidates after it are too. */
static bool
is_past_last_place(const Selection *selection, Candidate candidate)
{
	const Job *job = selection->run->job;

	return job->ranked && selection->match_count >= job->options.k &&
	       candidate_precedes(selection->last_match, candidate);
}

/* With k matches taken, only one that might displace the last of them is still of interest. */
static bool
may_hold_match(const Selection *selection, Candidate candidate)
{
	const Job *job = selection->run->job;

	if (row_is_full(&selection->candidates, candidate.row))
		return false;
	if (selection->match_count < job->options.k || job->ranked)
		return true;
	return candidate.cost == selection->last_match.cost &&
	       candidate.row != selection->first_tied_row;
}

static void
end_selection(Selection *selection)
{
	selection->finished = true;
	ledger_release(&selection->ledger);
	candidates_release(&selection->candidates);
	host_release(selection->run->host, selection->row_traces);
}

/* Takes matches until there are no more, or until it has had to request a trace. */
static void
advance(Selection *selection)
{
	Run *run = selection->run;
	Candidate candidate;

	for (uint32_t turn = 1; selection->match_count < selection->most_matches &&
	                        candidates_pop(&selection->candidates, &candidate);
	     turn++)
	{
		Candidate current;
		Piece piece;

		if (turn % 4096 == 0)
			host_check(run->host);
		if (is_past_last_place(selection, candidate))
			break;
		if (!may_hold_match(selection, candidate))
			continue;

		piece = piece_of(selection, candidate);
		current = candidate_of(&piece, candidate);

		/* A candidate is a lower bound, so what the ledger learns can only move it back. */
		HOST_ASSERT(run->host, !candidate_precedes(current, candidate));
		if (current.cost != candidate.cost || current.end != candidate.end)
			candidates_push(&selection->candidates, current);
		else if (!path_is_free(selection, &piece))
		{
			request_trace(selection, &piece, candidate.row);
			request_even_sequels(selection, &piece);
			look_ahead(selection, piece.best.start == START_UNTRACED ? UINT32_MAX
			                                                         : LEAST_LOOKAHEAD + 2 * turn);
			candidates_push(&selection->candidates, candidate);
			return;
		}
		else if (selection->match_count < run->job->options.k || run->job->ranked)
			take(selection, candidate, &piece);
		else
		{
			run->found.needs_ranks = true;
			break;
		}
	}
	end_selection(selection);
}

static Selection
begin_selection(Run *run, uint32_t query, Scores scores, float bound, bool is_loose)
{
	const Job *job = run->job;
	Selection selection = {
		.run = run,
		.query = query,
		.is_loose = is_loose,
		.most_matches = most_matches_in_rows(job),
		.candidates = candidates_create(run, scores, bound),
		.ledger = {.host = run->host, .scores = scores},
	};

	if (job->options.per_row != UNBOUNDED && !is_loose)
		selection.row_traces = create_row_counts(run);
	return selection;
}

/* Returns false, and stops, once the traces have covered more than so many columns. */
static bool
run_selections(Run *run, Selection *selections, TraceMethod trace_cells, double most_columns)
{
	for (double columns = 0; columns <= most_columns;)
	{
		const Cell *cells;

		run->trace_count = 0;
		for (uint32_t query = 0; query < run->query_count; query++)
			if (!selections[query].finished)
				advance(&selections[query]);
		if (run->trace_count == 0 || run->found.needs_ranks)
			return true;

		run_check(run, trace_cells(run->device, run->traces, run->trace_count, &cells));
		for (const Trace *trace = run->traces; trace < run->traces + run->trace_count; trace++)
		{
			Ledger *ledger = &selections[trace->query].ledger;

			if (trace->is_sequel)
				ledger_hold_sequel(ledger, trace->keep, trace->to, cells + trace->cell);
			else
				ledger_record(ledger, trace->keep, trace->to, cells + trace->cell);
			columns += trace->to - trace->from;
		}
	}
	return false;
}

void
select_matches(Run *run, Scores scores, const Limits *limits, TraceMethod trace_cells)
{
	Selection *selections = host_allocate(run->host, run->query_count, sizeof(Selection));

	check_match_limit(run, scores, trace_cells);
	for (uint32_t query = 0; query < run->query_count; query++, scores.minima += scores.count)
		selections[query] = begin_selection(run, query, scores, limits[query].highest, false);
	run_selections(run, selections, trace_cells, INFINITY);
	host_release(run->host, selections);
}

void
select_windows(Run *run, Bids *bids)
{
	Selection selection = begin_selection(run, 0, bids->scores, bids->limits->highest, false);

	selection.bids = bids;
	while (!selection.finished)
	{
		run->trace_count = 0;
		advance(&selection);
		bids_trace(bids, run->traces, run->trace_count);
	}
}

bool
select_sparse_matches(Run *run, const Scores *scores, float limit, TraceMethod trace_cells)
{
	Selection selection = begin_selection(run, 0, *scores, limit, true);
	uint32_t earlier_matches = run->found.match_count;

	if (run_selections(run, &selection, trace_cells, run->stream.length + SPARE_TRACE_COLUMNS))
		return true;
	end_selection(&selection);
	run->found.match_count = earlier_matches;
	return false;
}
