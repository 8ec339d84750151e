/* Puts the samples of a series in order of time, and those at one time in order of their values. */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/float.h"

#include "pg/time/runs.h"
#include "pg/time/timeline.h"

/* Comparing is quicker for fewer samples than this. */
#define FEWEST_DEALT 32

/* For each sample that is dealt: a copy, and up to two buckets. */
#define SPARE_BYTES (sizeof(Sample) + 2 * sizeof(uint32))

typedef struct Sorting
{
	const Timeline *timeline;
	const SampleGroup *group;
} Sorting;

static inline int
compare_samples(const Sample *a, const Sample *b, const Sorting *sorting)
{
	const Timeline *timeline = sorting->timeline;
	const SampleGroup *group = sorting->group;
	int order;

	if (a->time.order != b->time.order)
		return a->time.order < b->time.order ? -1 : 1;
	if (timeline->grid != NULL && !grid_is_far(timeline->grid, a->time))
		order = (a->time.original > b->time.original) - (a->time.original < b->time.original);
	else
		order = clock_break_tie(&timeline->clock, a->time, b->time);
	for (uint32 channel = 0; order == 0 && channel < group->channels; channel++)
		order =
			float8_cmp_internal(sample_values(group, a)[channel], sample_values(group, b)[channel]);
	return order;
}

#define ST_SORT sort_samples
#define ST_ELEMENT_TYPE Sample
#define ST_COMPARE(a, b, sorting) compare_samples(a, b, sorting)
#define ST_COMPARE_ARG_TYPE const Sorting
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* NOLINTBEGIN(misc-no-recursion): each level takes at least five bits off the span */
/*
 * Deals the samples into buckets of equal spans of time, so that the cost is linear. There are more
 * buckets than samples, so evenly spaced ones each get their own.
 */
static void
deal_samples(Sample *samples, size_t count, const Sorting *sorting)
{
	Sample *copies = sorting->timeline->spare;
	uint32 *places = (uint32 *) (copies + count);
	int64 earliest = PG_INT64_MAX;
	int64 latest = PG_INT64_MIN;
	uint64 span;
	int shift = 0;

	CHECK_FOR_INTERRUPTS();
	for (size_t at = 0; at < count; at++)
	{
		earliest = Min(earliest, samples[at].time.order);
		latest = Max(latest, samples[at].time.order);
	}
	if (count < FEWEST_DEALT || earliest == latest)
	{
		sort_samples(samples, count, sorting);
		return;
	}
	span = (uint64) latest - earliest;
	while (span >> shift >= 2 * count)
		shift++;

#define BUCKET_OF(sample) (((uint64) (sample).time.order - earliest) >> shift)
	memcpy(copies, samples, count * sizeof(Sample));
	memset(places, 0, ((span >> shift) + 1) * sizeof(uint32));
	for (size_t at = 0; at < count; at++)
		places[BUCKET_OF(copies[at])]++;
	for (uint32 bucket = 0, before = 0; before < count; bucket++)
	{
		uint32 size = places[bucket];

		places[bucket] = before;
		before += size;
	}
	for (size_t at = 0; at < count; at++)
		samples[places[BUCKET_OF(copies[at])]++] = copies[at];

	for (size_t first = 0, end = 1; end <= count; end++)
	{
		if (end < count && BUCKET_OF(samples[end]) == BUCKET_OF(samples[first]))
			continue;
		if (end - first > 1)
			deal_samples(samples + first, end - first, sorting);
		first = end;
	}
#undef BUCKET_OF
}
/* NOLINTEND(misc-no-recursion) */

/* Returns false as soon as time goes backward. */
static bool
sort_ties(Sample *samples, size_t count, const Sorting *sorting)
{
	for (size_t first = 0, end = 1; end <= count; end++)
	{
		if (end < count && samples[end].time.order == samples[first].time.order)
			continue;
		if (end < count && samples[end].time.order < samples[first].time.order)
			return false;
		if (end - first > 1)
			sort_samples(samples + first, end - first, sorting);
		first = end;
	}
	return true;
}

static void
note_steps(SampleGroup *group)
{
	const Sample *end = group->samples + group->count;
	uint64 least = PG_UINT64_MAX;
	uint64 greatest = 0;

	for (const Sample *sample = group->samples + 1; sample < end; sample++)
	{
		uint64 step = (uint64) sample->time.order - sample[-1].time.order;

		least = Min(least, step);
		greatest = Max(greatest, step);
	}
	group->least_step = least;
	group->greatest_step = greatest;
}

/* Most groups come in order of time. One that is too long to copy is sorted in place. */
void
timeline_sort(Timeline *timeline, SampleGroup *group)
{
	Sorting sorting = {timeline, group};

	if (sort_ties(group->samples, group->count, &sorting))
		return;
	if (group->count * SPARE_BYTES > memory_for_rows() / 8)
		sort_samples(group->samples, group->count, &sorting);
	else
	{
		timeline->spare = host_reserve(&timeline->memory.host, timeline->spare,
		                               &timeline->spare_capacity, group->count, SPARE_BYTES);
		deal_samples(group->samples, group->count, &sorting);
	}
	if (has_plain_times(timeline))
		note_steps(group);
}
