/*
 * The times of one call's source, as max_gap, step and origin say to read them. It lays out each
 * key's samples as a series, by row or on a grid, and remembers where in time each element of the
 * series came from.
 */
#ifndef GPUSDTW_TIMELINE_H
#define GPUSDTW_TIMELINE_H

#include <math.h>

#include "pg/time/grid.h"
#include "pg/time/samples.h"
#include "pg/time/spool.h"

#define SURVEYED_GAPS 1001

typedef struct Timeline
{
	Clock clock;
	Grid *grid;         /* or NULL; with one, the samples' times are its points */
	uint32 longest_gap; /* in elements: a longer gap on the grid is shortened to this */
	Spool *marks;

	/* Room for sorting, which is kept from one series to the next because fresh pages are slow. */
	BackendHost memory;
	Sample *spare;
	size_t spare_capacity;

	/* These show whether max_gap is so small that it cuts every series into single samples. */
	bool has_short_step; /* time has moved on without a gap */
	int gap_count;
	double gaps[SURVEYED_GAPS]; /* the first ones, as clock_step gives them */
} Timeline;

typedef struct LaidSeries
{
	double *values; /* all of one channel, and then the next; NaN in a gap */
	uint32 channels;
	uint32 length;
	uint32 *elements; /* the one that each sample of the group became */
	int64 tag;        /* for timeline_locate */
	uint64 offset;    /* of its first element, if it is a slice */
} LaidSeries;

/* For times of this type. It lives in the current memory context. */
extern Timeline *timeline_create(Oid type, const Arguments *arguments);
extern void timeline_close(const Timeline *timeline);

/* Reads a value of the time column. Only a grid can refuse one. */
extern bool timeline_place(Timeline *timeline, Datum value, Time *time, Problem *problem);

/* A pair that always gives the same time back. The steps, which come after it, are a grid's. */
extern char *timeline_print(const Timeline *timeline, Time time, int64 steps);
extern bool timeline_parse(Timeline *timeline, Argument argument, const char *text, Time *time,
                           Problem *problem);

/* On a grid, the times of one point are equal. */
extern int timeline_compare(const Timeline *timeline, Time a, Time b);

/* Every time is after NULL. */
static inline bool
is_after(const Timeline *timeline, Time time, const Time *other)
{
	return other == NULL || timeline_compare(timeline, time, *other) > 0;
}

/* Then outages.h says where the gaps are. */
static inline bool
has_default_gap(const Timeline *timeline)
{
	return timeline->grid == NULL && !timeline->clock.has_max_gap;
}

/* Whether the value of each time is both its order and its original. */
static inline bool
has_plain_times(const Timeline *timeline)
{
	return timeline->grid == NULL && has_whole_times(&timeline->clock);
}

/* On a grid, a row with only gaps is no reading. It shows only that time has moved on. */
static inline bool
is_reading(const Timeline *timeline, const SampleGroup *group, const Sample *sample)
{
	for (uint32 channel = 0; timeline->grid != NULL && channel < group->channels; channel++)
		if (isfinite(sample_values(group, sample)[channel]))
			return true;
	return timeline->grid == NULL;
}

/*
 * For a group of readings. It leaves the group in order, with one sample for each row or for each
 * point that has readings. A channel that has none at such a point is NaN in the group.
 */
extern LaidSeries timeline_lay_out(Timeline *timeline, SampleGroup *group);

/* The first step of that, and the last, which returns the tag. */
extern void timeline_sort(Timeline *timeline, SampleGroup *group);
extern int64 timeline_mark(const Timeline *timeline, const SampleGroup *group,
                           const uint32 *elements);

/* The element is 0-based, and no gap. */
extern Location timeline_locate(const Timeline *timeline, int64 tag, uint32 element);

/* Gives a NOTICE if every step so far was a gap. */
extern void advise_on_max_gap(Timeline *timeline);

#endif
