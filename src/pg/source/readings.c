/* The layout with one reading, a time and a value, in each row. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "pg/source/columns.h"
#include "pg/source/row_filter.h"
#include "pg/source/series_walk.h"
#include "pg/source/source.h"
#include "pg/time/outages.h"

/* Reading fewer rows again takes less than a tenth of a second. */
#define MANY_OLD_ROWS 100000

/* One series, while the walk reads it backward. */
typedef struct Backtrack
{
	SampleGroup group;
	bool has_begun;
	const Time *done;
	bool has_news; /* a reading after `done` */
	uint64 old_count;
	int judging_times;  /* before those rows, for the default gap */
	bool is_far_enough; /* so only the rows at `oldest` are still wanted */
	Time oldest;
} Backtrack;

typedef struct Reader
{
	const TimedTable *table;
	const Follower *follower; /* with no find_done if it wants all the readings, and only those */
	MemoryContext series_context;
	Grouping *grouping;
	Backtrack back;
} Reader;

/* Returns false for a row that is not wanted. A bad row is an error. */
static bool
read_sample(const Reader *reader, const NullableDatum *row, Sample *sample)
{
	Timeline *timeline = reader->table->timeline;
	NullableDatum time = row[SAMPLE_TIME];
	Problem problem;

	sample->value = row[SAMPLE_VALUE].isnull ? NAN : DatumGetFloat8(row[SAMPLE_VALUE].value);
	if (!is_reading(timeline, *sample))
		return reader->follower->find_done != NULL && !time.isnull &&
		       timeline_place(timeline, time.value, &sample->time, &problem);
	if (time.isnull)
		problem = (Problem){ERRCODE_NULL_VALUE_NOT_ALLOWED, "has a sample with no time",
		                    "Search a view that leaves out such rows."};
	else if (isinf((float) sample->value) && !isinf(sample->value))
		problem = problem_of_overflow;
	else if (timeline_place(timeline, time.value, &sample->time, &problem))
		return true;
	report_problem(ERROR, key_describe("series", reader->table->order->type, row[SAMPLE_KEY]),
	               &problem);
	return false;
}

/*
 * For a row that has been searched. The rows at one time are taken together, because they are
 * averaged or put in order. A grid also needs the point from which its first samples are
 * interpolated, and the default gap needs the steps by which it judges.
 */
static bool
is_still_wanted(Backtrack *back, const Timeline *timeline, uint32 lookback, Sample sample)
{
	if (!back->has_news || (timeline->grid == NULL && lookback == 0 && !has_default_gap(timeline)))
		return false;
	if (back->is_far_enough)
		return timeline_compare(timeline, sample.time, back->oldest) == 0;
	if (has_default_gap(timeline))
	{
		if (++back->old_count > Max(lookback, 1))
			back->judging_times += timeline_compare(timeline, sample.time, back->oldest) != 0;
		back->is_far_enough = back->judging_times == OUTAGE_STEPS;
	}
	else if (timeline->grid == NULL)
		back->is_far_enough = ++back->old_count >= lookback;
	else
		back->is_far_enough =
			is_reading(timeline, sample) &&
			grid_steps_between(timeline->grid, sample.time, *back->done) >= lookback;
	back->oldest = sample.time;
	return true;
}

static bool
take_row(void *argument, const NullableDatum *row)
{
	Reader *reader = argument;
	const Timeline *timeline = reader->table->timeline;
	const Follower *follower = reader->follower;
	Backtrack *back = &reader->back;
	Sample sample;

	if (!back->has_begun)
	{
		MemoryContext caller = MemoryContextSwitchTo(reader->series_context);

		back->group = (SampleGroup){reader->table->order->type, backend_host(CurrentMemoryContext)};
		back->group.key =
			key_copy(back->group.key_type, (RowKey){row[SAMPLE_KEY]}, CurrentMemoryContext).value;
		back->done = follower->find_done(follower->argument, back->group.key);
		back->has_begun = true;
		MemoryContextSwitchTo(caller);
	}
	if (!read_sample(reader, row, &sample))
		return true;
	if (is_after(timeline, sample.time, back->done))
		back->has_news |= is_reading(timeline, sample);
	else if (!is_still_wanted(back, timeline, follower->lookback, sample))
		return false;
	*sample_group_extend(&back->group, 1) = sample;
	return true;
}

static void
read_by_walk(Reader *reader, SeriesWalk *walk)
{
	MemoryContextSwitchTo(reader->series_context);
	while (series_walk_next(walk))
	{
		reader->follower->visit(reader->follower->argument, &reader->back.group);
		reader->back = (Backtrack){0};
		MemoryContextReset(reader->series_context);
	}
}

