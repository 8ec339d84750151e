#ifndef GPUSDTW_PROFILE_CASES_H
#define GPUSDTW_PROFILE_CASES_H

#include <stdint.h>

extern void test_profiles(uint32_t cases);

#endif
