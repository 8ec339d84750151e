#include "postgres.h"

#include <float.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"

#include "pg/base/arguments.h"

/* After k, in the order of the SQL signatures. */
typedef enum Argument
{
	ARGUMENT_K,
	ARGUMENT_NORMALIZATION,
	ARGUMENT_METRIC,
	ARGUMENT_MAX_DISTANCE,
	ARGUMENT_PER_ROW,
	ARGUMENT_PENALTY,
	ARGUMENT_RADIUS,
	ARGUMENT_WIDTH,
	ARGUMENT_COUNT
} Argument;

static const char *const argument_names[] = {
	"k", "normalization", "metric", "max_distance", "per_row", "penalty", "radius", "width", NULL};
static const Oid argument_types[] = {INT4OID, TEXTOID,   TEXTOID, FLOAT8OID,
                                     INT4OID, FLOAT8OID, INT4OID, INT4OID};

/* In the order of their enums. */
static const char *const metric_words[] = {"euclidean", "manhattan", NULL};
static const char *const normalization_words[] = {"none", "zscore", "sliding", "window", NULL};
static const char *const whole_normalization_words[] = {"none", "zscore", NULL};

static const char *const average_option_names[] = {"radius", "normalization", "penalty", NULL};

int
choose_word(const char *argument, const char *word, const char *const *words)
{
	StringInfoData choices;

	for (int at = 0; words[at] != NULL; at++)
		if (pg_strcasecmp(word, words[at]) == 0)
			return at;

	initStringInfo(&choices);
	for (int at = 0; words[at] != NULL; at++)
		appendStringInfo(&choices, "%s%s", at > 0 ? ", " : "", words[at]);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
	        errmsg("unknown %s \"%s\"", argument, word), errhint("Use one of: %s.", choices.data));
}

static int
word_argument(const NullableDatum *given, Argument argument, const char *const *words,
              int otherwise)
{
	if (given[argument].isnull)
		return otherwise;
	return choose_word(argument_names[argument], TextDatumGetCString(given[argument].value), words);
}

static double
number_argument(const NullableDatum *given, Argument argument, double otherwise)
{
	double number;

	if (given[argument].isnull)
		return otherwise;
	number = argument_types[argument] == INT4OID ? DatumGetInt32(given[argument].value)
	                                             : DatumGetFloat8(given[argument].value);
	if (!(number >= 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("%s must be zero or more", argument_names[argument]),
		        errhint("Leave it out, or pass NULL, for its default."));
	return number;
}

static void
refuse_unless(bool is_used, const NullableDatum *given, Argument argument, const char *mode)
{
	if (!is_used && !given[argument].isnull)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("%s applies only to normalization \"%s\"", argument_names[argument], mode),
		        errhint("Leave it out, or add normalization => '%s'.", mode));
}

double
distance_of_cost(Metric metric, float cost)
{
	return metric == METRIC_EUCLIDEAN ? sqrt((double) cost) : cost;
}

static float
greatest_cost_within(Metric metric, double distance)
{
	float cost = (float) Min(metric == METRIC_EUCLIDEAN ? distance * distance : distance, FLT_MAX);

	/* Rounding to the nearest leaves it at most one step too high, and never too low. */
	return distance_of_cost(metric, cost) > distance ? nextafterf(cost, 0) : fabsf(cost);
}

static void
interpret_subsequence_mode(const NullableDatum *given, Options *options)
{
	options->normalization =
		word_argument(given, ARGUMENT_NORMALIZATION, normalization_words, NORMALIZATION_ZSCORE);
	refuse_unless(options->normalization == NORMALIZATION_WINDOW, given, ARGUMENT_RADIUS, "window");
	refuse_unless(options->normalization == NORMALIZATION_SLIDING, given, ARGUMENT_WIDTH,
	              "sliding");
	if (!given[ARGUMENT_WIDTH].isnull && DatumGetInt32(given[ARGUMENT_WIDTH].value) < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("width must be one or more"),
		        errhint("Leave it out, for the query's length."));
}

