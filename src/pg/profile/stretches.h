/*
 * The series of a profile job, cut at their gaps. Only the stretches that can hold a window are
 * kept, so a gap costs nothing.
 */
#ifndef GPUSDTW_STRETCHES_H
#define GPUSDTW_STRETCHES_H

#include "engine/profile/profile_job.h"
#include "pg/base/backend_host.h"
#include "pg/base/statistics.h"
#include "pg/source/source.h"

/* Its maker sets the first four members. */
typedef struct Stretches
{
	BackendHost memory;
	ProfileJob job; /* only its shape's options are set until stretches_finish */
	double min_deviation;
	Statistics statistics;
	int64 windowless_series;
	const Source *source; /* of the pieces that are being added; NULL for an argument */
	bool is_reference;    /* likewise */
	bool has_reference_window;

	struct KeptSeries *series;
	size_t series_count;
	size_t series_capacity;
	struct Stretch *list;
	size_t capacity;
	float magnitude;
	bool has_underflow;
} Stretches;

/* Copies what it needs of a piece that is a whole series. `subject` names it in errors. */
extern void stretches_add(Stretches *stretches, Piece *piece, const char *subject);

/* Adds all the series of a source, which must stay open while windows are located. */
extern void stretches_read(Stretches *stretches, const Source *source, bool is_reference);

/*
 * Completes the job, with the series in order of key and the reference's last. Returns false if
 * there is nothing to compare.
 */
extern bool stretches_finish(Stretches *stretches, bool has_reference);

/* For a window of the job. The time is NULL for an array. */
extern Location stretches_locate(const Stretches *stretches, uint32 window, const char **key);

#endif
