/*
 * The types series_time and series_argument.
 *
 * A series_time is a number, a date, a timestamp or a timestamptz. Its text does not depend on any
 * setting, and tells which of them it is. So that text is its binary form too, and a dump keeps it.
 */
#include "postgres.h"

#include <ctype.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "libpq/pqformat.h"
#include "nodes/nodeFuncs.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "pg/base/returning.h"
#include "pg/base/settings.h"
#include "pg/time/series_time.h"
#include "pg/time/times.h"

/* These are stored in users' tables, as is the struct, so neither may change. */
typedef enum TimeKind
{
	KIND_NUMBER,
	KIND_DATE,
	KIND_TIMESTAMP,
	KIND_TIMESTAMPTZ,
	KIND_NOT_FINITE, /* an infinity of any of those, or NaN */
} TimeKind;

typedef struct SeriesTime
{
	int32 vl_len_;
	int32 kind;
	int64 order; /* a date's or timestamp's own number, or else order_of_float of the nearest float8
	              */
	char text[FLEXIBLE_ARRAY_MEMBER];
} SeriesTime;

#define PG_GETARG_SERIES_TIME(n) ((SeriesTime *) PG_DETOAST_DATUM(PG_GETARG_DATUM(n)))

static const struct
{
	Oid type;
	PGFunction input;
	PGFunction cast_to[KIND_NOT_FINITE];
	PGFunction compare_to[KIND_NOT_FINITE];
} calendars[] = {
	[KIND_DATE] = {DATEOID,
                   date_in,
                   {NULL, NULL, date_timestamp, date_timestamptz},
                   {NULL, NULL, date_cmp_timestamp, date_cmp_timestamptz}},
	[KIND_TIMESTAMP] = {TIMESTAMPOID,
                        timestamp_in,
                        {NULL, timestamp_date, NULL, timestamp_timestamptz},
                        {NULL, timestamp_cmp_date, NULL, timestamp_cmp_timestamptz}},
	[KIND_TIMESTAMPTZ] = {TIMESTAMPTZOID,
                          timestamptz_in,
                          {NULL, timestamptz_date, timestamptz_timestamp, NULL},
                          {NULL, timestamptz_cmp_date, timestamptz_cmp_timestamp, NULL}},
};

static bool
is_on_calendar(const SeriesTime *time)
{
	return time->kind != KIND_NUMBER && time->kind != KIND_NOT_FINITE;
}

/* Any other way to write a time is read in the session's zone, as it would be compared anyway. */
static TimeKind
calendar_kind(const char *text)
{
	const char *rest = text + strspn(text, "0123456789-/.");

	if (*rest == '\0' || strcmp(rest, " BC") == 0)
		return KIND_DATE;
	if (*rest == ' ' || *rest == 'T')
		rest += 1 + strspn(rest + 1, "0123456789:.");
	return *rest == '\0' || strcmp(rest, " BC") == 0 ? KIND_TIMESTAMP : KIND_TIMESTAMPTZ;
}

/* `is_printed` promises that the text is as key_to_text gives it. */
static Datum
parse_time(const char *text, bool is_printed)
{
	char *end;
	double number = strtod(text, &end);
	TimeKind kind = end != text && *end == '\0' ? KIND_NUMBER : calendar_kind(text);
	int64 order = order_of_float(number);
	SeriesTime *time;
	size_t size;

	if (kind != KIND_NUMBER)
	{
		order = DatumGetInt64(parse_with(calendars[kind].input, text));
		if (!is_printed)
			text = key_to_text(key_type_of(calendars[kind].type),
			                   (NullableDatum){Int64GetDatum(order), false});
	}
	else if (!is_finite_decimal(parse_with(numeric_in, text)))
		kind = KIND_NOT_FINITE;
	size = offsetof(SeriesTime, text) + strlen(text) + 1;
	time = palloc(size);
	*time = (SeriesTime){0, kind, order};
	SET_VARSIZE(time, size);
	strlcpy(time->text, text, size - offsetof(SeriesTime, text));
	return PointerGetDatum(time);
}

Datum
returned_time(FunctionCallInfo fcinfo, int column, const char *time)
{
	TupleDesc columns = ((const ReturnSetInfo *) fcinfo->resultinfo)->setDesc;

	if (time == NULL || TupleDescAttr(columns, column)->atttypid == TEXTOID)
		return text_or_nothing(time);
	return parse_time(time, true);
}

static Datum
parse_input(const char *text, size_t length)
{
	for (; length > 0 && isspace((unsigned char) *text); length--)
		text++;
	while (length > 0 && isspace((unsigned char) text[length - 1]))
		length--;
	return parse_time(pnstrdup(text, length), false);
}

