#ifndef GPUSDTW_CPU_JOINER_H
#define GPUSDTW_CPU_JOINER_H

#include "cpu/base/kernels.h"
#include "engine/join/join.h"

/* For one join. It lives in the host's memory, and fails through the host. */
extern Joiner *cpu_joiner_create(const Kernels *kernels, Host *host);

#endif
