/*
 * A profile job compares windows with each other, for their nearest neighbours, motifs or discords.
 *
 * Its samples are stretches without gaps, laid end to end in the order in which ties are settled.
 * A window is named by the index of its first sample. A stretch may go on from the one before it,
 * at another level. It then repeats that one's last `length` - 1 samples, with their places.
 * The channels' costs are summed along one path.
 */
#ifndef GPUSDTW_PROFILE_JOB_H
#define GPUSDTW_PROFILE_JOB_H

#include "engine/base/any_device.h"
#include "engine/base/job.h"

#define MAX_WINDOW_LENGTH 65536

/* These two count every channel. */
#define MAX_WINDOW_SAMPLES (UINT32_C(1) << 18)
#define MAX_PROFILE_SAMPLES (UINT32_C(1) << 25)

#define MAX_PROFILE_STRETCHES (UINT32_C(1) << 21)

/* No device can be stopped within one alignment, so that must be short. Each channel counts. */
#define MAX_BAND_CELLS (UINT32_C(1) << 26)

typedef enum ProfileKind
{
	PROFILE_NEIGHBOURS,
	PROFILE_MOTIFS,
	PROFILE_DISCORDS
} ProfileKind;

/* This and ProfileStretch cross the service's socket. */
typedef struct ProfileShape
{
	uint32_t kind;          /* a ProfileKind */
	uint32_t normalization; /* none or window */
	uint32_t length;
	uint32_t radius; /* less than the length */
	uint32_t exclusion;
	uint32_t k; /* for motifs and discords */
	uint32_t stretch_count;
	uint32_t sample_count; /* of one channel */

	/* If it is not 0, the windows before this sample take their neighbours from those after. */
	uint32_t reference_start;
	uint32_t channels;
} ProfileShape;

typedef struct ProfileStretch
{
	/* Of its first sample. Two windows are neighbours if their places differ by over `exclusion`.
	 */
	uint64_t place;
	double min_deviation;
	uint32_t start;
	uint32_t length; /* at least a window's */
} ProfileStretch;

typedef struct ProfileJob
{
	ProfileShape shape;
	const ProfileStretch *stretches;

	/* One channel after another. If there are several, their gains follow, none of them above 1. */
	const float *samples;
} ProfileJob;

typedef struct WindowPair
{
	uint32_t window;
	uint32_t neighbour;
	float cost; /* the distance, squared */
} WindowPair;

typedef struct WindowPairs
{
	WindowPair *pairs;
	uint32_t count;
} WindowPairs;

/* Of the samples and the gains. */
static inline uint32_t
profile_floats(const ProfileShape *shape)
{
	return shape->channels * (shape->sample_count + (shape->channels > 1));
}

/* At least as many as one alignment computes in a channel. */
extern uint64_t band_cells(uint32_t length, uint32_t radius);

/* For what comes from another process. It reads no sample. */
extern bool profile_job_is_valid(const ProfileJob *job);

/* How many pairs of windows there are to compare, counting those too close to be neighbours. */
extern double profile_pair_count(const ProfileJob *job);

/* The one that holds the sample. */
extern const ProfileStretch *stretch_at(const ProfileJob *job, size_t sample);

/* The windows that share a sample with this one are among [first_overlap, end_of_overlaps). */
extern uint32_t first_overlap(const ProfileJob *job, uint32_t window);
extern uint32_t end_of_overlaps(const ProfileJob *job, uint32_t window);

#endif