static void
group_row(void *argument, const NullableDatum *row)
{
	const Reader *reader = argument;
	Sample sample;

	if (read_sample(reader, row, &sample))
		grouping_add(reader->grouping, row[SAMPLE_KEY], sample);
}

static void
advise_on_index(const TimedTable *table, int64 old_rows)
{
	ereport(NOTICE,
	        errmsg("sdtw_watch read %lld rows of \"%s\" that it had already searched",
	               (long long) old_rows, RelationGetRelationName(table->relation)),
	        errdetail("No index gives its rows in order of key and time."),
	        errhint("Create an index on (%s), or pass since.",
	                column_names(table->relation,
	                             lappend_int(list_copy(table->key), table->time.attnum))));
}

static void
read_in_one_pass(Reader *reader)
{
	const TimedTable *table = reader->table;
	const Follower *follower = reader->follower;
	RowFilter filter = filter_by_time_and_key(table);
	int64 old_rows = 0;
	SampleGroup *group;

	reader->grouping = grouping_begin(table->order);
	visit_rows(filter.sql.data, filter.values, table->name, group_row, reader);
	MemoryContextSwitchTo(reader->series_context);
	while ((group = grouping_next(reader->grouping)) != NULL)
	{
		const Time *done = follower->find_done != NULL
		                       ? follower->find_done(follower->argument, group->key)
		                       : NULL;

		for (size_t at = 0; done != NULL && at < group->count; at++)
		{
			CHECK_FOR_INTERRUPTS();
			old_rows += !is_after(table->timeline, group->samples[at].time, done);
		}
		follower->visit(follower->argument, group);
		MemoryContextReset(reader->series_context);
	}
	if (old_rows >= MANY_OLD_ROWS)
		advise_on_index(table, old_rows);
}

/* Only an index on key and time can skip the rows that have been searched. */
static void
follow_readings(const Source *source, const Follower *follower)
{
	MemoryContext caller = CurrentMemoryContext;
	Reader reader = {source->table, follower, new_context("gpusdtw series")};
	SeriesWalk *walk =
		follower->find_done != NULL ? series_walk_plan(source->table, take_row, &reader) : NULL;

	if (walk != NULL)
		read_by_walk(&reader, walk);
	else
		read_in_one_pass(&reader);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(reader.series_context);
	if (!source->was_scanned)
		advise_on_max_gap(source->table->timeline);
}

typedef struct Yielding
{
	Timeline *timeline;
	Normalization normalization;
	bool may_round; /* a float cannot hold every value of a series */
	PieceVisitor visit;
	void *argument;
} Yielding;

static void
yield_series(void *argument, SampleGroup *group)
{
	const Yielding *yielding = argument;
	LaidSeries exact = timeline_lay_out(yielding->timeline, group);
	Piece piece = {{group->key, exact.tag}};
	float *values;

	pfree(exact.elements);
	piece.series = series_allocate(NULL, exact.length);
	values = piece.series.values;
	for (uint32 at = 0; at < exact.length; at++)
		values[at] = (float) exact.values[at];
	if (yielding->may_round)
		piece.series.rounding =
			keep_shape(exact.values, values, exact.length, yielding->normalization);
	pfree(exact.values);
	yielding->visit(yielding->argument, &piece);
}

static void
read_readings(const Source *source, Purpose purpose, PieceVisitor visit, void *argument)
{
	Timeline *timeline = source->table->timeline;
	Oid type = getBaseType(source->table->value.atttypid);
	Yielding yielding = {timeline, purpose.normalization,
	                     timeline->grid != NULL || (type != FLOAT4OID && type != INT2OID), visit,
	                     argument};

	timeline->longest_gap = purpose.width;
	follow_readings(source, &(Follower){NULL, yield_series, &yielding});
}

static Location
locate_reading(const Source *source, int64 tag, uint32 element)
{
	return timeline_locate(source->table->timeline, tag, element);
}

static const Layout readings_layout = {
	.read = read_readings, .follow = follow_readings, .locate = locate_reading};

Source
readings_open(TimedTable *table)
{
	table->select = psprintf("SELECT %s, %s, %s::pg_catalog.float8 FROM %s", table->key_sql,
	                         quote_identifier(NameStr(table->time.attname)),
	                         quote_identifier(NameStr(table->value.attname)), table->name);
	return (Source){&readings_layout, RelationGetRelid(table->relation), table->name,
	                table->order->type, .table = table};
}
