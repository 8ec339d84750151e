/* DTW barycenter averaging (DBA; Petitjean, Ketterlin and Gançarski 2011). */
#ifndef GPUSDTW_BARYCENTER_H
#define GPUSDTW_BARYCENTER_H

#include "cpu/search/pair.h"

/* It keeps its memory for the next average. */
typedef struct Averager
{
	const Kernels *kernels;
	Host *host;
	Options options; /* as a Pair's, and Euclidean */
	WarpingPath path;
	AlignedBuffer reversed_buffer, sum_buffer, count_buffer;
} Averager;

/*
 * Moves each point of the average to the mean of the samples that are aligned with it, until that
 * gains next to nothing. There must be a member.
 */
extern void refine_average(Averager *averager, const Side *members, size_t count, float *average,
                           uint32_t length);

/* Whether a sum of costs has fallen by enough to go on. */
static inline bool
has_improved(double before, double after)
{
	return after < before * (1 - 1e-6);
}

#endif
