/* The layout with one reading in each row: a time, and a value for each channel. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "pg/source/columns.h"
#include "pg/source/row_filter.h"
#include "pg/source/series_walk.h"
#include "pg/source/source.h"
#include "pg/source/unpacking.h"
#include "pg/time/outages.h"

/* Reading fewer rows again takes less than a tenth of a second. */
#define MANY_OLD_ROWS 100000

/* A numeric that no float8 can hold would fail the statement. One that is finite stays so. */
#define DECIMAL_IN_RANGE_SQL                                                                       \
	"(ARRAY[0, %s, 1e300, %s])[pg_catalog.width_bucket(pg_catalog.abs(%s), "                       \
	"'{0,1e-300,1e300,Infinity}'::pg_catalog.numeric[])]"

/* One series, while the walk reads it backward. */
typedef struct Backtrack
{
	SampleGroup group;
	bool has_begun;
	const Time *done;
	uint32 lookback;
	bool has_news; /* a reading after `done` */
	uint64 old_count;
	int judging_times;  /* before those rows, by which a step is judged */
	bool is_far_enough; /* so only the rows at `oldest` are still wanted */
	Time oldest;

	/* On a grid: the latest point that is early enough, and the channels read from there back. */
	Time anchor;
	Bitmapset *anchored;
} Backtrack;

typedef struct Reader
{
	SeriesRows rows;
	TimedTable *table;
	const Follower *follower; /* with no find_done if it wants all the readings, and only those */
	MemoryContext series_context;
	RunFormat format;
	Packer *packer;
	Grouping *grouping;
	SeriesWalk *walk; /* or NULL */
	Backtrack back;
	SampleGroup *group; /* the current series' new rows, or with no walk all of them */
} Reader;

int (*group_in_parallel)(const TimedTable *table, const RowFilter *filter, bool is_narrow,
                         Grouping *grouping);
bool (*read_by_index)(TimedTable *table, RowSink sink);

static SampleGroup
empty_group(const Reader *reader)
{
	return (SampleGroup){reader->format.key_type, backend_host(CurrentMemoryContext),
	                     .channels = reader->format.channels};
}

/* Each channel needs the reading from which its first points are interpolated, if it has one. */
static bool
is_wanted_on_grid(const Reader *reader, Backtrack *back, const Sample *sample)
{
	const Grid *grid = reader->table->timeline->grid;
	const double *values = sample_values(&back->group, sample);
	MemoryContext caller;

	if (grid_steps_between(grid, sample->time, *back->done) < back->lookback)
		return true;
	if (back->anchored == NULL)
		back->anchor = sample->time;
	else if (grid_has_gap(grid, sample->time, back->anchor,
	                      grid_steps_between(grid, sample->time, back->anchor)))
		return false;
	caller = MemoryContextSwitchTo(reader->series_context);
	for (int channel = 0; channel < (int) back->group.channels; channel++)
		if (is_in_range(reader->table->faults, channel, values[channel]))
			back->anchored = bms_add_member(back->anchored, channel);
	MemoryContextSwitchTo(caller);
	back->is_far_enough = bms_num_members(back->anchored) == (int) back->group.channels;
	return true;
}

/*
 * For a row that has been searched. The rows at one time are taken together, because they are
 * averaged or put in order. Gaps and holes also need the steps by which they are judged.
 */
static bool
is_still_wanted(const Reader *reader, Backtrack *back, const Sample *sample)
{
	const Timeline *timeline = reader->table->timeline;

	if (!back->has_news)
		return false;
	if (back->is_far_enough)
		return timeline_compare(timeline, sample->time, back->oldest) == 0;
	if (timeline->grid == NULL)
	{
		if (++back->old_count > Max(back->lookback, 1))
			back->judging_times += timeline_compare(timeline, sample->time, back->oldest) != 0;
		back->is_far_enough = back->judging_times == OUTAGE_STEPS;
	}
	else if (!is_wanted_on_grid(reader, back, sample))
		return false;
	back->oldest = sample->time;
	return true;
}

