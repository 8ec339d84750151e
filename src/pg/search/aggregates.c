/*
 * The aggregates: sdtw_agg for users, and gpusdtw_shard, which a search runs over each shard. They
 * differ only in how they are told what to search for, and in what they return.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/jsonb.h"

#include "pg/base/series.h"
#include "pg/search/search.h"

/* The least that a match takes as jsonb, beside its key: 9 entries, 4 names and 3 numbers. */
#define MIN_JSON_MATCH_BYTES 91

/* No jsonb value holds this many matches. */
#define TOO_MANY_FOR_JSON (JENTRY_OFFLENMASK / MIN_JSON_MATCH_BYTES + 1)

enum
{
	STATE_ARGUMENT,
	KEY_ARGUMENT,
	SERIES_ARGUMENT,
	QUERY_ARGUMENT,
	OPTIONS_ARGUMENT,
	REQUEST_ARGUMENT = QUERY_ARGUMENT /* of gpusdtw_shard */
};

typedef struct AggregateState
{
	BestMatches *best; /* NULL if there is nothing to search for */

	/* The rest is set only in a process that reads rows. */
	MemoryContext context;
	const Request *request;
	KeyType key_type;
	Search *search;

	/* The first row's query and options, if later rows might have others. */
	bool may_vary;
	struct varlena *first[2]; /* each may be NULL */
} AggregateState;

static AggregateState *
state_argument(FunctionCallInfo fcinfo, int argument)
{
	return PG_ARGISNULL(argument) ? NULL : (AggregateState *) PG_GETARG_POINTER(argument);
}

/* True if the argument has one value, which outlives the aggregate's state. */
static bool
is_constant(FunctionCallInfo fcinfo, int argument)
{
	const Aggref *call = AggGetAggref(fcinfo);
	const Expr *value;

	if (call == NULL || call->aggorder != NIL || call->aggdistinct != NIL)
		return false;
	value = list_nth_node(TargetEntry, call->args, argument - 1)->expr;
	return IsA(value, Const) ||
	       (IsA(value, Param) && ((const Param *) value)->paramkind == PARAM_EXTERN);
}

/* Call it in the aggregate's context. */
static AggregateState *
create_state(FunctionCallInfo fcinfo, const Request *request)
{
	AggregateState *state = palloc0(sizeof(AggregateState));

	check_series_type(get_fn_expr_argtype(fcinfo->flinfo, SERIES_ARGUMENT),
	                  "The arguments are the key, the series and the query, in that order.");
	state->context = CurrentMemoryContext;
	state->request = request;
	state->key_type = key_type_of(get_fn_expr_argtype(fcinfo->flinfo, KEY_ARGUMENT));
	state->best = request != NULL ? best_matches_create(request) : NULL;
	return state;
}

static void
add_row(AggregateState *state, FunctionCallInfo fcinfo)
{
	Piece piece =
		piece_of_array((RowKey){fcinfo->args[KEY_ARGUMENT]}, fcinfo->args[SERIES_ARGUMENT]);

	if (state->best == NULL || state->best->overflowed || piece_is_null(&piece))
		return;
	if (state->search == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(state->context);

		state->search = search_begin(state->request, state->key_type, state->best);
		MemoryContextSwitchTo(caller);
	}
	search_add(state->search, &piece);
}

/* A window function may add more rows afterwards. */
static BestMatches *
completed_matches(AggregateState *state)
{
	if (state == NULL)
		return NULL;
	if (state->search != NULL)
		search_end(state->search);
	state->search = NULL;
	return state->best;
}

static void
report_too_many(void)
{
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
	        errmsg("the matches of sdtw_agg exceed the 256 MB that a jsonb value can hold"),
	        errhint("Call sdtw_search on a view, which can return any number of matches. "
	                "Or give k, or a lower max_distance."));
}

static void
refuse_spill(void *unused, BestMatches *best)
{
	report_too_many();
}

/* Under a lower k, a match with a long key may yet give way to one with a short key. */
static bool
keeps_every_match(const BestMatches *best)
{
	return best->options.k >= TOO_MANY_FOR_JSON;
}

/* Raises an error if it is already certain that the result cannot fit. */
static void
json_check_room(const BestMatches *best)
{
	/* best->bytes has a KeyedMatch for each, and a terminator after each key. */
	size_t least = best->bytes + best->count * (MIN_JSON_MATCH_BYTES - sizeof(KeyedMatch) - 1);

	if (keeps_every_match(best) && (least > JENTRY_OFFLENMASK || best->count >= TOO_MANY_FOR_JSON))
		report_too_many();
}

