#include "postgres.h"

#include <math.h>

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "pg/base/arguments.h"
#include "pg/base/problem.h"
#include "pg/base/version.h"

static const struct
{
	const char *name;
	Oid type;
	int aggregates;
} table[] = {
#define ARGUMENT(constant, name, type, aggregates) {name, type, aggregates},
#include "pg/base/argument_table.h"
#undef ARGUMENT
};

typedef struct Declaration
{
	const char *old_symbol; /* the C function's name, if the catalog is of an earlier release */
	Argument positions[FUNC_MAX_ARGS];
} Declaration;

const char *
argument_name(Argument argument)
{
	return table[argument].name;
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

static bool
is_catalog_older(void)
{
	Relation extensions = table_open(ExtensionRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(extensions, InvalidOid, false, NULL, 0, NULL);
	HeapTuple tuple;
	bool is_older = false;
	bool is_null;

	while ((tuple = systable_getnext(scan)) != NULL)
		if (namestrcmp(&((Form_pg_extension) GETSTRUCT(tuple))->extname, "gpusdtw") == 0)
		{
			Datum version = heap_getattr(tuple, Anum_pg_extension_extversion,
			                             RelationGetDescr(extensions), &is_null);

			is_older = strverscmp(TextDatumGetCString(version), "0.3.0") < 0;
		}
	systable_endscan(scan);
	table_close(extensions, AccessShareLock);
	return is_older;
}

static const Declaration *
declaration_of(FmgrInfo *function)
{
	Declaration *declaration;
	HeapTuple tuple;
	Oid *types;
	char **names;
	char *modes;
	bool is_null;

	if (function->fn_extra != NULL)
		return function->fn_extra;
	declaration = MemoryContextAllocZero(function->fn_mcxt, sizeof(Declaration));
	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function->fn_oid));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function->fn_oid);
	if (is_catalog_older())
		declaration->old_symbol = MemoryContextStrdup(
			function->fn_mcxt,
			TextDatumGetCString(SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &is_null)));

	/* The result's columns come after the arguments. */
	get_func_arg_info(tuple, &types, &names, &modes);
	ReleaseSysCache(tuple);
	for (int at = 0; at < function->fn_nargs; at++)
		declaration->positions[at] =
			names != NULL && names[at][0] != '\0' ? argument_named(names[at]) : UNNAMED_ARGUMENT;
	return function->fn_extra = declaration;
}

const Argument *
argument_positions(FmgrInfo *function)
{
	return declaration_of(function)->positions;
}

static NullableDatum
text_if(bool applies, const char *text)
{
	return applies ? (NullableDatum){CStringGetTextDatum(text), false} : ABSENT;
}

static bool
is_by_row(const Arguments *arguments)
{
	return has_argument(arguments, ARGUMENT_TIME_COLUMN) && !has_argument(arguments, ARGUMENT_STEP);
}

static NullableDatum
quarter_of_length(const Arguments *arguments)
{
	int64 length = DatumGetInt32(argument_or(arguments, ARGUMENT_LENGTH, 0));

	return (NullableDatum){Int32GetDatum((int32) ((length + 3) / 4))};
}

static NullableDatum
ten_unless_bounded(const Arguments *arguments)
{
	return (NullableDatum){Int32GetDatum(10), has_argument(arguments, ARGUMENT_MAX_DISTANCE) ||
	                                              has_argument(arguments, ARGUMENT_PER_ROW)};
}

static void
add_old_defaults(Arguments *arguments, const char *symbol)
{
#define OLD_DEFAULT(function, name, sql, datum)                                                    \
	if (strcmp(symbol, function) == 0 && !has_argument(arguments, argument_named(name)))           \
		arguments->given[argument_named(name)] = datum;
#include "pg/base/old_defaults.h"
#undef OLD_DEFAULT
}

