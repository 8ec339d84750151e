/*
 * Lays out each key's samples as a series, by row or on a grid, and remembers where in time each
 * element of the series came from.
 */
#ifndef GPUSDTW_TIMELINE_H
#define GPUSDTW_TIMELINE_H

#include "pg/time/grid.h"
#include "pg/time/grouping.h"
#include "pg/time/step_survey.h"

typedef struct Timeline
{
	const Clock *clock;
	const Grid *grid;   /* or NULL; with one, the samples' times are its points */
	uint32 longest_gap; /* in elements: a longer gap on the grid is shortened to this */
	StepSurvey survey;
	BufFile *marks;
	int64 marks_size;
} Timeline;

typedef struct LaidSeries
{
	double *values; /* NaN in a gap */
	uint32 length;
	int64 tag; /* for timeline_locate */
} LaidSeries;

/* Reorders and overwrites the group's samples. It fails if the series is too long for an array. */
extern bool timeline_lay_out(Timeline *timeline, SampleGroup *group, LaidSeries *series,
                             Problem *problem);

/* For a group that has been laid out: the element that each of its samples became. */
extern uint32 *timeline_elements(const Timeline *timeline, const SampleGroup *group);

/* The element is 0-based, and no gap. */
extern Place timeline_locate(const Timeline *timeline, int64 tag, uint32 element);

#endif
