#include "postgres.h"

#include <math.h>

#include "access/relation.h"
#include "miscadmin.h"

#include "pg/base/backend_host.h"
#include "pg/source/columns.h"
#include "pg/watch/recent_rows.h"
#include "pg/source/series_walk.h"

/* Reading fewer rows again takes less than a tenth of a second. */
#define MANY_OLD_ROWS 100000

struct RecentRows
{
	SampleColumns *columns;
	Progress *progress;
	uint32 lookback;

	/* One of these is NULL. */
	SeriesWalk *walk;
	Grouping *grouping;
	int64 old_rows; /* that the grouping has given */
};

/* One series, while the walk reads it backward. */
typedef struct Backtrack
{
	const RecentRows *rows;
	RecentSeries *series;
	BackendHost memory;
	bool has_begun;
	bool has_news; /* a sample after the bookmark */
	uint64 old_count;
	bool is_far_enough; /* so only the rows at `oldest` are still wanted */
	Time oldest;
} Backtrack;

bool
is_after_bookmark(const SampleColumns *columns, const Bookmark *bookmark, Time time)
{
	return !bookmark->has_done || compare_sample_times(columns, time, bookmark->done) > 0;
}

/* A row that is no reading still shows that time has moved on, if it has a point. */
static bool
read_row(SampleColumns *columns, const NullableDatum *row, Sample *sample)
{
	Problem problem;

	if (sample_of_row(columns, row, sample))
		return true;
	sample->value = NAN;
	return !row[SAMPLE_TIME].isnull &&
	       grid_place(columns->grid, row[SAMPLE_TIME].value, &sample->time, &problem);
}

bool
is_reading(const SampleColumns *columns, Sample sample)
{
	return columns->grid == NULL || !isnan(sample.value);
}

/*
 * For a row up to the bookmark. The rows at one time are taken together, because they are averaged
 * or put in order. A grid also needs the point from which its first samples are interpolated.
 */
static bool
is_still_wanted(Backtrack *back, Sample sample)
{
	const SampleColumns *columns = back->rows->columns;
	uint32 lookback = back->rows->lookback;

	if (!back->has_news || (columns->grid == NULL && lookback == 0))
		return false;
	if (back->is_far_enough)
		return compare_sample_times(columns, sample.time, back->oldest) == 0;
	if (columns->grid == NULL)
		back->is_far_enough = ++back->old_count >= lookback;
	else
		back->is_far_enough =
			is_reading(columns, sample) &&
			grid_steps_between(columns->grid, sample.time, back->series->bookmark.done) >= lookback;
	back->oldest = sample.time;
	return true;
}

static void
begin_series(Backtrack *back, NullableDatum key)
{
	MemoryContext caller = MemoryContextSwitchTo(back->memory.context);
	RecentSeries *series = back->series;

	series->group.key =
		key_copy(back->rows->columns->key_type, (RowKey){key}, CurrentMemoryContext).value;
	series->bookmark = progress_find(back->rows->progress, key);
	back->has_begun = true;
	MemoryContextSwitchTo(caller);
}

static bool
take_row(void *argument, const NullableDatum *row)
{
	Backtrack *back = argument;
	SampleColumns *columns = back->rows->columns;
	Sample sample;

	if (!back->has_begun)
		begin_series(back, row[SAMPLE_KEY]);
	if (!read_row(columns, row, &sample))
		return true;
	if (is_after_bookmark(columns, &back->series->bookmark, sample.time))
		back->has_news |= is_reading(columns, sample);
	else if (!is_still_wanted(back, sample))
		return false;
	*sample_group_extend(&back->series->group, columns->key_type, &back->memory.host, 1) = sample;
	return true;
}

static void
group_row(void *argument, const NullableDatum *row)
{
	const RecentRows *rows = argument;
	Sample sample;

	if (read_row(rows->columns, row, &sample))
		grouping_add(rows->grouping, row[SAMPLE_KEY], sample);
}

RecentRows *
recent_rows_begin(SampleColumns *columns, KeyOrder *order, Progress *progress,
                  const Arguments *arguments, uint32 lookback)
{
	RecentRows *rows = palloc(sizeof(RecentRows));

	*rows = (RecentRows){columns, progress, lookback, series_walk_plan(columns, order, arguments)};
	if (rows->walk == NULL)
	{
		rows->grouping = grouping_begin(columns->key_type, columns->collation);
		sample_columns_visit(columns, group_row, rows);
	}
	return rows;
}

static void
advise_on_index(const RecentRows *rows)
{
	const SampleColumns *columns = rows->columns;
	Relation relation = open_relation(columns->id);

	ereport(NOTICE,
	        errmsg("sdtw_watch read %lld rows of \"%s\" that it had already searched",
	               (long long) rows->old_rows, RelationGetRelationName(relation)),
	        errdetail("No index gives its rows in order of key and time."),
	        errhint("Create an index on (%s), or pass since.",
	                column_names(relation, lappend_int(list_copy(columns->key), columns->time))));
	relation_close(relation, NoLock);
}

static bool
next_group(RecentRows *rows, RecentSeries *series)
{
	const SampleGroup *group = grouping_next(rows->grouping);

	if (group == NULL)
	{
		if (rows->old_rows >= MANY_OLD_ROWS)
			advise_on_index(rows);
		return false;
	}
	*series = (RecentSeries){*group, progress_find(rows->progress, group->key)};
	for (size_t at = 0; at < group->count; at++)
	{
		CHECK_FOR_INTERRUPTS();
		rows->old_rows +=
			!is_after_bookmark(rows->columns, &series->bookmark, group->samples[at].time);
	}
	return true;
}

bool
recent_rows_next(RecentRows *rows, RecentSeries *series)
{
	Backtrack back = {rows, series, backend_host(CurrentMemoryContext)};

	if (rows->walk == NULL)
		return next_group(rows, series);
	*series = (RecentSeries){0};
	return series_walk_next(rows->walk, take_row, &back);
}
