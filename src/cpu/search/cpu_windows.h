/* Window search on the CPU: cpu_device.c forwards the WindowMethods to these. */
#ifndef GPUSDTW_CPU_WINDOWS_H
#define GPUSDTW_CPU_WINDOWS_H

#include "cpu/base/buffer.h"
#include "cpu/base/kernels.h"
#include "engine/search/window_methods.h"

typedef struct CpuWindows
{
	const Kernels *kernels;
	Host *host;
	WindowScan scan;
	RowTable rows;
	uint32_t blocks;

	/* The combs as a table of one row. Their factor is 0 after a load. */
	uint32_t comb_factor;
	Excerpt combs;
	uint32_t comb_starts[2];

	AlignedBuffer row_buffer, sample_buffer, comb_buffer, task_buffer, minimum_buffer,
		result_buffer;
} CpuWindows;

extern void cpu_windows_load(CpuWindows *windows, const Job *job, const Stream *stream);
extern void cpu_windows_plan(CpuWindows *windows, const WindowScan *scan);
extern const Sighting *cpu_windows_scout(CpuWindows *windows, const WindowPass *pass);
extern WindowFinds cpu_windows_sweep(CpuWindows *windows, const WindowPass *pass);
extern const Cell *cpu_windows_trace(CpuWindows *windows, const Trace *traces, size_t count);

#endif
