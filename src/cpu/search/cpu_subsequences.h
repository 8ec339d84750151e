/* Subsequence search on the CPU: cpu_device.c forwards the SubsequenceMethods to these. */
#ifndef GPUSDTW_CPU_SUBSEQUENCES_H
#define GPUSDTW_CPU_SUBSEQUENCES_H

#include "cpu/base/buffer.h"
#include "cpu/base/kernels.h"
#include "engine/search/subsequence.h"

typedef struct PlannedQuery PlannedQuery;

typedef struct CpuSubsequences
{
	const Kernels *kernels;
	Host *host;

	/* A load sets these. */
	const Job *job;
	const float *stream;
	uint32_t blocks;

	PlannedQuery *queries;
	float *minima;

	/* The call in progress. Each of its sweeps or traces has a front of its own. */
	SweepKind kind;
	Sweep *sweeps;
	WalkTask *walks;
	const Trace *traces;
	Cell *cells;
	float *fronts;
	size_t front_stride;

	AlignedBuffer query_buffer, plan_buffer, front_buffer, cell_buffer, walk_buffer, trail_buffer;
} CpuSubsequences;

extern void cpu_subsequences_plan(CpuSubsequences *cpu, const JobQuery *queries, uint32_t *count,
                                  Tiling *tilings);
extern void cpu_subsequences_plan_sparse(CpuSubsequences *cpu, const JobQuery *given,
                                         Tiling *tiling);
extern void cpu_subsequences_walk(CpuSubsequences *cpu, Walk *walk, Trails *trails);
extern void cpu_subsequences_sweep(CpuSubsequences *cpu, SweepKind kind, Sweep *sweeps,
                                   size_t count);
extern void cpu_subsequences_trace(CpuSubsequences *cpu, const Trace *traces, size_t count,
                                   const Cell **cells);

#endif