Arguments
arguments_of_call(FunctionCallInfo fcinfo)
{
	const Declaration *declaration = declaration_of(fcinfo->flinfo);
	Arguments arguments;

	Assert(PG_NARGS() == fcinfo->flinfo->fn_nargs);
	for (int at = 0; at < ARGUMENT_COUNT; at++)
		arguments.given[at] = ABSENT;
	for (int at = 0; at < PG_NARGS(); at++)
		if (declaration->positions[at] != UNNAMED_ARGUMENT)
			arguments.given[declaration->positions[at]] = fcinfo->args[at];
	if (fcinfo->context != NULL && IsA(fcinfo->context, Const))
		arguments.given[ARGUMENT_WANTED_KEYS] =
			(NullableDatum){((const Const *) fcinfo->context)->constvalue, false};
	if (declaration->old_symbol != NULL)
		add_old_defaults(&arguments, declaration->old_symbol);
	return arguments;
}

static Datum
array_of_json(Argument argument, const JsonbValue *value)
{
	JsonbContainer *list = value->val.binary.data;
	bool is_valid = value->type == jbvBinary && JsonContainerIsArray(list);
	int count = is_valid ? (int) JsonContainerSize(list) : 0;
	Datum *numbers = palloc(count * sizeof(Datum));

	for (int at = 0; is_valid && at < count; at++)
	{
		const JsonbValue *item = getIthJsonbValueFromContainer(list, at);

		CHECK_FOR_INTERRUPTS();
		is_valid = item->type == jbvNumeric;
		if (is_valid)
			numbers[at] = DirectFunctionCall1(numeric_float8, NumericGetDatum(item->val.numeric));
	}
	if (!is_valid)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("option \"%s\" must be an array of numbers", argument_name(argument)));
	return PointerGetDatum(construct_array(numbers, count, FLOAT8OID, sizeof(float8),
	                                       FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}

static Datum
datum_of_json(Argument argument, const JsonbValue *value)
{
	Oid type = table[argument].type;
	Datum number;

	if (type == FLOAT8ARRAYOID)
		return array_of_json(argument, value);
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
arguments_of_json(FunctionCallInfo fcinfo, int position, int aggregate)
{
	Arguments arguments = arguments_of_call(fcinfo);
	const char *names[ARGUMENT_COUNT + 1] = {NULL};
	JsonbIterator *iterator;
	JsonbValue item;

	if (position >= PG_NARGS() || PG_ARGISNULL(position))
		return arguments;
	for (int at = 0, count = 0; at < ARGUMENT_COUNT; at++)
		if (table[at].aggregates & aggregate)
			names[count++] = table[at].name;
	iterator = JsonbIteratorInit(&PG_GETARG_JSONB_P(position)->root);
	if (JsonbIteratorNext(&iterator, &item, true) != WJB_BEGIN_OBJECT)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("options must be a JSON object"),
		        errhint("For example: '{\"%s\": 5}'.", names[0]));
	while (JsonbIteratorNext(&iterator, &item, true) == WJB_KEY)
	{
		char *word = pnstrdup(item.val.string.val, item.val.string.len);
		Argument argument = argument_named(names[choose_word("option", word, names)]);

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

char *
text_argument(const Arguments *arguments, Argument argument)
{
	NullableDatum given = arguments->given[argument];

	Assert(table[argument].type == TEXTOID);
	return given.isnull ? NULL : TextDatumGetCString(given.value);
}

int
word_argument(const Arguments *arguments, Argument argument, const char *const *words,
              int otherwise)
{
	const char *word = text_argument(arguments, argument);

	return word != NULL ? choose_word(argument_name(argument), word, words) : otherwise;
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

Datum
parse_modified_argument(Argument argument, Oid type, int32 modifier, const char *text)
{
	ErrorContextCallback context;
	Oid input;
	Oid input_parameter;
	Datum value;

	getTypeInputInfo(type, &input, &input_parameter);
	push_context(&context, psprintf("%s, which is read as %s", argument_name(argument),
	                                format_type_be(type)));
	value = OidInputFunctionCall(input, unconstify(char *, text), input_parameter, modifier);
	error_context_stack = context.previous;
	return value;
}

MemoryContext
aggregate_context(FunctionCallInfo fcinfo)
{
	MemoryContext context;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "aggregate function called in non-aggregate context");
	return context;
}
