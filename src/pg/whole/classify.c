/* dtw_classify: a batch search that has labels for keys, and a vote among each query's matches. */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "pg/base/returning.h"
#include "pg/parallel/scan.h"

typedef struct Vote
{
	char *label;
	double distance;
} Vote;

/* The votes for one query. */
typedef struct Ballot
{
	FunctionCallInfo call;
	MemoryContext context;
	int64 query;
	NullableDatum query_key;
	List *votes;
} Ballot;

static int
compare_votes(const ListCell *first, const ListCell *second)
{
	const Vote *a = lfirst(first);
	const Vote *b = lfirst(second);
	int label_order = strcmp(a->label, b->label);

	CHECK_FOR_INTERRUPTS();
	return label_order != 0 ? label_order
	                        : (a->distance > b->distance) - (a->distance < b->distance);
}

/* Returns the nearest vote for the label that has the most; among equals, for the nearest label. */
static const Vote *
count_votes(List *votes, int *most)
{
	const Vote *winner = NULL;

	list_sort(votes, compare_votes);
	for (int first = 0, end = 0; first < list_length(votes); first = end)
	{
		const Vote *nearest = list_nth(votes, first);

		while (end < list_length(votes) &&
		       strcmp(((const Vote *) list_nth(votes, end))->label, nearest->label) == 0)
			end++;
		if (winner == NULL || end - first > *most ||
		    (end - first == *most && nearest->distance < winner->distance))
		{
			winner = nearest;
			*most = end - first;
		}
	}
	return winner;
}

static void
close_ballot(Ballot *ballot)
{
	if (ballot->votes != NIL)
	{
		MemoryContext caller = MemoryContextSwitchTo(ballot->context);
		int count = 0;
		const Vote *winner = count_votes(ballot->votes, &count);
		Datum values[] = {ballot->query_key.value, CStringGetTextDatum(winner->label),
		                  Int32GetDatum(count), Float8GetDatum(winner->distance)};
		bool nulls[lengthof(values)] = {ballot->query_key.isnull};

		return_row(ballot->call, values, nulls);
		MemoryContextSwitchTo(caller);
	}
	MemoryContextReset(ballot->context);
	ballot->votes = NIL;
}

static void
cast_vote(void *argument, Datum *values, bool *nulls)
{
	Ballot *ballot = argument;
	MemoryContext caller;
	Vote *vote;

	if (DatumGetInt64(values[QUERY_COLUMN]) != ballot->query)
		close_ballot(ballot);
	caller = MemoryContextSwitchTo(ballot->context);
	ballot->query = DatumGetInt64(values[QUERY_COLUMN]);
	ballot->query_key.isnull = nulls[QUERY_KEY_COLUMN];
	if (ballot->votes == NIL && !nulls[QUERY_KEY_COLUMN])
		ballot->query_key.value = PointerGetDatum(DatumGetTextPCopy(values[QUERY_KEY_COLUMN]));
	vote = palloc(sizeof(Vote));
	*vote =
		(Vote){TextDatumGetCString(values[KEY_COLUMN]), DatumGetFloat8(values[DISTANCE_COLUMN])};
	ballot->votes = lappend(ballot->votes, vote);
	MemoryContextSwitchTo(caller);
}

static void
explain_key(void *unused)
{
	if (geterrcode() == ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE ||
	    geterrcode() == ERRCODE_ARRAY_SUBSCRIPT_ERROR)
		errcontext("dtw_classify, where the key of a labelled series is its label");
}

static void
find_neighbours(FunctionCallInfo fcinfo, const Arguments *arguments, Options options,
                ResultRows *rows)
{
	ErrorContextCallback explanation = {error_context_stack, explain_key};
	Source queries = queries_argument(arguments);
	Source source =
		arrays_open(DatumGetObjectId(argument_value(arguments, ARGUMENT_SOURCE)),
	                (ColumnChoice){arguments->given[ARGUMENT_SERIES_COLUMN],
	                               arguments->given[ARGUMENT_LABEL_COLUMN], "series_column"});

	source.filter = psprintf(" WHERE %s IS DISTINCT FROM NULL", source.key);
	error_context_stack = &explanation;
	scan_for_queries(source, queries, options, arguments,
	                 get_func_namespace(fcinfo->flinfo->fn_oid), rows);
	error_context_stack = explanation.previous;
}

PG_FUNCTION_INFO_V1(dtw_classify);
Datum
dtw_classify(PG_FUNCTION_ARGS)
{
	Arguments arguments = arguments_of_call(fcinfo);
	Options options = whole_options(&arguments, DEFAULT_SINGLE_K);
	ResultRows *rows = result_rows_begin(fcinfo, &options, ORDER_BY_QUERY);
	Ballot ballot = {fcinfo};

	if (!has_argument(&arguments, ARGUMENT_LABEL_COLUMN))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
		        errmsg("label_column must not be NULL"));
	if (has_argument(&arguments, ARGUMENT_QUERIES) && has_argument(&arguments, ARGUMENT_SOURCE))
		find_neighbours(fcinfo, &arguments, options, rows);
	ballot.context = new_context("gpusdtw votes");
	result_rows_visit(rows, cast_vote, &ballot);
	close_ballot(&ballot);
	return (Datum) 0;
}
