/* Compares all pairs of windows with warping, a swath of tiles at a time. */
#ifndef GPUSDTW_WARPED_SWEEP_H
#define GPUSDTW_WARPED_SWEEP_H

#include "engine/profile/comparison.h"

/* The windows of one swath. */
#define WARPED_SWATH_WINDOWS (SIEVE_ROWS * GROUP_WINDOWS)

/*
 * Offers each compared window in the range, and each of its later neighbours, to the other. The
 * range starts at a multiple of WARPED_SWATH_WINDOWS, and is rounded up to one.
 */
extern void sweep_warped(Comparison *comparison, uint32_t from, uint32_t to);

#endif
