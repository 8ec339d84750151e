#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "pg/time/outages.h"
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
survey_rows(const Timeline *timeline, SampleGroup *group, const Time *done)
{
	Span span = {group->samples->time, group->samples->time};
	size_t kept = 0;

	for (size_t at = 0; at < group->count; at++)
	{
		Sample sample = group->samples[at];

		CHECK_FOR_INTERRUPTS();
		if (at > 0 && timeline_compare(timeline, sample.time, span.earliest) < 0)
			span.earliest = sample.time;
		if (at > 0 && timeline_compare(timeline, sample.time, span.latest) > 0)
			span.latest = sample.time;
		if (!is_reading(timeline, group, &sample))
			continue;
		span.has_news = span.has_news || is_after(timeline, sample.time, done);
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
	       timeline_compare(tail->timeline, time_of(tail, sample), time_of(tail, sample + 1)) == 0;
}

size_t
tail_sample_at(const Tail *tail, uint32 element)
{
	size_t low = 0;

	for (size_t high = tail->group.count; high - low > 1;)
	{
		size_t middle = low + (high - low) / 2;

		if (tail->laid.elements[middle] <= element)
			low = middle;
		else
			high = middle;
	}
	return low;
}

bool
tail_is_gap(const Tail *tail, uint32 element)
{
	for (size_t channel = 0; channel < tail->laid.channels; channel++)
		if (!isfinite(tail->laid.values[channel * tail->laid.length + element]))
			return true;
	return false;
}

static bool
has_gap_between(const Grid *grid, Time earlier, Time later)
{
	return grid_has_gap(grid, earlier, later, grid_steps_between(grid, earlier, later));
}

/* Whether each point of the grid since the sample before has an element. */
static bool
is_joined_to_last(const Tail *tail, size_t sample)
{
	const Grid *grid = tail->timeline->grid;

	return grid != NULL && sample > 0 && sample < tail->group.count &&
	       !has_gap_between(grid, time_of(tail, sample - 1), time_of(tail, sample));
}

uint32
tail_find(const Tail *tail, Time time, bool is_included)
{
	size_t sample = 0;

	for (size_t end = tail->group.count; sample < end;)
	{
		size_t middle = sample + (end - sample) / 2;

		if (timeline_compare(tail->timeline, time_of(tail, middle), time) < !is_included)
			sample = middle + 1;
		else
			end = middle;
	}
	if (sample == tail->group.count)
		return tail->laid.length;
	if (!is_joined_to_last(tail, sample))
		return tail->laid.elements[sample];
	return tail->laid.elements[sample - 1] + !is_included +
	       grid_steps_between(tail->timeline->grid, time_of(tail, sample - 1), time);
}

/*
 * The first `count` samples are before the latest point. A reading there would move each channel's
 * points since its last reading, unless a gap lies between the two.
 */
static uint32
count_final_points(const Tail *tail, size_t count, Time latest)
{
	const SampleGroup *group = &tail->group;
	uint32 final = count < group->count ? tail->laid.elements[count] : tail->laid.length;

	for (uint32 channel = 0; channel < group->channels; channel++)
	{
		size_t end = count;

		while (end > 0 && isnan(sample_values(group, &group->samples[end - 1])[channel]))
			end--;
		CHECK_FOR_INTERRUPTS();
		if (end > 0 && !has_gap_between(tail->timeline->grid, time_of(tail, end - 1), latest))
			final = Min(final, tail->laid.elements[end - 1] + 1);
	}
	return final;
}

/* More rows may come at the latest time. */
static uint32
count_final(const Tail *tail, Time latest)
{
	size_t sample = tail->group.count - 1;
	bool is_past = timeline_compare(tail->timeline, latest, time_of(tail, sample)) > 0;

	if (tail->timeline->grid != NULL)
		return count_final_points(tail, sample + is_past, latest);
	while (sample > 0 && ties_with_next(tail, sample - 1))
	{
		CHECK_FOR_INTERRUPTS();
		sample--;
	}
	return tail->laid.elements[sample];
}

/* The elements before a gap that later rows may yet close, unless a flush has passed it. */
static uint32
count_undoubted(const Tail *tail)
{
	size_t sample = has_default_gap(tail->timeline) && tail->group.laid == NULL
	                    ? find_doubtful_outage(&tail->timeline->clock, &tail->group)
	                    : 0;

	return sample > 0 && tail->laid.elements[sample] > tail->first ? tail->laid.elements[sample] - 1
	                                                               : tail->laid.length;
}

/* Whether the rows since the last reading are no readings for so long that a gap must follow it. */
static bool
has_gone_blank(const Tail *tail, const Time *done, Span span)
{
	const Grid *grid = tail->timeline->grid;
	Time last = span.has_news  ? time_of(tail, tail->group.count - 1)
	            : done != NULL ? *done
	                           : span.earliest;

	return grid != NULL && timeline_compare(tail->timeline, span.latest, last) > 0 &&
	       has_gap_between(grid, last, span.latest);
}

static int
compare_times(const void *a, const void *b, void *timeline)
{
	const Time *first = a;
	const Time *second = b;
	int order = timeline_compare(timeline, *first, *second);

	CHECK_FOR_INTERRUPTS();
	return order != 0 ? order
	                  : (first->original > second->original) - (first->original < second->original);
}

/* Most groups run forward or backward in time, and the sort is quick for rows that are in order. */
static void
list_rows(Tail *tail, const SampleGroup *group)
{
	size_t last = group->count - 1;
	bool is_backward = group->samples[last].time.order < group->samples->time.order;

	tail->rows = allocate_array(group->count, sizeof(Time));
	tail->row_count = group->count;
	for (size_t at = 0; at <= last; at++)
		tail->rows[at] = group->samples[is_backward ? last - at : at].time;
	qsort_arg(tail->rows, group->count, sizeof(Time), compare_times, tail->timeline);
}

/* Lengthens a tail by so many elements of a gap, which are final. */
static void
append_gap(Tail *tail, uint32 count)
{
	LaidSeries *laid = &tail->laid;
	size_t length = (size_t) laid->length + count;
	double *values = allocate_array(laid->channels * length, sizeof(double));

	for (size_t channel = 0; channel < laid->channels; channel++)
		for (size_t at = 0; at < length; at++)
			values[channel * length + at] =
				at < laid->length ? laid->values[channel * laid->length + at] : NAN;
	laid->values = values;
	laid->length = tail->final = length;
}

Tail
tail_lay_out(Timeline *timeline, SampleGroup *group, const Time *done, uint32 width, bool flush)
{
	Tail tail = {.timeline = timeline};
	bool has_ended;
	Span span;

	if (group->count == 0)
		return tail;
	if (timeline->grid != NULL)
		list_rows(&tail, group);
	span = survey_rows(timeline, group, done);
	if (!is_after(timeline, span.latest, done))
		return (Tail){.timeline = timeline};
	tail.has_news = true;
	tail.latest = span.latest;
	if (span.has_news)
	{
		tail.group = *group;
		if (group->laid == NULL)
			timeline->marks->size = 0;
		tail.laid = timeline_lay_out(timeline, &tail.group);
		tail.first = done != NULL ? tail_find(&tail, *done, false) : 0;
		tail.final = min_u32(count_final(&tail, span.latest), count_undoubted(&tail));
	}
	has_ended = has_gone_blank(&tail, done, span);

	/* The last samples' stretches reach into the gap, as they would if readings came after it. */
	if (has_ended && span.has_news && width > 0)
	{
		uint64 blanks =
			grid_steps_between(timeline->grid, time_of(&tail, tail.group.count - 1), span.latest) -
			1;

		append_gap(&tail, Min(blanks, width));
		has_ended = blanks >= width;
	}
	if (flush || has_ended)
	{
		tail.is_complete = true;
		tail.final = tail.laid.length;

		/* Without a flush, a reading may still come at the latest point. */
		tail.end_at = timeline_print(timeline, span.latest, flush ? 0 : -1);
	}
	return tail;
}

uint32
tail_after(const Tail *tail, uint32 element)
{
	if (tail->timeline->grid != NULL)
		return element + 1;
	for (size_t sample = tail_sample_at(tail, element);; sample++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!ties_with_next(tail, sample))
			return tail->laid.elements[sample] + 1;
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
	sample = tail_sample_at(tail, next_start - 1);
	steps = is_joined_to_last(tail, sample + 1) ? next_start - 1 - tail->laid.elements[sample] : 0;
	for (; ties_with_next(tail, sample); sample--)
	{
		CHECK_FOR_INTERRUPTS();
		if (sample == 0)
			return NULL;
	}
	if (tail->laid.elements[sample] + steps < tail->first)
		return NULL;
	return timeline_print(tail->timeline, time_of(tail, sample), steps);
}
