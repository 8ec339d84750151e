#ifndef GPUSDTW_RADIX_SORT_H
#define GPUSDTW_RADIX_SORT_H

#include <stdint.h>

#include "engine/base/host.h"

/*
 * Sorts by bits [low_bit, end_bit), and keeps the order of equals. It takes an array in the host's
 * memory, and returns that or one in its place.
 */
extern uint64_t *radix_sort(Host *host, uint64_t *values, size_t count, int low_bit, int end_bit);

/* The same for records, by a field of 32 bits at that offset. A cost orders as its bits do. */
extern void radix_sort_records(Host *host, void *records, size_t count, size_t size, size_t offset);

#endif