static bool
take_row(void *argument, const NullableDatum *row)
{
	Reader *reader = argument;
	const Timeline *timeline = reader->table->timeline;
	const Follower *follower = reader->follower;
	Backtrack *back = &reader->back;
	Sample *sample;

	if (!back->has_begun)
	{
		MemoryContext caller = MemoryContextSwitchTo(reader->series_context);

		back->group = empty_group(reader);
		back->group.key =
			key_copy(back->group.key_type, (RowKey){row[SAMPLE_KEY]}, CurrentMemoryContext).value;
		back->done = follower->find_done(follower->argument, back->group.key);
		back->lookback = follower->lookback;
		back->has_begun = true;
		MemoryContextSwitchTo(caller);
	}
	sample = sample_group_next(&back->group);
	for (uint32 channel = 0; channel < back->group.channels; channel++)
	{
		NullableDatum value = row[SAMPLE_VALUE + channel];

		sample_values(&back->group, sample)[channel] =
			value.isnull ? NAN : DatumGetFloat8(value.value);
	}
	if (!place_sample(reader->table, true, &back->group, row[SAMPLE_TIME], sample))
		return true;
	if (is_after(timeline, sample->time, back->done))
		back->has_news |= is_reading(timeline, &back->group, sample);
	else if (!is_still_wanted(reader, back, sample))
		return false;
	back->group.count++;
	return true;
}

static void
visit_new(SeriesRows *rows)
{
	const Reader *reader = (Reader *) rows;

	reader->follower->visit(reader->follower->argument, reader->group);
}

typedef struct RowCount
{
	Timeline *timeline;
	const Period *period;
	int64 most;
	int64 count;
} RowCount;

static bool
count_row(void *argument, const NullableDatum *row)
{
	RowCount *counting = argument;
	Problem problem;
	Time time;
	int place;

	if (row[SAMPLE_TIME].isnull ||
	    !timeline_place(counting->timeline, row[SAMPLE_TIME].value, &time, &problem))
		return true;
	place = period_compare(counting->timeline, time, counting->period);
	counting->count += place == 0;
	return place >= 0 && counting->count < counting->most;
}

static int64
count_by_walk(SeriesRows *rows, const Period *period, int64 most)
{
	const Reader *reader = (Reader *) rows;
	RowCount counting = {reader->table->timeline, period, most};

	series_walk_period(reader->walk, period, count_row, &counting);
	return counting.count;
}

static void
visit_by_walk(SeriesRows *rows, const Period *period, uint32 lookback, int64 beyond)
{
	MemoryContext caller = enter_scratch("gpusdtw period");
	Reader again = *(Reader *) rows;
	SampleGroup *group = &again.back.group;
	Moment done = period->after;

	again.back = (Backtrack){empty_group(&again), true, time_or_null(&done), lookback, true};
	group->key = again.group->key;
	series_walk_from_beyond(again.walk, period, beyond, &group->is_cut, take_row, &again);
	again.follower->visit(again.follower->argument, group);
	leave_scratch(caller);
}

static void
read_by_walk(Reader *reader)
{
	reader->rows = (SeriesRows){count_by_walk, visit_by_walk, visit_new};
	reader->group = &reader->back.group;
	MemoryContextSwitchTo(reader->series_context);
	while (series_walk_next(reader->walk))
	{
		follow_series(reader->follower, &reader->rows);
		reader->back = (Backtrack){0};
		MemoryContextReset(reader->series_context);
	}
}

static int64
count_in_group(SeriesRows *rows, const Period *period, int64 most)
{
	const Reader *reader = (Reader *) rows;
	const SampleGroup *group = reader->group;
	int64 count = 0;

	for (size_t at = 0; at < group->count && count < most; at++)
	{
		CHECK_FOR_INTERRUPTS();
		count += period_compare(reader->table->timeline, group->samples[at].time, period) == 0;
	}
	return count;
}

