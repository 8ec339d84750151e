/*
 * The interface between the engine and whatever runs its kernels.
 *
 * A device lays a job's rows end to end as one stream, with gaps between them, so one long row
 * and many short ones are the same work. A gap is +Infinity: it makes its whole column of the
 * cost matrix infinite, and the kernels need no test for it.
 *
 * Scoring keeps two things: the least cost of a match that ends in each block of the stream,
 * and the kernel's state (a checkpoint) after each segment, a whole number of blocks. Tracing
 * computes a short stretch again, this time with the start of each path.
 */
#ifndef GPUSDTW_DEVICE_H
#define GPUSDTW_DEVICE_H

#include "engine/base/host.h"
#include "engine/base/job.h"

#if defined(__CUDACC__) || defined(__HIPCC__)
#define ON_ANY_DEVICE __host__ __device__ static inline __attribute__((always_inline))
#else
#define ON_ANY_DEVICE static inline __attribute__((always_inline))
#endif

/* A GPU needs every loop over a run unrolled. A CPU's compiler vectorizes some of them instead. */
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define UNROLL_RUN _Pragma("unroll")
#define UNROLL_ON_GPU _Pragma("unroll")
#elif defined(__cplusplus)
#define UNROLL_RUN
#define UNROLL_ON_GPU
#else
#define UNROLL_RUN _Pragma("GCC unroll 16")
#define UNROLL_ON_GPU
#endif

#define BLOCK_COLUMNS 128

/* Rows start at multiples of this, and kernels may read this far past the stream's end. */
#define ROW_ALIGNMENT 8
#define STREAM_MARGIN 256

typedef struct Stream
{
	const uint32_t *row_starts; /* one more than there are rows: the last is the length */
	uint32_t length;            /* a whole number of blocks */
} Stream;

/* Each channel has a stream of its own, with its margin. This is how far apart they are. */
ON_ANY_DEVICE uint32_t
plane_size(uint32_t stream_length)
{
	return stream_length + STREAM_MARGIN;
}

/* How a device wants one query cut up. */
typedef struct Tiling
{
	uint32_t segment_columns;
	uint32_t tiles;          /* stretches of the stream to score side by side */
	uint32_t sweep_segments; /* the most that one Sweep may cover */
} Tiling;

typedef enum SweepKind
{
	SWEEP_FRESH,    /* as if a gap came just before the first segment */
	SWEEP_CONTINUE, /* from the checkpoint before the first segment */
	SWEEP_REPAIR    /* likewise, but only until a checkpoint comes out as it already stands */
} SweepKind;

typedef struct Sweep
{
	uint32_t query;
	uint32_t first_segment;
	uint32_t end_segment;
	bool unsettled; /* set by a repair that changed even its last checkpoint */
} Sweep;

/* In a Cell's start: the path came from before the column in the other bits. */
#define START_BEFORE (UINT32_C(1) << 31)

/* The best match that ends at a column. */
typedef struct Cell
{
	float cost;
	uint32_t start;
} Cell;

/* Computes columns [from, to), and reports the cells of [keep, to). */
typedef struct Trace
{
	uint32_t query;
	uint32_t from;
	uint32_t keep;
	uint32_t to;
	bool fresh;  /* as if a gap came just before; if not, `from` starts a segment */
	size_t cell; /* where its first cell goes */
} Trace;

/* Each call waits for its work, and returns false on a failure that `error` then describes. */
typedef struct Device Device;
struct WindowScan;
struct Device
{
	/*
	 * Normalizes the job's rows into the stream; for window search it only copies them. Both must
	 * outlive the calls below. The job's width must be a number.
	 */
	bool (*load)(Device *device, const Job *job, const Stream *stream, uint32_t *row_out_of_range);

	/*
	 * Takes as many of the queries as it has room for, at least one, and lowers *count to that.
	 * Sweeps and traces number them from 0.
	 */
	bool (*plan)(Device *device, const JobQuery *queries, uint32_t *count, Tiling *tilings);

	/* Checkpoints need be right only where they are within the query's bound. */
	bool (*sweep)(Device *device, SweepKind kind, Sweep *sweeps, size_t count);

	/* Gives the least cost in each block, query after query, until the next plan. */
	bool (*minima)(Device *device, const float **minima);

	/* Gives the traces' cells, until the next trace. */
	bool (*trace)(Device *device, const Trace *traces, size_t count, const Cell **cells);

	/* After a load under zscore. */
	bool (*row_scale)(Device *device, uint32_t row, Scale *scale);

	/* In place of plan, for a query of window search. The scan's arrays must outlive the calls. */
	bool (*plan_windows)(Device *device, const struct WindowScan *scan);

	/* Writes the least cost in each of these blocks, or anything above the limit if it is. */
	bool (*sweep_windows)(Device *device, float limit, uint32_t from, uint32_t to, float *minima);

	/* As trace, under the last limit. A window's start is known, so every cell's is 0. */
	bool (*trace_windows)(Device *device, const Trace *traces, size_t count, const Cell **cells);

	/*
	 * After a load, in place of the other calls, for whole series. Takes queries as plan does, and
	 * gives each one's cost with each row, until the next call. A cost that is above the query's
	 * bound or its k-th least may be given as any other that is. It stops early if the host cancels
	 * the job.
	 */
	bool (*align)(Device *device, Host *host, const JobQuery *queries, uint32_t *count,
	              const float **costs);

	/* How many traces take about as long as one: those beyond the needed ones are guesses. */
	uint32_t parallel_traces;

	bool is_shared; /* set by its user, if other jobs are on the same hardware */

	const char *error;
	double
		copy_seconds; /* since the last load began: in moving rows to it, and align's costs back */
};

ON_ANY_DEVICE uint32_t
divide_up(uint32_t value, uint32_t divisor)
{
	return (value + divisor - 1) / divisor;
}

ON_ANY_DEVICE uint32_t
round_up(uint32_t value, uint32_t multiple)
{
	return divide_up(value, multiple) * multiple;
}

ON_ANY_DEVICE uint32_t
min_u32(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

ON_ANY_DEVICE uint32_t
max_u32(uint32_t a, uint32_t b)
{
	return a > b ? a : b;
}

static inline size_t
trace_cell_count(const Trace *traces, size_t count)
{
	const Trace *last = &traces[count - 1];

	return last->cell + (last->to - last->keep);
}

#endif
