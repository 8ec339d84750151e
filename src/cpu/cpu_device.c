/* The CPU as a device: it loads a job's rows, and hands each algorithm to the file that runs it. */
#include "cpu/cpu_device.h"

#include "cpu/norm/normalize.h"
#include "cpu/search/cpu_subsequences.h"
#include "cpu/search/cpu_whole.h"
#include "cpu/search/cpu_windows.h"

static const PruningCosts pruning_costs = {.least_columns = 128 * STRETCH_COLUMNS,
                                           .phase_columns = 8 * STRETCH_COLUMNS,
                                           .walked_cell = 1.5F,
                                           .most_work = 0.8F,
                                           .allowed_waste = 0.02F};

typedef struct CpuDevice
{
	SearchDevice device;
	const Kernels *kernels;
	Host *host;
	CpuSubsequences subsequences;
	CpuWindows windows;
	CpuWhole whole;
	AlignedBuffer stream_buffer;
} CpuDevice;

static bool
load(Device *device, const Job *job, const Stream *stream, uint32_t *row_out_of_range)
{
	CpuDevice *cpu = (CpuDevice *) device;
	float *values;

	*row_out_of_range = NO_ROW;
	if (has_windows(&job->options))
	{
		cpu_windows_load(&cpu->windows, job, stream);
		return true;
	}
	values =
		buffer_reserve(cpu->host, &cpu->stream_buffer,
	                   (size_t) plane_size(stream->length) * job->options.channels, sizeof(float));
	*row_out_of_range = normalize_rows(cpu->kernels, cpu->host, job, stream, values);
	cpu->subsequences.job = job;
	cpu->subsequences.stream = values;
	cpu->subsequences.blocks = stream->length / BLOCK_COLUMNS;
	if (job->options.is_whole)
		cpu_whole_load(&cpu->whole, job, stream, values);
	return true;
}

static bool
plan(Device *device, const JobQuery *queries, uint32_t *count, Tiling *tilings)
{
	cpu_subsequences_plan(&((CpuDevice *) device)->subsequences, queries, count, tilings);
	return true;
}

static bool
plan_sparse(Device *device, const JobQuery *given, Tiling *tiling)
{
	cpu_subsequences_plan_sparse(&((CpuDevice *) device)->subsequences, given, tiling);
	return true;
}

static bool
walk(Device *device, Walk *walk, Trails *trails)
{
	cpu_subsequences_walk(&((CpuDevice *) device)->subsequences, walk, trails);
	return true;
}

static bool
sweep(Device *device, SweepKind kind, Sweep *sweeps, size_t count)
{
	cpu_subsequences_sweep(&((CpuDevice *) device)->subsequences, kind, sweeps, count);
	return true;
}

static bool
trace(Device *device, const Trace *traces, size_t count, const Cell **cells)
{
	cpu_subsequences_trace(&((CpuDevice *) device)->subsequences, traces, count, cells);
	return true;
}

static bool
minima(Device *device, size_t count, const float **result)
{
	*result = ((CpuDevice *) device)->subsequences.minima;
	return true;
}

static bool
plan_windows(Device *device, const WindowScan *scan)
{
	cpu_windows_plan(&((CpuDevice *) device)->windows, scan);
	return true;
}

static bool
set_limits(Device *device, float limit, const float *row_limits)
{
	WindowScan *scan = &((CpuDevice *) device)->windows.scan;

	scan->limit = limit;
	scan->row_limits = row_limits;
	return true;
}

static bool
scout(Device *device, const WindowPass *pass, const Sighting **seeds)
{
	*seeds = cpu_windows_scout(&((CpuDevice *) device)->windows, pass);
	return true;
}

static bool
sweep_windows(Device *device, Host *host, const WindowPass *pass, WindowFinds *finds)
{
	*finds = cpu_windows_sweep(&((CpuDevice *) device)->windows, pass);
	return true;
}

static bool
trace_windows(Device *device, const Trace *traces, size_t count, const Cell **cells)
{
	*cells = cpu_windows_trace(&((CpuDevice *) device)->windows, traces, count);
	return true;
}

static bool
align(Device *device, Host *host, const JobQuery *queries, uint32_t *count, const float **costs)
{
	*costs = cpu_whole_align(&((CpuDevice *) device)->whole, queries, count);
	return true;
}

SearchDevice *
cpu_device_create(const Kernels *kernels, Host *host)
{
	CpuDevice *cpu = host_allocate(host, 1, sizeof(CpuDevice));

	*cpu = (CpuDevice){
		.device = {.base = {load},
	               .subsequence = {plan, plan_sparse, walk, sweep, minima, trace},
	               .windows = {plan_windows, set_limits, scout, sweep_windows, trace_windows},
	               .whole = {align},
	               .parallel_traces = host->threads,
	               .pruning = pruning_costs},
		.kernels = kernels,
		.host = host,
		.subsequences = {kernels, host},
		.windows = {kernels, host},
		.whole = {kernels, host}};
	return &cpu->device;
}
