/*
 * A channel's weight is applied as a gain: a factor on its normalized values, in the query and in
 * the rows alike. It is the weight, or under Euclidean costs its root. So no recurrence knows of
 * weights, and whatever bounds the costs of plain values bounds those of weighted ones.
 *
 * A channel of gain 0 is dropped before a device sees the job, and its gaps go with it.
 */
#ifndef GPUSDTW_WEIGHTS_H
#define GPUSDTW_WEIGHTS_H

#include "engine/base/host.h"
#include "engine/base/job.h"

/* Of any weight but 0. No z-score times a gain is then above MAX_MAGNITUDE. */
#define MIN_WEIGHT 1e-9F
#define MAX_WEIGHT 1e9F

/* One for each channel, or NULL if they are all 1. */
static inline const float *
gains_among(const float *points, const Options *options)
{
	return options->gains_offset > 0 ? points + options->gains_offset : NULL;
}

/* For what comes from another process, or from a caller. They may be NULL. */
extern bool gains_are_valid(const float *gains, uint32_t count);

/* Returns false if a product is a sample above MAX_MAGNITUDE. The result may be the same array. */
extern bool apply_gain(const float *values, size_t count, float gain, float *result);

/*
 * Writes the channels that take part, and returns their number. Unless the options are for windows,
 * which are z-scored later, it applies their gains. The result may be the same array.
 */
extern uint32_t weigh_channels(const Options *options, const float *gains, const float *values,
                               uint32_t length, float *result);

/* The job as a device takes it. Its points have been through weigh_channels, in the host's memory.
 */
extern Job weigh_job(const Job *job, Host *host);

#endif
