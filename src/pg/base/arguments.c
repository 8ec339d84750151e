#include "postgres.h"

#include <math.h>

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "pg/base/arguments.h"
#include "pg/base/version.h"

static const struct
{
	const char *name;
	Oid type;
} table[] = {
	[ARGUMENT_QUERY] = {"query", FLOAT8ARRAYOID},
	[ARGUMENT_QUERIES] = {"queries", REGCLASSOID},
	[ARGUMENT_SERIES] = {"series", FLOAT8ARRAYOID},
	[ARGUMENT_SOURCE] = {"source", REGCLASSOID},
	[ARGUMENT_A] = {"a", FLOAT8ARRAYOID},
	[ARGUMENT_B] = {"b", FLOAT8ARRAYOID},

	[ARGUMENT_SERIES_COLUMN] = {"series_column", NAMEOID},
	[ARGUMENT_KEY_COLUMN] = {"key_column", NAMEOID},
	[ARGUMENT_QUERY_COLUMN] = {"query_column", NAMEOID},
	[ARGUMENT_QUERY_KEY_COLUMN] = {"query_key_column", NAMEOID},
	[ARGUMENT_LABEL_COLUMN] = {"label_column", NAMEOID},
	[ARGUMENT_VALUE_COLUMN] = {"value_column", NAMEOID},
	[ARGUMENT_TIME_COLUMN] = {"time_column", NAMEOID},
	[ARGUMENT_MAX_GAP] = {"max_gap", TEXTOID},
	[ARGUMENT_STEP] = {"step", TEXTOID},
	[ARGUMENT_ORIGIN] = {"origin", TEXTOID},
	[ARGUMENT_KEYS] = {"keys", TEXTARRAYOID},
	[ARGUMENT_SINCE] = {"since", TEXTOID},
	[ARGUMENT_UNTIL] = {"until", TEXTOID},

	[ARGUMENT_K] = {"k", INT4OID},
	[ARGUMENT_NORMALIZATION] = {"normalization", TEXTOID},
	[ARGUMENT_METRIC] = {"metric", TEXTOID},
	[ARGUMENT_MAX_DISTANCE] = {"max_distance", FLOAT8OID},
	[ARGUMENT_PER_ROW] = {"per_row", INT4OID},
	[ARGUMENT_PENALTY] = {"penalty", FLOAT8OID},
	[ARGUMENT_RADIUS] = {"radius", INT4OID},
	[ARGUMENT_WIDTH] = {"width", INT4OID},
	[ARGUMENT_WARPING] = {"warping", TEXTOID},

	[ARGUMENT_LENGTH] = {"length", INT4OID},
	[ARGUMENT_OTHER] = {"other", FLOAT8ARRAYOID},
	[ARGUMENT_REFERENCE] = {"reference", REGCLASSOID},
	[ARGUMENT_EXCLUSION] = {"exclusion", INT4OID},
	[ARGUMENT_MIN_DEVIATION] = {"min_deviation", FLOAT8OID},

	[ARGUMENT_SEED] = {"seed", INT8OID},
	[ARGUMENT_MAX_ITERATIONS] = {"max_iterations", INT4OID},
	[ARGUMENT_INITIAL] = {"initial", REGCLASSOID},

	[ARGUMENT_PROGRESS] = {"progress", REGCLASSOID},
	[ARGUMENT_FLUSH] = {"flush", BOOLOID},

	[ARGUMENT_START_POS] = {"start_pos", INT4OID},
	[ARGUMENT_END_POS] = {"end_pos", INT4OID},
	[ARGUMENT_TITLE] = {"title", TEXTOID},
};

StaticAssertDecl(lengthof(table) == ARGUMENT_COUNT, "every argument has a row");

const char *
argument_name(Argument argument)
{
	return table[argument].name;
}

static Arguments
no_arguments(void)
{
	Arguments arguments;

	for (int at = 0; at < ARGUMENT_COUNT; at++)
		arguments.given[at] = ABSENT;
	return arguments;
}

/* To ignore an argument that a later version added would give a wrong answer in silence. */
static Argument
argument_named(const char *name)
{
	for (int at = 0; at < ARGUMENT_COUNT; at++)
		if (strcmp(name, table[at].name) == 0)
			return at;
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
	        errmsg("gpusdtw %s does not know the argument \"%s\"", GPUSDTW_VERSION, name),
	        errdetail("The loaded library is older than the extension in this database."),
	        errhint("Install the newer version, and connect again."));
}

static Argument *
look_up_positions(const FmgrInfo *function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function->fn_oid));
	Argument *positions =
		MemoryContextAlloc(function->fn_mcxt, function->fn_nargs * sizeof(Argument));
	Oid *types;
	char **names;
	char *modes;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function->fn_oid);

	/* The result's columns come after the arguments. */
	get_func_arg_info(tuple, &types, &names, &modes);
	ReleaseSysCache(tuple);
	for (int at = 0; at < function->fn_nargs; at++)
		positions[at] =
			names != NULL && names[at][0] != '\0' ? argument_named(names[at]) : UNNAMED_ARGUMENT;
	return positions;
}

