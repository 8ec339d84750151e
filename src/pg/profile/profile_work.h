/* Runs a profile job in the service or here. If a device fails, the next starts afresh. */
#ifndef GPUSDTW_PROFILE_WORK_H
#define GPUSDTW_PROFILE_WORK_H

#include "engine/profile/profile_job.h"
#include "pg/base/statistics.h"

/* The pairs are in the current memory context. It adds its device and times to the statistics. */
extern WindowPairs run_profile_job(const ProfileJob *job, Statistics *statistics);

#endif
