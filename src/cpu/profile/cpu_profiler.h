#ifndef GPUSDTW_CPU_PROFILER_H
#define GPUSDTW_CPU_PROFILER_H

#include "cpu/base/kernels.h"
#include "engine/profile/profiler.h"

/* For one job, on that instruction set. It lives in the host's memory, and fails through the host.
 */
extern Profiler *cpu_profiler_create(const Kernels *kernels, Host *host);

#endif