PG_FUNCTION_INFO_V1(series_time_in);
Datum
series_time_in(PG_FUNCTION_ARGS)
{
	return parse_input(PG_GETARG_CSTRING(0), strlen(PG_GETARG_CSTRING(0)));
}

PG_FUNCTION_INFO_V1(series_time_out);
Datum
series_time_out(PG_FUNCTION_ARGS)
{
	PG_RETURN_CSTRING(pstrdup(PG_GETARG_SERIES_TIME(0)->text));
}

PG_FUNCTION_INFO_V1(series_time_receive);
Datum
series_time_receive(PG_FUNCTION_ARGS)
{
	StringInfo message = (StringInfo) PG_GETARG_POINTER(0);
	int length;
	const char *text = pq_getmsgtext(message, message->len - message->cursor, &length);

	return parse_input(text, length);
}

PG_FUNCTION_INFO_V1(series_time_send);
Datum
series_time_send(PG_FUNCTION_ARGS)
{
	PG_RETURN_BYTEA_P(cstring_to_text(PG_GETARG_SERIES_TIME(0)->text));
}

static char *
print_argument(FunctionCallInfo fcinfo)
{
	return key_to_text(key_type_of(get_fn_expr_argtype(fcinfo->flinfo, 0)), fcinfo->args[0]);
}

PG_FUNCTION_INFO_V1(series_time_of);
Datum
series_time_of(PG_FUNCTION_ARGS)
{
	const char *text = print_argument(fcinfo);

	return parse_input(text, strlen(text));
}

static Datum
cast_time(const SeriesTime *time, TimeKind kind)
{
	if (time->kind == KIND_NUMBER)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
		        errmsg("the time %s is a number, not a date or a timestamp", time->text),
		        errhint("Cast it to the type of its time column, as in start_at::numeric."));
	if (time->kind == KIND_NOT_FINITE)
		return parse_with(calendars[kind].input,
		                  time->order == order_of_float(INFINITY) ? "infinity" : time->text);
	if (time->kind == (int32) kind)
		return Int64GetDatum(time->order);
	return DirectFunctionCall1(calendars[time->kind].cast_to[kind], Int64GetDatum(time->order));
}

PG_FUNCTION_INFO_V1(series_time_date);
Datum
series_time_date(PG_FUNCTION_ARGS)
{
	return cast_time(PG_GETARG_SERIES_TIME(0), KIND_DATE);
}

PG_FUNCTION_INFO_V1(series_time_timestamp);
Datum
series_time_timestamp(PG_FUNCTION_ARGS)
{
	return cast_time(PG_GETARG_SERIES_TIME(0), KIND_TIMESTAMP);
}

PG_FUNCTION_INFO_V1(series_time_timestamptz);
Datum
series_time_timestamptz(PG_FUNCTION_ARGS)
{
	return cast_time(PG_GETARG_SERIES_TIME(0), KIND_TIMESTAMPTZ);
}

PG_FUNCTION_INFO_V1(series_time_of_day);
Datum
series_time_of_day(PG_FUNCTION_ARGS)
{
	Datum timestamp = cast_time(PG_GETARG_SERIES_TIME(0), KIND_TIMESTAMP);

	if (TIMESTAMP_NOT_FINITE(DatumGetTimestamp(timestamp)))
		PG_RETURN_NULL();
	return DirectFunctionCall1(timestamp_time, timestamp);
}

/* The order is -infinity, the numbers, the calendar's times, infinity and NaN. */
static int
rank_of(const SeriesTime *time)
{
	if (time->kind == KIND_NOT_FINITE)
		return time->order < 0 ? -1 : 2;
	return is_on_calendar(time);
}

static int
compare_times(const SeriesTime *a, const SeriesTime *b)
{
	Datum first;
	Datum second;
	int order;

	if (rank_of(a) != rank_of(b))
		return rank_of(a) - rank_of(b);
	if (a->kind != b->kind)
		return DatumGetInt32(DirectFunctionCall2(calendars[a->kind].compare_to[b->kind],
		                                         Int64GetDatum(a->order), Int64GetDatum(b->order)));
	if (a->order != b->order || a->kind != KIND_NUMBER || strcmp(a->text, b->text) == 0)
		return (a->order > b->order) - (a->order < b->order);

	first = parse_with(numeric_in, a->text);
	second = parse_with(numeric_in, b->text);
	order = DatumGetInt32(DirectFunctionCall2(numeric_cmp, first, second));
	pfree(DatumGetPointer(first));
	pfree(DatumGetPointer(second));
	return order;
}

/*
 * A sort takes any two times, so that a column can hold those of several sources. But to ask
 * whether a number comes before a date is a mistake. A sort's comparisons must leave no memory
 * behind.
 */