/* A visit uses its group up, so this one has a copy of every row. */
static void
visit_copy(SeriesRows *rows, const Period *period, uint32 lookback, int64 beyond)
{
	MemoryContext caller = enter_scratch("gpusdtw period");
	const Reader *reader = (Reader *) rows;
	const SampleGroup *group = reader->group;
	SampleGroup copy = empty_group(reader);

	copy.key = group->key;
	sample_group_reserve(&copy, group->count);
	for (const Sample *sample = group->samples; sample < group->samples + group->count; sample++)
		memcpy(sample_group_add(&copy, sample->time), sample_values(group, sample),
		       group->channels * sizeof(double));
	reader->follower->visit(reader->follower->argument, &copy);
	leave_scratch(caller);
}

static void
group_run(void *argument, PackedRun run)
{
	grouping_add(((const Reader *) argument)->grouping, run);
}

static void
group_runs(const Reader *reader)
{
	PackedRun run;

	while (packer_take(reader->packer, &run))
		grouping_add(reader->grouping, run);
}

static void
group_row(void *argument, const NullableDatum *row)
{
	const Reader *reader = argument;

	if (packer_add(reader->packer, row))
		group_runs(reader);
}

/* Returns false, having read nothing, if it must use a gpusdtw index and none would help. */
static bool
group_rows(Reader *reader, bool needs_index)
{
	TimedTable *table = reader->table;
	RowFilter filter = filter_by_time_and_key(table);

	reader->grouping = grouping_begin(table->order, table->key_hash);
	reader->packer = packer_create(reader->format);
	table->read_rows = table->index_rows = table->readers = 0;
	if (!read_by_index(table, (RowSink){group_run, group_row, reader}))
	{
		if (needs_index)
			return false;
		if (table->held_rows == NULL)
			table->readers =
				group_in_parallel(table, &filter, reader->format.is_narrow, reader->grouping);
		if (table->readers == 0)
			visit_rows(filter.sql.data, filter.values, table->name, group_row, reader);
	}
	packer_flush(reader->packer);
	group_runs(reader);
	return true;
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
	SampleGroup group = empty_group(reader);
	int64 old_rows = 0;

	reader->rows = (SeriesRows){count_in_group, visit_copy, visit_new};
	reader->group = &group;
	MemoryContextSwitchTo(reader->series_context);
	while (grouping_next(reader->grouping, &group.key))
	{
		const Time *done;

		unpack_runs(reader->table, follower->find_done != NULL, reader->grouping, &group);
		if (group.count == 0)
			continue;
		done =
			follower->find_done != NULL ? follower->find_done(follower->argument, group.key) : NULL;
		for (size_t at = 0; done != NULL && at < group.count; at++)
		{
			CHECK_FOR_INTERRUPTS();
			old_rows += !is_after(table->timeline, group.samples[at].time, done);
		}
		follow_series(follower, &reader->rows);
		MemoryContextReset(reader->series_context);
	}
	reader->group = NULL;
	if (old_rows >= MANY_OLD_ROWS)
		advise_on_index(table, old_rows);
}

/* Only a B-tree can skip the rows that have been searched, but it is the slower if there are none.
 */
static void
follow_readings(const Source *source, const Follower *follower)
{
	MemoryContext caller = enter_scratch("gpusdtw readings");
	MemoryContext scratch = CurrentMemoryContext;
	TimedTable *table = source->table;
	Reader reader = {{0},
	                 table,
	                 follower,
	                 new_context("gpusdtw series"),
	                 {table->order->type, table->timeline->clock.type.length,
	                  list_length(table->values), table->has_narrow_values}};
	bool is_grouped = follower->is_first && group_rows(&reader, true);

	if (follower->find_done != NULL && !is_grouped)
		reader.walk = series_walk_plan(table, take_row, &reader);
	if (reader.walk == NULL && !is_grouped)
		group_rows(&reader, false);
	if (reader.walk != NULL)
		read_by_walk(&reader);
	else
		read_in_one_pass(&reader);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	if (!source->was_scanned)
		advise_on_max_gap(source->table->timeline);
}