static JsonbValue
json_string(const char *string)
{
	return (JsonbValue){jbvString, {.string = {(int) strlen(string), unconstify(char *, string)}}};
}

static JsonbValue
json_number(double number)
{
	return (JsonbValue){jbvNumeric, {.numeric = DatumGetNumeric(decimal_of_float(number))}};
}

/* jsonb needs an object's members in order of their names' lengths. */
static Jsonb *
json_of_match(const KeyedMatch *match, Metric metric)
{
	JsonbPair members[] = {
		{json_string("key"), match->key != NULL ? json_string(match->key) : (JsonbValue){jbvNull}},
		{json_string("end_pos"), json_number(match->end + 1)},
		{json_string("distance"), json_number(distance_of_cost(metric, match->cost))},
		{json_string("start_pos"), json_number(match->start + 1)}};

	return JsonbValueToJsonb(&(JsonbValue){jbvObject, {.object = {lengthof(members), members}}});
}

/* As in jsonb.h, an element is aligned, and its length includes the padding before it. */
static void
append_element(StringInfo array, size_t index, size_t count, const Jsonb *element)
{
	size_t first = offsetof(Jsonb, root.children) + count * sizeof(JEntry);
	size_t start = array->len;

	while (array->len != (int) INTALIGN(array->len))
		appendStringInfoChar(array, '\0');
	appendBinaryStringInfo(array, VARDATA(element), (int) (VARSIZE(element) - VARHDRSZ));
	if (array->len - VARHDRSZ > JENTRY_OFFLENMASK)
		report_too_many();
	((Jsonb *) array->data)->root.children[index] =
		JENTRY_ISCONTAINER | (index % JB_OFFSET_STRIDE == 0 ? JENTRY_HAS_OFF | (array->len - first)
	                                                        : array->len - start);
}

/* `best` may be NULL. JsonbValueToJsonb would need a tree of eight times the result's size. */
static Jsonb *
json_of_matches(BestMatches *best)
{
	StringInfoData array;
	size_t count = 0;

	if (best != NULL)
	{
		json_check_room(best);
		best_matches_sort(best);
		count = best->count;
	}
	initStringInfo(&array);
	appendStringInfoSpaces(&array, (int) (offsetof(Jsonb, root.children) + count * sizeof(JEntry)));
	((Jsonb *) array.data)->root.header = JB_FARRAY | count;

	for (size_t at = 0; at < count; at++)
	{
		MemoryContext caller = enter_scratch("gpusdtw match");

		CHECK_FOR_INTERRUPTS();
		append_element(&array, at, count, json_of_match(&best->list[at], best->options.metric));
		leave_scratch(caller);
	}
	SET_VARSIZE(array.data, array.len);
	return (Jsonb *) array.data;
}

static AggregateState *
begin_sdtw_agg(FunctionCallInfo fcinfo)
{
	Arguments arguments = arguments_of_json(fcinfo, OPTIONS_ARGUMENT, OF_SDTW_AGG);
	Options options = subsequence_options(&arguments, DEFAULT_K);
	MemoryContext caller = MemoryContextSwitchTo(aggregate_context(fcinfo));
	const Request *request;
	AggregateState *state;

	/* To find more matches than this would only delay the error. */
	options.k = Min(options.k, TOO_MANY_FOR_JSON);
	arguments.given[ARGUMENT_QUERY] = fcinfo->args[QUERY_ARGUMENT];
	request = request_for_query(options, &arguments);
	state = create_state(fcinfo, request);

	/* Matches whose keys alone cannot fit are an error, however many one batch brings. */
	if (request != NULL && keeps_every_match(state->best))
	{
		state->best->byte_limit = JENTRY_OFFLENMASK;
		state->best->spill = refuse_spill;
	}

	for (int argument = QUERY_ARGUMENT; argument < PG_NARGS(); argument++)
		state->may_vary |= !is_constant(fcinfo, argument);
	for (int argument = QUERY_ARGUMENT; state->may_vary && argument < PG_NARGS(); argument++)
		if (!PG_ARGISNULL(argument))
			state->first[argument - QUERY_ARGUMENT] =
				PG_DETOAST_DATUM_COPY(PG_GETARG_DATUM(argument));
	if (state->may_vary && request != NULL)
		state->best->request_hash =
			hash_bytes((const unsigned char *) request, (int) VARSIZE(request));
	MemoryContextSwitchTo(caller);
	return state;
}

