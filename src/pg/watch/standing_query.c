/*
 * An argument is recorded unless it is named here as free, and a NULL one has no member. So a new
 * option whose SQL default is NULL needs no code here, and the records of earlier releases stay
 * equal to today's.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "pg/source/chunk.h"
#include "pg/source/columns.h"
#include "pg/watch/standing_query.h"

/* A source is the same if either this or its name is. So it may be renamed, or dumped. */
#define SOURCE_ID "source_oid"

#define DIGEST_BYTES 8

static const Oid argument_types[] = {
#define ARGUMENT(constant, name, type, aggregates) type,
#include "pg/base/argument_table.h"
#undef ARGUMENT
};

static char *
print_number(double number)
{
	return DatumGetCString(DirectFunctionCall1(numeric_out, decimal_of_float(number + 0.0)));
}

/* Of the values as they were given, since a later release may normalize them differently. */
static char *
digest_query(Datum array)
{
	StringInfo points = makeStringInfo();
	char *digest = palloc0(2 * DIGEST_BYTES + 1);
	const double *values;
	Series series;
	Problem problem;

	if (!series_open(array, &series, &problem))
		report_problem(ERROR, "the query", &problem);
	values = exact_values(&series, true);
	for (uint32 at = 0; at < series.size; at++)
		pq_sendfloat8(points, values[at] + 0.0);
	hex_encode(
		VARDATA(DatumGetPointer(DirectFunctionCall1(
			sha256_bytea, PointerGetDatum(cstring_to_text_with_len(points->data, points->len))))),
		DIGEST_BYTES, digest);
	return digest;
}

static char *
print_origin(const Timeline *timeline)
{
	char *origin = timeline_print(timeline, (Time){0}, 0);

	return has_whole_times(&timeline->clock) ? origin : print_number(strtod(origin, NULL));
}

/* A call through 0.2.0's declaration passes 'infinity', and today's may then go on from it. */
static char *
print_max_gap(const Timeline *timeline)
{
	const Clock *clock = &timeline->clock;

	if (!clock->has_max_gap || (timeline->grid == NULL && isinf(clock->rough_max_gap)))
		return NULL;
	return print_number(clock->rough_max_gap);
}

static char *
print_rate(const TimedTable *table)
{
	if (table->rate_column != 0)
		return column_names(table->relation, list_make1_int(table->rate_column));
	return table->has_chunks ? print_number(float_of_decimal(table->rate)) : NULL;
}

/* Where two spellings mean the same, as a default and its value do, it prints the meaning. */
static const char *
print_argument(const Request *request, const TimedTable *table, Argument argument)
{
	const Options *options = &request->options;
	const Timeline *timeline = table->timeline;
	uint32 points = request_queries(request)->length;
	Relation relation = table->relation;
	NullableDatum given = table->arguments.given[argument];

	switch (argument)
	{
		case ARGUMENT_PROGRESS:
		case ARGUMENT_MAX_DISTANCE:
		case ARGUMENT_MIN_SIMILARITY:
		case ARGUMENT_KEYS:
		case ARGUMENT_SINCE:
		case ARGUMENT_UNTIL:
		case ARGUMENT_FLUSH:
		case ARGUMENT_VALUE_COLUMNS: /* it is under value_column */
			return NULL;
		case ARGUMENT_QUERY:
			return digest_query(given.value);
		case ARGUMENT_SOURCE:
			return table->name;
		case ARGUMENT_VALUE_COLUMN:
			return column_names(relation, table->values);
		case ARGUMENT_TIME_COLUMN:
			return NameStr(table->time.attname);
		case ARGUMENT_KEY_COLUMN:
			return column_names(relation, table->key);
		case ARGUMENT_RATE:
			return print_rate(table);
		case ARGUMENT_NORMALIZATION:
			return normalization_words[options->normalization];
		case ARGUMENT_METRIC:
			return metric_words[options->metric];
		case ARGUMENT_PENALTY:
			return print_number(number_argument(&table->arguments, argument, 0));
		case ARGUMENT_RADIUS:
			return has_windows(options) ? print_number(query_radius(options, points)) : NULL;
		case ARGUMENT_WIDTH:
			return options->normalization == NORMALIZATION_SLIDING
			           ? print_number(query_width(options, points))
			           : NULL;
		case ARGUMENT_MAX_GAP:
			return print_max_gap(timeline);
		case ARGUMENT_STEP:
			return timeline->grid != NULL ? print_number(grid_duration(timeline->grid, 1)) : NULL;
		case ARGUMENT_ORIGIN:
			return timeline->grid != NULL ? print_origin(timeline) : NULL;
		case ARGUMENT_WEIGHTS:
			given.isnull = request_gains(request) == NULL;
			break;
		case ARGUMENT_MIN_DEVIATION:
			given.isnull = options->min_deviation == 0;
			break;
		default:
			break;
	}
	return key_to_text(key_type_of(argument_types[argument]), given);
}

Jsonb *
standing_query_record(const Request *request, const TimedTable *table)
{
	StringInfo json = makeStringInfo();

	appendStringInfo(json, "{\"" SOURCE_ID "\":\"%u\"", RelationGetRelid(table->relation));
	for (Argument argument = 0; argument < ARGUMENT_COUNT; argument++)
	{
		const char *text = print_argument(request, table, argument);

		if (text == NULL)
			continue;
		appendStringInfo(json, ",\"%s\":", argument_name(argument));
		escape_json(json, text);
	}
	appendStringInfoChar(json, '}');
	return DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(json->data)));
}

static const char *
find_setting(Jsonb *record, const char *name)
{
	JsonbValue *value =
		JB_ROOT_IS_OBJECT(record)
			? getKeyJsonValueFromContainer(&record->root, name, (int) strlen(name), NULL)
			: NULL;

	return value != NULL && value->type == jbvString
	           ? pnstrdup(value->val.string.val, value->val.string.len)
	           : NULL;
}

static bool
differ_in(Jsonb *a, Jsonb *b, const char *name)
{
	return key_compare(find_setting(a, name), find_setting(b, name)) != 0;
}

char *
standing_query_difference(Jsonb *stored, Jsonb *called)
{
	StringInfo names = makeStringInfo();

	for (Argument argument = 0; argument < ARGUMENT_COUNT; argument++)
		if (differ_in(stored, called, argument_name(argument)) &&
		    (argument != ARGUMENT_SOURCE || differ_in(stored, called, SOURCE_ID)))
			appendStringInfo(names, "%s%s", names->len > 0 ? ", " : "", argument_name(argument));
	return names->len > 0 ? names->data : NULL;
}