void
yield_group(Timeline *timeline, Purpose purpose, bool may_round, SampleGroup *group,
            PieceVisitor visit, void *argument)
{
	LaidSeries laid = timeline_lay_out(timeline, group);
	Piece piece = {{group->key, laid.tag}};
	Rounding *rounding = &piece.series.rounding;

	pfree(laid.elements);
	piece.series = series_allocate(&(Series){.channels = laid.channels}, laid.length);
	for (size_t channel = 0; channel < laid.channels; channel++)
	{
		const double *exact = laid.values + channel * laid.length;
		float *values = piece.series.values + channel * laid.length;
		Rounding own = {0};

		for (uint32 at = 0; at < laid.length; at++)
			values[at] = (float) exact[at];
		if (may_round)
			own = keep_details(exact, values, laid.length, purpose.normalization);
		*rounding = add_rounding(*rounding, own);
	}
	if (may_round && (rounding->is_coarse || purpose.normalization == NORMALIZATION_NONE))
		piece.series.exact = laid.values;
	else
		pfree(laid.values);
	visit(argument, &piece);
}

typedef struct Yielding
{
	TimedTable *table;
	Purpose purpose;
	PieceVisitor visit;
	void *argument;
} Yielding;

static bool
has_full_row(const SampleGroup *group, const bool *is_left_out)
{
	for (const Sample *sample = group->samples; sample < group->samples + group->count; sample++)
	{
		uint32 channel = 0;

		while (channel < group->channels &&
		       (is_left_out[channel] || isfinite(sample_values(group, sample)[channel])))
			channel++;
		if (channel == group->channels)
			return true;
	}
	return false;
}

static void
yield_series(void *argument, SampleGroup *group)
{
	const Yielding *yielding = argument;
	TimedTable *table = yielding->table;

	table->has_rows = true;
	table->has_full_row = table->has_full_row || has_full_row(group, yielding->purpose.is_left_out);
	yield_group(table->timeline, yielding->purpose,
	            table->timeline->grid != NULL || !table->has_narrow_values, group, yielding->visit,
	            yielding->argument);
}

void
advise_on_value_columns(const TimedTable *table)
{
	if (table->has_rows && !table->has_full_row && table->timeline->grid == NULL &&
	    list_length(table->values) > 1)
		ereport(NOTICE, errmsg("no row has a value in each of value_columns, so nothing can match"),
		        errhint("If the metrics arrive in different rows, pass step."));
}

static void
read_readings(const Source *source, Purpose purpose, PieceVisitor visit, void *argument)
{
	Yielding yielding = {source->table, purpose, visit, argument};

	source->table->timeline->longest_gap = purpose.width;
	follow_readings(source, &(Follower){NULL, yield_series, &yielding});
	if (!source->was_scanned)
		advise_on_value_columns(source->table);
}

static Location
locate_reading(const Source *source, int64 tag, uint64 element)
{
	return timeline_locate(source->table->timeline, tag, (uint32) element);
}

static const Layout readings_layout = {
	.read = read_readings, .follow = follow_readings, .locate = locate_reading};

Source
readings_open(TimedTable *table)
{
	StringInfo select = makeStringInfo();
	ListCell *cell;

	appendStringInfo(select, "SELECT %s, %s", table->key_sql,
	                 quote_identifier(NameStr(table->time.attname)));
	table->has_narrow_values = true;
	foreach (cell, table->values)
	{
		Form_pg_attribute column = column_at(table->relation, lfirst_int(cell));
		Oid type = getBaseType(column->atttypid);
		const char *name = quote_identifier(NameStr(column->attname));

		if (type == NUMERICOID && table->faults != NULL)
			name = psprintf(DECIMAL_IN_RANGE_SQL, name, name, name);
		appendStringInfo(select, ", %s::pg_catalog.float8", name);
		table->has_narrow_values &= is_narrow_type(type);
	}
	appendStringInfo(select, " FROM %s", table->name);
	table->select = select->data;
	return (Source){&readings_layout, RelationGetRelid(table->relation), table->name,
	                table->order->type, .table = table};
}
