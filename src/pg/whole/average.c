/* The aggregate dtw_average. */
#include "postgres.h"

#include "cpu/search/barycenter.h"
#include "pg/base/options.h"
#include "pg/whole/collection.h"

/* The average starts from the most central of this many members. */
#define MAX_CANDIDATES 16

enum
{
	STATE_ARGUMENT,
	SERIES_ARGUMENT,
	OPTIONS_ARGUMENT
};

PG_FUNCTION_INFO_V1(dtw_average_transition);
Datum
dtw_average_transition(PG_FUNCTION_ARGS)
{
	Collection *state =
		PG_ARGISNULL(STATE_ARGUMENT) ? NULL : (Collection *) PG_GETARG_POINTER(STATE_ARGUMENT);
	Arguments arguments = arguments_of_json(fcinfo, OPTIONS_ARGUMENT, OF_DTW_AVERAGE);
	Options options = whole_options(&arguments, UNBOUNDED);
	Piece piece = piece_of_array((RowKey){ABSENT}, fcinfo->args[SERIES_ARGUMENT]);

	if (state == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(aggregate_context(fcinfo));

		check_series_type(get_fn_expr_argtype(fcinfo->flinfo, SERIES_ARGUMENT),
		                  "Cast it to real[].");
		state = palloc(sizeof(Collection));
		*state = collection_create(options);
		MemoryContextSwitchTo(caller);
	}
	if (options.radius != state->options.radius ||
	    options.normalization != state->options.normalization ||
	    options.penalty != state->options.penalty)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("the options of dtw_average must be the same for all rows of a group"));
	if (!piece_is_null(&piece))
		collection_add(state, NULL, &piece, "a series");
	PG_RETURN_POINTER(state);
}

/* The members are in order of length, so the candidates are spread over the lengths. */
static Series
first_average(Collection *collection)
{
	Series candidates[MAX_CANDIDATES];
	uint32 count = Min(collection->count, MAX_CANDIDATES);

	for (size_t at = 0; at < count; at++)
		candidates[at] = collection->series[at * collection->count / count];
	return copy_prepared(choose_centre(collection, candidates, count, unreached_costs(collection)));
}

PG_FUNCTION_INFO_V1(dtw_average_final);
Datum
dtw_average_final(PG_FUNCTION_ARGS)
{
	Collection collection = *(Collection *) PG_GETARG_POINTER(STATE_ARGUMENT);
	Averager averager = {best_kernels(), &current_host, collection.options};
	Side *members = allocate_array(collection.count, sizeof(Side));
	Series average;

	if (collection.count == 0)
		PG_RETURN_NULL();
	collection_finish(&collection, "the set of series");
	average = first_average(&collection);
	for (size_t at = 0; at < collection.count; at++)
		members[at] = prepared_side(&collection.series[at]);
	refine_average(&averager, members, collection.count, average.values, average.length);
	statistics_publish(&collection.statistics);
	PG_RETURN_ARRAYTYPE_P(average.array);
}
