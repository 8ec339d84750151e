/* Runs a profile job on any device. */
#ifndef GPUSDTW_PROFILE_H
#define GPUSDTW_PROFILE_H

#include "engine/profile/comparison.h"

/*
 * The pairs are in the host's memory: one for each window that has a neighbour, in order of window,
 * or else the motifs or discords in the order in which they were taken. `report` may be NULL.
 */
extern WindowPairs profile_run(const ProfileJob *job, Profiler *profiler, Host *host,
                               ShareReporter report);

#endif