static void
report_varying_query(void)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("the query and the options of sdtw_agg must be the same for all rows of a group"),
		errhint("Add the query's key to GROUP BY, or use sdtw_search_batch."));
}

PG_FUNCTION_INFO_V1(sdtw_agg_transition);
Datum
sdtw_agg_transition(PG_FUNCTION_ARGS)
{
	AggregateState *state = state_argument(fcinfo, STATE_ARGUMENT);

	if (state == NULL)
		state = begin_sdtw_agg(fcinfo);
	for (int argument = QUERY_ARGUMENT; state->may_vary && argument < PG_NARGS(); argument++)
	{
		Datum first = PointerGetDatum(state->first[argument - QUERY_ARGUMENT]);

		if ((first == 0) != PG_ARGISNULL(argument) ||
		    (first != 0 && !datum_image_eq(first, PG_GETARG_DATUM(argument), false, -1)))
			report_varying_query();
	}
	add_row(state, fcinfo);
	if (state->best != NULL)
		json_check_room(state->best);
	PG_RETURN_POINTER(state);
}

static AggregateState *
begin_shard(FunctionCallInfo fcinfo)
{
	MemoryContext caller = MemoryContextSwitchTo(aggregate_context(fcinfo));
	const Request *request = NULL;
	AggregateState *state;

	if (!PG_ARGISNULL(REQUEST_ARGUMENT))
	{
		request = (const Request *) (is_constant(fcinfo, REQUEST_ARGUMENT)
		                                 ? PG_GETARG_BYTEA_P(REQUEST_ARGUMENT)
		                                 : PG_GETARG_BYTEA_P_COPY(REQUEST_ARGUMENT));
		request_check(request);
	}
	state = create_state(fcinfo, request);
	if (request != NULL)
		state->best->byte_limit = MAX_SHARD_BYTES;
	MemoryContextSwitchTo(caller);
	return state;
}

PG_FUNCTION_INFO_V1(gpusdtw_shard_transition);
Datum
gpusdtw_shard_transition(PG_FUNCTION_ARGS)
{
	AggregateState *state = state_argument(fcinfo, STATE_ARGUMENT);

	if (state == NULL)
		state = begin_shard(fcinfo);
	add_row(state, fcinfo);
	PG_RETURN_POINTER(state);
}

/* The released scripts declare it. The worker of an older session is told here to reconnect. */
PG_FUNCTION_INFO_V1(gpusdtw_scan_transition);
Datum
gpusdtw_scan_transition(PG_FUNCTION_ARGS)
{
	return gpusdtw_shard_transition(fcinfo);
}

PG_FUNCTION_INFO_V1(gpusdtw_serialize);
Datum
gpusdtw_serialize(PG_FUNCTION_ARGS)
{
	BestMatches *best = completed_matches(state_argument(fcinfo, STATE_ARGUMENT));

	if (best == NULL)
		PG_RETURN_NULL();
	PG_RETURN_BYTEA_P(best_matches_serialize(best));
}

PG_FUNCTION_INFO_V1(gpusdtw_deserialize);
Datum
gpusdtw_deserialize(PG_FUNCTION_ARGS)
{
	AggregateState *state = palloc0(sizeof(AggregateState));

	state->best = best_matches_deserialize(PG_GETARG_BYTEA_PP(0));
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(gpusdtw_combine);
Datum
gpusdtw_combine(PG_FUNCTION_ARGS)
{
	AggregateState *state = state_argument(fcinfo, STATE_ARGUMENT);
	const BestMatches *other = completed_matches(state_argument(fcinfo, 1));
	MemoryContext caller = MemoryContextSwitchTo(aggregate_context(fcinfo));

	if (state == NULL)
		state = palloc0(sizeof(AggregateState));
	if (other != NULL && state->best == NULL)
		state->best = best_matches_create_like(other);
	MemoryContextSwitchTo(caller);
	if (other == NULL)
		PG_RETURN_POINTER(state);
	if (other->request_hash != state->best->request_hash ||
	    other->query_count != state->best->query_count)
		report_varying_query();
	best_matches_merge(state->best, other);
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(sdtw_agg_final);
Datum
sdtw_agg_final(PG_FUNCTION_ARGS)
{
	BestMatches *best = completed_matches(state_argument(fcinfo, STATE_ARGUMENT));

	statistics_publish(best != NULL ? &best->statistics : &(Statistics){0});
	PG_RETURN_JSONB_P(json_of_matches(best));
}
