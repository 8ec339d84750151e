/* The CPU as a device, on as many threads as its host has. */
#ifndef GPUSDTW_CPU_DEVICE_H
#define GPUSDTW_CPU_DEVICE_H

#include "cpu/base/kernels.h"
#include "engine/search/engine.h"

/* The device lives in the host's memory. */
extern SearchDevice *cpu_device_create(const Kernels *kernels, Host *host);

#endif
