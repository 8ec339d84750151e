/*
 * The CPU kernels of one instruction set.
 *
 * For score and trace, the query is dealt out in strips, one to each SIMD lane. A step takes every
 * lane STEP_COLUMNS further along the stream, and each lane runs one step behind the lane above it,
 * whose bottom row it needs. So lanes are full whatever the lengths of the rows.
 */
#ifndef GPUSDTW_KERNELS_H
#define GPUSDTW_KERNELS_H

#include "cpu/base/window_kernels.h"
#include "engine/join/grid_index.h"
#include "engine/search/band.h"
#include "engine/search/trace.h"
#include "engine/search/walk.h"

#define STEP_COLUMNS 8
#define BLOCK_STEPS (BLOCK_COLUMNS / STEP_COLUMNS)

/* The work between two checks for a cancel. */
#define POLL_CELLS (UINT32_C(1) << 23)

/* The state between steps is an array of vectors, in this order. */
enum
{
	FRONT_SAMPLES = 0,                           /* those that each lane has just used */
	FRONT_BOTTOM = FRONT_SAMPLES + STEP_COLUMNS, /* each lane's last row, under them */
	FRONT_CORNER = FRONT_BOTTOM + STEP_COLUMNS,  /* the cell above each lane's last column */
	FRONT_COLUMN = FRONT_CORNER + 1              /* that column: a vector for each row */
	/* Then FRONT_SAMPLES again, for each channel after the first. */
	/* Under limited warping all of that follows once more, for the cells' paired paths. */
};

typedef struct Wave
{
	const float *query;  /* for each channel, a vector for each row of a lane, and one more */
	uint32_t rows;       /* that every lane has */
	uint32_t long_lanes; /* the first lanes, which have one more */
	uint32_t plane;
	uint32_t paired; /* the vectors of the front before its paired paths */
	Options options;
	float *front;
	uint32_t *starts; /* of the paths to the front's cells; for tracing only */
} Wave;

/* The first of the front's vectors that hold the channel's samples. */
static inline size_t
front_samples(const Wave *wave, size_t channel)
{
	size_t column_end = FRONT_COLUMN + wave->rows + (wave->long_lanes > 0);

	return channel == 0 ? FRONT_SAMPLES : column_end + (channel - 1) * STEP_COLUMNS;
}

/* Some of a walk's stretches, for one thread. */
typedef struct WalkTask
{
	Walk walk; /* with at least one stretch */
	Options options;
	const float *stream;
	Trails trails;  /* empty at first, with room for every stretch */
	float *scratch; /* of walk_scratch_size floats */
} WalkTask;

static inline size_t
walk_scratch_size(const Walk *walk, uint32_t lanes)
{
	return (1 + (size_t) walk->strips * lanes) * 2 * STRIP_POINTS;
}

/* Normalized values. Each channel is `stride` after the last; MAX_LANES more must be readable. */
typedef struct Side
{
	const float *values;
	uint32_t length;
	uint32_t stride;
} Side;

/* A query, and a series in each lane to align it with end to end. */
typedef struct Bundle
{
	Options options; /* its radius is a number, or UNBOUNDED */
	const float *points;
	uint32_t point_count;
	uint32_t lengths[MAX_LANES];
	uint32_t shortest;
	uint32_t longest;
	float limit;    /* finite; a cost above it may be given as any other that is */
	float *scratch; /* aligned, with bundle_size floats for each lane */
} Bundle;

static inline size_t
bundle_size(uint32_t channels, uint32_t point_count, uint32_t longest)
{
	size_t steps = divide_up(longest, STEP_COLUMNS);

	return steps * STEP_COLUMNS * channels + (steps + 1) + point_count;
}

typedef struct Kernels
{
	const char *name;
	uint32_t lanes;
	bool (*supported)(void);

	/* Both feed the first lane from stream[lead], and report what comes out of the last. */
	float (*score)(const Wave *wave, const float *stream, uint32_t lead, uint32_t steps);
	void (*trace)(const Wave *wave, const float *stream, uint32_t lead, uint32_t steps,
	              Cell *cells);

	void (*walk)(WalkTask *task, Host *host);

	/* Measures a chunk of a series. */
	Moments (*measure)(const float *values, uint32_t count);
	void (*scale)(const float *values, uint32_t count, Scale scale, float *result);

	/* Copies values, with gaps as +Infinity. Returns false if a sample is above MAX_MAGNITUDE. */
	bool (*copy)(const float *values, uint32_t count, float *result);

	/* These take positions [from, to) of the pyramid's series; `from` starts a run. */
	void (*tally)(const Pyramid *pyramid, uint32_t from, uint32_t to);
	void (*slide)(const Pyramid *pyramid, uint32_t width, uint32_t from, uint32_t to,
	              float *result);

	/* A lower bound on the cost of a whole series. Each channel has an envelope's count. */
	float (*bound_row)(const Bundle *bundle, Envelope envelope, Side row);

	/* Each lane's series starts at that place of the stream. */
	void (*align_rows)(const Bundle *bundle, Host *host, Envelope envelope, Side stream,
	                   const uint32_t *starts, float *costs);

	/*
	 * Computes `length` cells of an antidiagonal, and spoils up to MAX_LANES after them. Cell i has
	 * the i-th of both sides, and follows older[i], newer[i] and newer[i + 1] under free warping.
	 * `cells` may be `newer`.
	 */
	void (*diagonal)(const Options *options, Side points, Side samples, const float *older,
	                 const float *newer, float *cells);

	/*
	 * Gives each point of the tile a bit for each of the pack's that is within the limit, and
	 * returns whether any is. Both are aligned, and have PACK_POINTS coordinates for each
	 * dimension.
	 */
	bool (*compare_packs)(const JoinShape *shape, const double *tile, const double *pack,
	                      uint64_t *hits);

	const WindowKernels *windows;
	const struct ProfileKernels *profile;
} Kernels;

extern const Kernels kernels_avx512;
extern const Kernels kernels_avx2;
extern const Kernels kernels_neon;
extern const Kernels kernels_portable;

/* All that this build has, fastest first, and then NULL. */
extern const Kernels *const all_kernels[];

/* The fastest that this processor runs. */
extern const Kernels *best_kernels(void);

static inline double
sum_slots(double *slots)
{
	for (int half = ZSCORE_SLOTS / 2; half > 0; half /= 2)
		for (int slot = 0; slot < half; slot++)
			slots[slot] += slots[slot + half];
	return slots[0];
}

#endif