static Criteria
interpret(const NullableDatum *given, uint32 default_k, bool is_whole)
{
	bool is_bounded = !given[ARGUMENT_PER_ROW].isnull || !given[ARGUMENT_MAX_DISTANCE].isnull;
	double penalty = number_argument(given, ARGUMENT_PENALTY, 0);
	Criteria criteria = {{.channels = 1, .is_whole = is_whole}};
	Options *options = &criteria.options;

	options->metric = word_argument(given, ARGUMENT_METRIC, metric_words, METRIC_EUCLIDEAN);
	if (is_whole)
		options->normalization = word_argument(given, ARGUMENT_NORMALIZATION,
		                                       whole_normalization_words, NORMALIZATION_NONE);
	else
		interpret_subsequence_mode(given, options);
	criteria.chose_normalization = !given[ARGUMENT_NORMALIZATION].isnull;
	StaticAssertStmt(BY_QUERY == UNBOUNDED, "both kinds of search have one default radius");
	options->radius = (uint32) number_argument(given, ARGUMENT_RADIUS, BY_QUERY);
	options->width = (uint32) number_argument(given, ARGUMENT_WIDTH, BY_QUERY);

	if (penalty > 1e14)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
		        errmsg("penalty is out of range"), errhint("It can be at most %g.", MAX_MAGNITUDE));
	options->penalty = (float) (options->metric == METRIC_EUCLIDEAN ? penalty * penalty : penalty);

	options->k = (uint32) number_argument(given, ARGUMENT_K, is_bounded ? UNBOUNDED : default_k);
	options->per_row = (uint32) number_argument(given, ARGUMENT_PER_ROW, UNBOUNDED);
	criteria.bound = greatest_cost_within(options->metric,
	                                      number_argument(given, ARGUMENT_MAX_DISTANCE, INFINITY));
	criteria.wants_nothing = options->k == 0 || options->per_row == 0;
	return criteria;
}

Criteria
criteria_from_call(FunctionCallInfo fcinfo, int k, int rest, uint32 default_k)
{
	NullableDatum given[ARGUMENT_COUNT] = {fcinfo->args[k]};

	memcpy(&given[ARGUMENT_NORMALIZATION], &fcinfo->args[rest],
	       (ARGUMENT_COUNT - 1) * sizeof(NullableDatum));
	return interpret(given, default_k, false);
}

Criteria
criteria_of_alignment(FunctionCallInfo fcinfo, int first)
{
	const NullableDatum *own = &fcinfo->args[first];

	return interpret(
		(NullableDatum[]){ABSENT, own[0], own[1], ABSENT, ABSENT, own[2], own[3], own[4]},
		DEFAULT_SINGLE_K, false);
}

Criteria
criteria_of_whole(const NullableDatum *whole, NullableDatum k, NullableDatum max_distance,
                  uint32 default_k)
{
	const NullableDatum given[] = {
		[ARGUMENT_K] = k,
		[ARGUMENT_NORMALIZATION] = whole[WHOLE_NORMALIZATION],
		[ARGUMENT_METRIC] = whole[WHOLE_METRIC],
		[ARGUMENT_MAX_DISTANCE] = max_distance,
		[ARGUMENT_PER_ROW] = ABSENT,
		[ARGUMENT_PENALTY] = whole[WHOLE_PENALTY],
		[ARGUMENT_RADIUS] = whole[WHOLE_RADIUS],
		[ARGUMENT_WIDTH] = ABSENT,
	};

	return interpret(given, default_k, true);
}

static Datum
datum_of_option(Argument argument, const JsonbValue *value)
{
	Oid type = argument_types[argument];
	Datum number;

	if (value->type != (type == TEXTOID ? jbvString : jbvNumeric))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("option \"%s\" must be a %s", argument_names[argument],
		               type == TEXTOID ? "string" : "number"));
	if (type == TEXTOID)
		return PointerGetDatum(
			cstring_to_text_with_len(value->val.string.val, value->val.string.len));

	number = DirectFunctionCall1(numeric_float8, NumericGetDatum(value->val.numeric));
	if (type == FLOAT8OID)
		return number;
	if (DatumGetFloat8(number) != rint(DatumGetFloat8(number)))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("option \"%s\" must be a whole number", argument_names[argument]));
	return DirectFunctionCall1(dtoi4, number);
}

static void
read_options(Jsonb *object, const char *const *names, NullableDatum *given)
{
	JsonbIterator *iterator;
	JsonbValue item;

	for (int at = 0; at < ARGUMENT_COUNT; at++)
		given[at] = ABSENT;
	if (object == NULL)
		return;
	iterator = JsonbIteratorInit(&object->root);
	if (JsonbIteratorNext(&iterator, &item, true) != WJB_BEGIN_OBJECT)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("options must be a JSON object"),
		        errhint("For example: '{\"%s\": 5}'.", names[0]));
	while (JsonbIteratorNext(&iterator, &item, true) == WJB_KEY)
	{
		int choice =
			choose_word("option", pnstrdup(item.val.string.val, item.val.string.len), names);
		Argument argument = choose_word("option", names[choice], argument_names);

		JsonbIteratorNext(&iterator, &item, true);
		if (item.type != jbvNull)
			given[argument] = (NullableDatum){datum_of_option(argument, &item), false};
	}
}

Criteria
criteria_from_json(Jsonb *object, uint32 default_k)
{
	NullableDatum given[ARGUMENT_COUNT];

	read_options(object, argument_names, given);
	return interpret(given, default_k, false);
}

Options
average_options_from_json(Jsonb *object)
{
	NullableDatum given[ARGUMENT_COUNT];

	read_options(object, average_option_names, given);
	return interpret(given, UNBOUNDED, true).options;
}

MemoryContext
aggregate_context(FunctionCallInfo fcinfo)
{
	MemoryContext context;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "aggregate function called in non-aggregate context");
	return context;
}
