/*
 * The levels to take off series, in float64, where one level for each series is not enough: series
 * that are compared as they are need one in common, and one whose level jumps needs several.
 */
#ifndef GPUSDTW_LEVELS_H
#define GPUSDTW_LEVELS_H

#include "pg/base/series.h"

/* A series before it is rounded. Like the functions below, it has one channel after another. */
typedef struct ExactSeries
{
	uint32 channels;
	uint64 length;
	const double *values; /* or NULL, if it is read on demand */
	void (*read)(void *argument, uint64 from, uint32 length, double *values);
	void *argument;
} ExactSeries;

/* For a series that has been read. It may allocate. */
extern ExactSeries exact_series(const Series *series);

/* Rounds a stretch, after taking each channel's level off it. */
extern void round_stretch_from(const ExactSeries *series, uint64 from, uint32 length,
                               const double *levels, float *values);

/* From here to share_levels, a series must have its `values`. */

/* Writes the level of each channel, and returns whether any has one. See span_level. */
extern bool find_levels(const ExactSeries *series, double *levels);

/* How it would be rounded under 'none', once those levels are off. They may be NULL. */
extern Rounding rounding_from(const ExactSeries *series, const double *levels);

/* Whether it has a channel whose range is too narrow for the floats at its level. */
extern bool has_narrow_channel(const ExactSeries *series);

/*
 * Rounds two series that have no gap, without the levels that they share. Returns whether a shape
 * is lost even so, where the two are close enough for that to matter.
 */
extern bool round_pair(const ExactSeries pair[2], float *values[2]);

/* A series that has been rounded under 'none'. */
typedef struct RoundedSeries
{
	float *values;
	const double *exact; /* NULL unless it was coarse */
	uint32 length;
} RoundedSeries;

/*
 * Looks for levels under which all these series keep their shapes. If there are any, it writes
 * them, rounds the series again without them, and returns true. Their order does not matter.
 */
extern bool share_levels(const RoundedSeries *all, size_t count, uint32 channels, double *levels);

/*
 * Divides the windows of a series, by their starts, into groups. Without its group's levels, every
 * window keeps its shape in float32. The plan depends only on the values and the width.
 */
typedef struct LevelPlan
{
	uint32 width;   /* at most the series' length */
	bool is_needed; /* some window would lose its shape if no level were taken off */
	size_t count;
	uint64 *starts; /* of each group's first window; one more follows the last window's */
	double *levels; /* for each group, of each channel */
} LevelPlan;

/* A quick test. If it is false, so is the plan's is_needed. The series must have a sample. */
extern bool may_need_levels(const ExactSeries *series, uint32 width);

/* It lives in the current memory context. The series must have a sample. */
extern LevelPlan plan_levels(const ExactSeries *series, uint32 width);

/* Writes the z-scores that 'sliding' gives to a stretch, at the plan's width. */
extern void slide_by_plan(const ExactSeries *series, const LevelPlan *plan, uint64 from,
                          uint32 length, float *scores);

#endif
