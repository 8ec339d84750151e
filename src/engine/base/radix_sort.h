#ifndef GPUSDTW_RADIX_SORT_H
#define GPUSDTW_RADIX_SORT_H

#include <stdint.h>

#include "engine/base/host.h"

/*
 * Sorts by bits [low_bit, end_bit), and keeps the order of equals. It takes an array in the host's
 * memory, and returns that or one in its place.
 */
extern uint64_t *radix_sort(Host *host, uint64_t *values, size_t count, int low_bit, int end_bit);

#endif
