#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "pg/watch/tail.h"

/* The times of a series' rows, whether they are readings or not. */
typedef struct Span
{
	Time earliest;
	Time latest;
	bool has_news; /* a reading after the bookmark */
} Span;

/* Also drops the rows that are no readings. The group must not be empty. */
static Span
survey_rows(const SampleColumns *columns, RecentSeries *series)
{
	SampleGroup *group = &series->group;
	Span span = {group->samples->time, group->samples->time};
	size_t kept = 0;

	for (size_t at = 0; at < group->count; at++)
	{
		Sample sample = group->samples[at];

		CHECK_FOR_INTERRUPTS();
		if (at > 0 && compare_sample_times(columns, sample.time, span.earliest) < 0)
			span.earliest = sample.time;
		if (at > 0 && compare_sample_times(columns, sample.time, span.latest) > 0)
			span.latest = sample.time;
		if (!is_reading(columns, sample))
			continue;
		span.has_news = span.has_news || is_after_bookmark(columns, &series->bookmark, sample.time);
		group->samples[kept++] = sample;
	}
	group->count = kept;
	return span;
}

static Time
time_of(const Tail *tail, size_t sample)
{
	return tail->group.samples[sample].time;
}

static bool
ties_with_next(const Tail *tail, size_t sample)
{
	return sample + 1 < tail->group.count &&
	       compare_sample_times(tail->columns, time_of(tail, sample), time_of(tail, sample + 1)) ==
	           0;
}

/* The last sample that is at or before the element. */
static size_t
sample_at(const Tail *tail, uint32 element)
{
	size_t low = 0;

	for (size_t high = tail->group.count; high - low > 1;)
	{
		size_t middle = low + (high - low) / 2;

		if (tail->elements[middle] <= element)
			low = middle;
		else
			high = middle;
	}
	return low;
}

/* Whether the points just before the sample are interpolated, if there are any. */
static bool
is_joined_to_last(const Tail *tail, size_t sample)
{
	return tail->columns->grid != NULL && sample > 0 &&
	       !isnan(tail->laid.values[tail->elements[sample] - 1]);
}

static uint32
find_first(const Tail *tail, const Bookmark *bookmark)
{
	size_t sample = 0;

	while (!is_after_bookmark(tail->columns, bookmark, time_of(tail, sample)))
	{
		CHECK_FOR_INTERRUPTS();
		sample++;
	}
	if (!is_joined_to_last(tail, sample))
		return tail->elements[sample];
	return tail->elements[sample - 1] + 1 +
	       grid_steps_between(tail->columns->grid, time_of(tail, sample - 1), bookmark->done);
}

/* More rows may come at the latest time. They would also move the points that lead up to it. */
static uint32
count_final(const Tail *tail, Time latest)
{
	size_t sample = tail->group.count - 1;

	if (compare_sample_times(tail->columns, latest, time_of(tail, sample)) > 0)
		return tail->laid.length;
	while (sample > 0 && ties_with_next(tail, sample - 1))
	{
		CHECK_FOR_INTERRUPTS();
		sample--;
	}
	return is_joined_to_last(tail, sample) ? tail->elements[sample - 1] + 1
	                                       : tail->elements[sample];
}

/* Whether the rows since the last reading are no readings for so long that a gap must follow it. */
static bool
has_gone_blank(const Tail *tail, const Bookmark *bookmark, Span span)
{
	const Grid *grid = tail->columns->grid;
	Time last = span.has_news        ? time_of(tail, tail->group.count - 1)
	            : bookmark->has_done ? bookmark->done
	                                 : span.earliest;

	return grid != NULL && compare_sample_times(tail->columns, span.latest, last) > 0 &&
	       grid_has_gap(grid, last, span.latest, grid_steps_between(grid, last, span.latest));
}

static char *
print_done(const Tail *tail, Time time, int64 steps)
{
	const SampleColumns *columns = tail->columns;

	return columns->grid != NULL ? grid_print_exactly(columns->grid, time, steps)
	                             : clock_print(&columns->clock, time.original);
}

Tail
tail_lay_out(const SampleColumns *columns, Timeline *timeline, RecentSeries *series,
             bool is_sliding, bool flush)
{
	Tail tail = {.columns = columns, .timeline = timeline};
	Problem problem;
	Span span;

	if (series->group.count == 0)
		return tail;
	span = survey_rows(columns, series);
	if (!is_after_bookmark(columns, &series->bookmark, span.latest))
		return tail;
	if (span.has_news)
	{
		tail.group = series->group;
		timeline->marks_size = 0;
		if (!timeline_lay_out(timeline, &tail.group, &tail.laid, &problem))
			report_problem(ERROR, key_describe("series", columns->key_type, tail.group.key),
			               &problem);
		tail.elements = timeline_elements(timeline, &tail.group);
		tail.first = find_first(&tail, &series->bookmark);
		tail.final = count_final(&tail, span.latest);
	}
	if (flush || (!(is_sliding && span.has_news) && has_gone_blank(&tail, &series->bookmark, span)))
	{
		tail.is_complete = true;
		tail.final = tail.laid.length;

		/* Without a flush, a reading may still come at the latest point. */
		tail.end_at = print_done(&tail, span.latest, flush ? 0 : -1);
	}
	return tail;
}

char *
tail_time(const Tail *tail, uint32 element)
{
	return timeline_locate(tail->timeline, tail->laid.tag, element).time;
}

uint32
tail_after(const Tail *tail, uint32 element)
{
	if (tail->columns->grid != NULL)
		return element + 1;
	for (size_t sample = sample_at(tail, element);; sample++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!ties_with_next(tail, sample))
			return tail->elements[sample] + 1;
	}
}

char *
tail_done_at(const Tail *tail, uint32 next_start)
{
	size_t sample;
	uint32 steps;

	if (tail->is_complete)
		return tail->end_at;
	if (next_start <= tail->first)
		return NULL;

	/* A time cannot point into a gap that was shortened, or between the rows that share it. */
	sample = sample_at(tail, next_start - 1);
	steps = isnan(tail->laid.values[next_start - 1]) ? 0 : next_start - 1 - tail->elements[sample];
	for (; ties_with_next(tail, sample); sample--)
	{
		CHECK_FOR_INTERRUPTS();
		if (sample == 0)
			return NULL;
	}
	if (tail->elements[sample] + steps < tail->first)
		return NULL;
	return print_done(tail, time_of(tail, sample), steps);
}