static int
compare_arguments(FunctionCallInfo fcinfo, bool must_be_alike)
{
	SeriesTime *a = PG_GETARG_SERIES_TIME(0);
	SeriesTime *b = PG_GETARG_SERIES_TIME(1);
	int order = compare_times(a, b);

	if (must_be_alike && a->kind != KIND_NOT_FINITE && b->kind != KIND_NOT_FINITE &&
	    is_on_calendar(a) != is_on_calendar(b))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
		        errmsg("cannot compare the times %s and %s, since only one is a number", a->text,
		               b->text),
		        errhint("Compare a time with a value of its time column's type."));
	PG_FREE_IF_COPY(a, 0);
	PG_FREE_IF_COPY(b, 1);
	return order;
}

/* The Makefile finds the entry points by this name too. */
#define COMPARING(name, result)                                                                    \
	PG_FUNCTION_INFO_V1(name);                                                                     \
	Datum name(PG_FUNCTION_ARGS)                                                                   \
	{                                                                                              \
		return result;                                                                             \
	}

COMPARING(series_time_cmp, Int32GetDatum(compare_arguments(fcinfo, false)))
COMPARING(series_time_eq, BoolGetDatum(compare_arguments(fcinfo, false) == 0))
COMPARING(series_time_ne, BoolGetDatum(compare_arguments(fcinfo, false) != 0))
COMPARING(series_time_lt, BoolGetDatum(compare_arguments(fcinfo, true) < 0))
COMPARING(series_time_le, BoolGetDatum(compare_arguments(fcinfo, true) <= 0))
COMPARING(series_time_gt, BoolGetDatum(compare_arguments(fcinfo, true) > 0))
COMPARING(series_time_ge, BoolGetDatum(compare_arguments(fcinfo, true) >= 0))
COMPARING(series_time_smaller, PG_GETARG_DATUM(compare_arguments(fcinfo, false) > 0))
COMPARING(series_time_larger, PG_GETARG_DATUM(compare_arguments(fcinfo, false) < 0))

/* Beyond these, a time with no zone may have no timestamptz. */
static bool
is_far_from_limits(const SeriesTime *time)
{
	int64 day = time->kind == KIND_DATE ? time->order : time->order / USECS_PER_DAY;

	return day > MIN_TIMESTAMP / USECS_PER_DAY + 7 && day < END_TIMESTAMP / USECS_PER_DAY - 7;
}

/*
 * Equal times must have one hash, so that of a time with no zone depends on the session's. An index
 * would store it. Only an index passes a constant, which holds its options, as the expression.
 */
PG_FUNCTION_INFO_V1(series_time_hash);
Datum
series_time_hash(PG_FUNCTION_ARGS)
{
	SeriesTime *time = PG_GETARG_SERIES_TIME(0);
	const Node *expression = fcinfo->flinfo->fn_expr;
	int64 order = time->order;

	if (is_on_calendar(time) && time->kind != KIND_TIMESTAMPTZ && expression != NULL &&
	    IsA(expression, Const))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		        errmsg("a hash index cannot take the time %s, which has no zone", time->text),
		        errhint("Use a B-tree index."));
	if (is_on_calendar(time))
		order = is_far_from_limits(time) ? DatumGetInt64(cast_time(time, KIND_TIMESTAMPTZ)) : 0;
	PG_FREE_IF_COPY(time, 0);
	return hash_any((const unsigned char *) &order, sizeof(order));
}

/*
 * A series_argument is text, which is read as the column's type once that is known. A timestamptz
 * is written in the session's zone, so that a type with no zone can simply drop the offset.
 */
PG_FUNCTION_INFO_V1(series_argument_of_timestamptz);
Datum
series_argument_of_timestamptz(PG_FUNCTION_ARGS)
{
	int nest_level = NewGUCNestLevel();
	Datum text;

	set_for_nest_level("datestyle", "ISO");
	text = DirectFunctionCall1(timestamptz_out, PG_GETARG_DATUM(0));
	AtEOXact_GUC(true, nest_level);
	return CStringGetTextDatum(DatumGetCString(text));
}

PG_FUNCTION_INFO_V1(series_argument_of_time);
Datum
series_argument_of_time(PG_FUNCTION_ARGS)
{
	const SeriesTime *time = PG_GETARG_SERIES_TIME(0);

	if (time->kind == KIND_TIMESTAMPTZ)
		return DirectFunctionCall1(series_argument_of_timestamptz, Int64GetDatum(time->order));
	return CStringGetTextDatum(time->text);
}

PG_FUNCTION_INFO_V1(series_argument_of);
Datum
series_argument_of(PG_FUNCTION_ARGS)
{
	return CStringGetTextDatum(print_argument(fcinfo));
}