const Argument *
argument_positions(FmgrInfo *function)
{
	if (function->fn_extra == NULL)
		function->fn_extra = look_up_positions(function);
	return function->fn_extra;
}

Arguments
arguments_of_call(FunctionCallInfo fcinfo)
{
	Arguments arguments = no_arguments();
	const Argument *positions = argument_positions(fcinfo->flinfo);

	Assert(PG_NARGS() == fcinfo->flinfo->fn_nargs);
	for (int at = 0; at < PG_NARGS(); at++)
		if (positions[at] != UNNAMED_ARGUMENT)
			arguments.given[positions[at]] = fcinfo->args[at];
	return arguments;
}

static Datum
datum_of_json(Argument argument, const JsonbValue *value)
{
	Oid type = table[argument].type;
	Datum number;

	Assert(type == TEXTOID || type == FLOAT8OID || type == INT4OID);
	if (value->type != (type == TEXTOID ? jbvString : jbvNumeric))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("option \"%s\" must be a %s", argument_name(argument),
		               type == TEXTOID ? "string" : "number"));
	if (type == TEXTOID)
		return PointerGetDatum(
			cstring_to_text_with_len(value->val.string.val, value->val.string.len));

	number = DirectFunctionCall1(numeric_float8, NumericGetDatum(value->val.numeric));
	if (type == FLOAT8OID)
		return number;
	if (DatumGetFloat8(number) != rint(DatumGetFloat8(number)))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("option \"%s\" must be a whole number", argument_name(argument)));
	return DirectFunctionCall1(dtoi4, number);
}

Arguments
arguments_of_json(Jsonb *object, const Argument *allowed, int allowed_count)
{
	Arguments arguments = no_arguments();
	const char *names[ARGUMENT_COUNT + 1] = {NULL};
	JsonbIterator *iterator;
	JsonbValue item;

	if (object == NULL)
		return arguments;
	for (int at = 0; at < allowed_count; at++)
		names[at] = argument_name(allowed[at]);
	iterator = JsonbIteratorInit(&object->root);
	if (JsonbIteratorNext(&iterator, &item, true) != WJB_BEGIN_OBJECT)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("options must be a JSON object"),
		        errhint("For example: '{\"%s\": 5}'.", names[0]));
	while (JsonbIteratorNext(&iterator, &item, true) == WJB_KEY)
	{
		Argument argument = allowed[choose_word(
			"option", pnstrdup(item.val.string.val, item.val.string.len), names)];

		JsonbIteratorNext(&iterator, &item, true);
		if (item.type != jbvNull)
			arguments.given[argument] = (NullableDatum){datum_of_json(argument, &item), false};
	}
	return arguments;
}

double
number_argument(const Arguments *arguments, Argument argument, double otherwise)
{
	Datum value = arguments->given[argument].value;
	double number;

	Assert(table[argument].type == INT4OID || table[argument].type == FLOAT8OID);
	if (!has_argument(arguments, argument))
		return otherwise;
	number = table[argument].type == INT4OID ? DatumGetInt32(value) : DatumGetFloat8(value);
	if (!(number >= 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("%s must be zero or more", argument_name(argument)),
		        errhint("Leave it out, or pass NULL, for its default."));
	return number;
}

int
word_argument(const Arguments *arguments, Argument argument, const char *const *words,
              int otherwise)
{
	Assert(table[argument].type == TEXTOID);
	if (!has_argument(arguments, argument))
		return otherwise;
	return choose_word(argument_name(argument),
	                   TextDatumGetCString(argument_value(arguments, argument)), words);
}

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

typedef struct TypedArgument
{
	const char *name;
	const char *type;
} TypedArgument;

static void
name_typed_argument(void *argument)
{
	const TypedArgument *typed = argument;

	errcontext("%s, which is read as %s", typed->name, typed->type);
}

Datum
parse_modified_argument(Argument argument, Oid type, int32 modifier, const char *text)
{
	TypedArgument typed = {argument_name(argument), format_type_be(type)};
	ErrorContextCallback context = {error_context_stack, name_typed_argument, &typed};
	Oid input;
	Oid input_parameter;
	Datum value;

	getTypeInputInfo(type, &input, &input_parameter);
	error_context_stack = &context;
	value = OidInputFunctionCall(input, unconstify(char *, text), input_parameter, modifier);
	error_context_stack = context.previous;
	return value;
}

Datum
parse_argument(Argument argument, Oid type, const char *text)
{
	return parse_modified_argument(argument, type, -1, text);
}

MemoryContext
aggregate_context(FunctionCallInfo fcinfo)
{
	MemoryContext context;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "aggregate function called in non-aggregate context");
	return context;
}
