/* sdtw_search_samples: turns a table of (key, time, value) into series, and searches them. */
#include "postgres.h"

#include <math.h>

#include "access/relation.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "pg/scan/result_rows.h"
#include "pg/search/search.h"
#include "pg/source/columns.h"
#include "pg/source/grouping.h"
#include "pg/source/source.h"
#include "pg/source/step_survey.h"

/* What is kept of each element of a series, until its matches are known. */
typedef struct Mark
{
	int64 time;
	int64 position; /* among the rows: an element that stands for a gap in time is none */
} Mark;

typedef struct SampleSearch
{
	char *select;
	char *relation;
	KeyType key_type;
	Oid collation;
	Clock clock;
	bool may_round; /* a float cannot hold every value of the column's type */
	StepSurvey survey;
	Grouping *grouping;
	BufFile *marks;
	int64 mark_count;
} SampleSearch;

static inline int
compare_samples(const Sample *a, const Sample *b, const Clock *clock)
{
	int order;

	if (a->time.order != b->time.order)
		return a->time.order < b->time.order ? -1 : 1;
	order = clock_break_tie(clock, a->time, b->time);
	return order != 0 ? order : float8_cmp_internal(a->value, b->value);
}

#define ST_SORT sort_samples
#define ST_ELEMENT_TYPE Sample
#define ST_COMPARE(a, b, clock) compare_samples(a, b, clock)
#define ST_COMPARE_ARG_TYPE const Clock
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static int
required_column(Relation relation, const Arguments *arguments, Argument argument)
{
	if (!has_argument(arguments, argument))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
		        errmsg("%s must name a column", argument_name(argument)),
		        errhint("The columns are: %s.", column_names(relation, all_columns(relation))));
	return named_column(relation, argument_value(arguments, argument));
}

static void
require_type(bool is_right, Form_pg_attribute column, const char *wanted)
{
	if (!is_right)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
		        errmsg("column \"%s\" is of type %s, not %s", NameStr(column->attname),
		               format_type_be(column->atttypid), wanted),
		        errhint("value_column comes before time_column. A view can cast either."));
}

static List *
key_columns(Relation relation, NullableDatum name, int value, int time)
{
	List *columns = primary_key_columns(relation);

	if (!name.isnull)
		return list_make1_int(named_column(relation, name.value));
	if (list_member_int(columns, time))
		return list_delete_int(columns, time);

	columns = list_delete_int(list_delete_int(all_columns(relation), value), time);
	if (list_length(columns) > 1)
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
		        errmsg("relation \"%s\" has several columns that could tell its series apart",
		               RelationGetRelationName(relation)),
		        errhint("Pass one of them as key_column: %s.", column_names(relation, columns)));
	if (columns != NIL && equal(columns, primary_key_columns(relation)))
		ereport(NOTICE,
		        errmsg("column %s is unique, so each row is a series of its own",
		               column_names(relation, columns)),
		        errhint("To search the rows as one series, use a view without that column."));
	return columns;
}

static void
resolve_table(SampleSearch *table, const Arguments *arguments)
{
	Relation relation = open_relation(DatumGetObjectId(argument_value(arguments, ARGUMENT_SOURCE)));
	Form_pg_attribute value =
		column_at(relation, required_column(relation, arguments, ARGUMENT_VALUE_COLUMN));
	Form_pg_attribute time =
		column_at(relation, required_column(relation, arguments, ARGUMENT_TIME_COLUMN));
	List *key;

	require_type(is_number_type(getBaseType(value->atttypid)), value, "a number");
	require_type(is_time_type(time->atttypid), time, "a timestamp, a date or a number");
	key = key_columns(relation, arguments->given[ARGUMENT_KEY_COLUMN], value->attnum, time->attnum);
	table->may_round =
		getBaseType(value->atttypid) != FLOAT4OID && getBaseType(value->atttypid) != INT2OID;
	table->relation = relation_sql(relation);
	table->select =
		psprintf("SELECT %s, %s, %s::pg_catalog.float8 FROM %s",
	             key_sql(relation, key, &table->key_type), quote_identifier(NameStr(time->attname)),
	             quote_identifier(NameStr(value->attname)), table->relation);
	table->collation = list_length(key) == 1 ? column_at(relation, linitial_int(key))->attcollation
	                                         : C_COLLATION_OID;
	table->clock = clock_create(time->atttypid, arguments->given[ARGUMENT_MAX_GAP]);
	relation_close(relation, NoLock);
}

static void
add_sample(void *argument, const NullableDatum *columns)
{
	SampleSearch *table = argument;
	double value = columns[2].isnull ? NAN : DatumGetFloat8(columns[2].value);
	Problem problem = {0};

	if (columns[1].isnull)
		problem = (Problem){ERRCODE_NULL_VALUE_NOT_ALLOWED, "has a sample with no time",
		                    "Search a view that leaves out such rows."};
	else if (isinf((float) value) && !isinf(value))
		problem = problem_of_overflow();
	if (problem.sqlstate != 0)
		report_problem(ERROR, key_describe("series", table->key_type, columns[0]), &problem);
	grouping_add(table->grouping, columns[0],
	             (Sample){clock_read(&table->clock, columns[1].value), value});
}

