/* The rows of one series, in memory. */
#ifndef GPUSDTW_SAMPLES_H
#define GPUSDTW_SAMPLES_H

#include "pg/base/backend_host.h"
#include "pg/time/times.h"

typedef struct Sample
{
	Time time;
	union
	{
		double value; /* with one channel */
		size_t first; /* with more: its place in the group's values */
	};
} Sample;

typedef struct SampleGroup
{
	KeyType key_type;
	BackendHost memory;
	NullableDatum key;
	uint32 channels;
	Sample *samples; /* in no order */
	size_t count;
	size_t capacity;
	double *values;
	size_t value_capacity;

	/* Its filler may note the steps between whole times, which saves passes over a long series. */
	uint64 least_step; /* 0 unless they are known, and each time is after the one before */
	uint64 greatest_step;

	bool is_cut; /* the series has later rows, which were not read */

	/* For chunks without a grid, whose samples are in order and laid out already. */
	const struct LaidSeries *laid;
	int64 left_out;    /* because they overlap */
	bool is_continued; /* so the visitor sets `done`, and the next group goes on from there */
	const Time *done;
	bool has_enough; /* the visitor may set this instead, to be given no more of them */
} SampleGroup;

/* Makes room for that many more samples. It is an error if no array could hold them all. */
extern void sample_group_reserve(SampleGroup *group, size_t count);

/* One for each channel. */
static inline double *
sample_values(const SampleGroup *group, const Sample *sample)
{
	return group->channels > 1 ? group->values + sample->first
	                           : &unconstify(Sample *, sample)->value;
}

/* The place for the next sample, which the caller fills and then counts, or else leaves. */
static inline Sample *
sample_group_next(SampleGroup *group)
{
	if (unlikely(group->count == group->capacity))
		sample_group_reserve(group, 1);
	if (group->channels > 1)
		group->samples[group->count].first = group->count * group->channels;
	return &group->samples[group->count];
}

/* Adds a sample, and returns the place for its values. */
static inline double *
sample_group_add(SampleGroup *group, Time time)
{
	Sample *sample = sample_group_next(group);

	sample->time = time;
	group->count++;
	return sample_values(group, sample);
}

/* For a group of one channel. Returns the place for that many more samples. */
static inline Sample *
sample_group_extend(SampleGroup *group, size_t count)
{
	sample_group_reserve(group, count);
	group->count += count;
	return group->samples + group->count - count;
}

#endif
