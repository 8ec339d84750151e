/* Whole series on the CPU: cpu_device.c forwards the WholeMethods to these. */
#ifndef GPUSDTW_CPU_WHOLE_H
#define GPUSDTW_CPU_WHOLE_H

#include "cpu/base/buffer.h"
#include "cpu/base/kernels.h"

typedef struct CpuWhole
{
	const Kernels *kernels;
	Host *host;
	const Job *job;
	const uint32_t *row_starts;
	Side stream;
	const uint64_t *order; /* each row's length above its number, ascending */
	uint32_t bundled_rows; /* the first in that order, which are short enough to share a bundle */
	AlignedBuffer order_buffer, cost_buffer, scratch_buffer;
} CpuWhole;

extern void cpu_whole_load(CpuWhole *whole, const Job *job, const Stream *layout,
                           const float *stream);
extern const float *cpu_whole_align(CpuWhole *whole, const JobQuery *queries, uint32_t *count);

#endif
