/* The cost and the path of one pair of series, in memory that is linear in their lengths. */
#ifndef GPUSDTW_PAIR_H
#define GPUSDTW_PAIR_H

#include "cpu/base/buffer.h"
#include "cpu/base/kernels.h"

typedef struct Pair
{
	const Kernels *kernels;
	Host *host;
	Options options; /* its radius is a number, or UNBOUNDED */
	Side reversed;   /* the query, from reverse_query */
	Side series;
} Pair;

/* A cell of the cost matrix, 0-based. */
typedef struct Place
{
	int32_t point;
	int32_t sample;
} Place;

/* It keeps its memory for the next path. */
typedef struct WarpingPath
{
	const Place *places; /* from the first cell to the last */
	uint32_t length;
	float cost;
	AlignedBuffer place_buffer, diagonal_buffer, cell_buffer;
} WarpingPath;

/* `room` needs length * channels + MAX_LANES floats. */
extern Side reverse_query(const float *points, uint32_t length, uint32_t channels, float *room);

/* In floats, for pair_cost. */
extern size_t pair_scratch_size(uint32_t shorter_length);

/*
 * For free warping. A cost above the limit may be given as infinite. It allocates nothing, so a
 * task may call it.
 */
extern float pair_cost(const Pair *pair, float limit, float *scratch);

/* Neither series may have a gap, and some path must have a finite cost. */
extern void pair_trace(const Pair *pair, WarpingPath *path);

#endif
