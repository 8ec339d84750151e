/* 'window' search on the CPU: cpu_device.c forwards the WindowMethods to these. */
#ifndef GPUSDTW_CPU_WINDOWS_H
#define GPUSDTW_CPU_WINDOWS_H

#include "cpu/base/buffer.h"
#include "cpu/base/kernels.h"

typedef struct CpuWindows
{
	const Kernels *kernels;
	Host *host;
	WindowScan scan;
	uint32_t tallied_length; /* the stream's pyramid serves windows up to this; 0 after a load */
	AlignedBuffer tallies;
	AlignedBuffer scratch;
} CpuWindows;

/* The scan's stream and plane must be set, and RUN_LENGTH floats before the stream readable. */
extern void cpu_windows_plan(CpuWindows *windows, const WindowScan *scan);
extern void cpu_windows_sweep(CpuWindows *windows, float limit, uint32_t from, uint32_t to,
                              float *minima);
extern void cpu_windows_trace(CpuWindows *windows, const Trace *traces, size_t count, Cell *cells);

#endif
