#ifndef GPUSDTW_JOIN_CASES_H
#define GPUSDTW_JOIN_CASES_H

#include <stdint.h>

extern void test_joins(uint32_t cases);

#endif