static bool
follows_gap(SampleSearch *table, const SampleGroup *group, size_t at)
{
	return at > 0 && survey_step(&table->survey, &table->clock, group->samples[at - 1].time,
	                             group->samples[at].time);
}

/* The series has the group's values, with a NaN wherever `gaps` puts one before a sample. */
static Rounding
keep_group_shape(const SampleGroup *group, const bool *gaps, ArrayType *series,
                 Normalization normalization)
{
	double *exact = allocate_array(ARR_DIMS(series)[0], sizeof(double));
	size_t length = 0;
	Rounding rounding;

	for (size_t at = 0; at < group->count; at++)
	{
		if (gaps[at])
			exact[length++] = NAN;
		exact[length++] = group->samples[at].value;
	}
	rounding = keep_shape(exact, (float *) ARR_DATA_PTR(series), length, normalization);
	pfree(exact);
	return rounding;
}

/* Returns the group as an array, in order of time, and appends its marks. */
static Datum
build_series(SampleSearch *table, SampleGroup *group, BestMatches *best)
{
	bool *gaps = palloc(group->count);
	int64 length = (int64) group->count;
	ArrayType *series;
	float *place;

	sort_samples(group->samples, group->count, &table->clock);
	for (size_t at = 0; at < group->count; at++)
	{
		CHECK_FOR_INTERRUPTS();
		gaps[at] = follows_gap(table, group, at);
		length += gaps[at];
	}
	series = series_allocate(NULL, length);
	place = (float *) ARR_DATA_PTR(series);

	if (BufFileSeek(table->marks, 0, table->mark_count * (int64) sizeof(Mark), SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not seek in a temporary file: %m"));
	for (size_t at = 0; at < group->count; at++)
	{
		Mark marks[2] = {{group->samples[at].time.original, (int64) at}};

		CHECK_FOR_INTERRUPTS();
		marks[1] = marks[0];
		BufFileWrite(table->marks, marks, (1 + gaps[at]) * sizeof(Mark));
		if (gaps[at])
			*place++ = NAN;
		*place++ = (float) group->samples[at].value;
	}
	table->mark_count += length;
	if (table->may_round)
		losses_count_rounding(&best->statistics.losses,
		                      keep_group_shape(group, gaps, series, best->options.normalization));
	return PointerGetDatum(series);
}

static char *
locate_element(const SampleSearch *table, int64 first_mark, uint32 *position)
{
	Mark mark;

	read_at(table->marks, (first_mark + *position) * (int64) sizeof(Mark), &mark, sizeof(mark));
	*position = (uint32) mark.position;
	return clock_print(&table->clock, mark.time);
}

static void
locate_match(void *table, KeyedMatch *match, char *times[2])
{
	times[0] = locate_element(table, match->tag, &match->start);
	times[1] = locate_element(table, match->tag, &match->end);
}

static void
search_table(SampleSearch *table, const Request *request, ResultRows *rows)
{
	BestMatches *best = result_rows_create_matches(rows, request);
	Search *search = search_begin(request, table->key_type, best);
	MemoryContext series_context =
		AllocSetContextCreate(CurrentMemoryContext, "gpusdtw series", ALLOCSET_DEFAULT_SIZES);
	SampleGroup *group;

	table->grouping = grouping_begin(table->key_type, table->collation);
	visit_rows(table->select, table->relation, add_sample, table);

	table->marks = BufFileCreateTemp(false);
	result_rows_add_query(rows, NULL);
	result_rows_locate_with(rows, locate_match, table);
	while ((group = grouping_next(table->grouping)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(series_context);
		RowKey key = {group->key, table->mark_count};

		search_add_row(search, key, build_series(table, group, best));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(series_context);
	}
	search_end(search);
	advise_on_max_gap(&table->survey, &table->clock);
	best_matches_sort(best);
	result_rows_end_request(rows, best);
	BufFileClose(table->marks);
}

PG_FUNCTION_INFO_V1(sdtw_search_samples);
Datum
sdtw_search_samples(PG_FUNCTION_ARGS)
{
	Arguments arguments = arguments_of_call(fcinfo);
	Options options = subsequence_options(&arguments, DEFAULT_K);
	ResultRows *rows = result_rows_begin(fcinfo, &options, ORDER_BY_DISTANCE);
	SampleSearch table = {0};
	const Request *request = request_for_query(options, arguments.given[ARGUMENT_QUERY]);

	if (has_argument(&arguments, ARGUMENT_SOURCE))
	{
		resolve_table(&table, &arguments);
		if (request != NULL)
			search_table(&table, request, rows);
		clock_close(&table.clock);
	}
	result_rows_end(rows);
	return (Datum) 0;
}
