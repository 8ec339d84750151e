/* Finds a channel that is all gaps, which keeps its whole series from matching. */
#ifndef GPUSDTW_EMPTY_CHANNELS_H
#define GPUSDTW_EMPTY_CHANNELS_H

#include "pg/source/recording.h"

/*
 * Each returns the first such channel, counted from 1, or 0 if there is none or if all are empty.
 * They read a channel only up to its first sample, and pass over one whose gain is 0.
 */
extern uint32 empty_channel_of_row(const Series *series, const float *values, const float *gains);
extern uint32 empty_channel_of_recording(Recording *recording, const float *gains);

/* Only such a row or chunk of several channels is cached, so a cached one need not be read. */
extern bool has_every_channel(const Series *series, const float *values);

#endif
