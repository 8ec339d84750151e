/*
 * The series of a call, cut at their gaps, and the profile jobs that are made of them. Only the
 * stretches that can hold a window are kept, so a gap costs nothing.
 */
#ifndef GPUSDTW_STRETCHES_H
#define GPUSDTW_STRETCHES_H

#include "engine/profile/profile_job.h"
#include "pg/base/backend_host.h"
#include "pg/base/options.h"
#include "pg/base/statistics.h"
#include "pg/source/source.h"

/* Its maker sets the first seven members. */
typedef struct Stretches
{
	BackendHost memory;
	ProfileShape options; /* the first series sets its channels, which are those that take part */
	double min_deviation;
	Weights weights;
	bool has_reference;
	bool each_series;
	Statistics statistics;
	int64 windowless_series;
	int64 unreferenced_series; /* that stretches_next_job has passed over, under each_series */
	const Source *source;      /* of the pieces that are being added; NULL for an argument */
	bool is_reference;         /* likewise */
	bool has_reference_window;

	struct KeptSeries *series;
	size_t series_count;
	size_t series_capacity;
	struct Stretch *list;
	size_t stretch_count;
	size_t capacity;
	uint64 sample_count;
	float magnitude;
	bool has_underflow;
	uint32 given_channels;
	const char *first_subject; /* the series that set them */

	/* Once the series are sorted, the reference's are last. */
	size_t subject_count;
	size_t next_subject;
	size_t next_reference;
} Stretches;

typedef struct LaidJob
{
	ProfileJob job;
	struct Stretch *list; /* for each of the job's stretches */

	/* A job's weights are shares of the greatest, so this makes its distances the call's. */
	double distance_factor;
} LaidJob;

/* Raises an error if a window or its band is too large. The channels may still be 0. */
extern void check_window_size(const ProfileShape *shape);

/* Copies what it needs of a piece that is a whole series. `subject` names it in errors. */
extern void stretches_add(Stretches *stretches, Piece *piece, const char *subject);

/* Adds all the series of a source, which must stay open while windows are located. */
extern void stretches_read(Stretches *stretches, const Source *source, bool is_reference);

/* Puts the series in order of key. None may be added afterwards. */
extern void stretches_finish(Stretches *stretches);

/*
 * Makes a job in the current memory context, or returns false if none is left. There is one job for
 * all the series. Under each_series there is one for each, with the reference's series of its key.
 */
extern bool stretches_next_job(Stretches *stretches, LaidJob *laid);

/* For a window of the job. The time is NULL for an array. */
extern Location locate_window(const LaidJob *laid, uint32 window, const char **key);

#endif
