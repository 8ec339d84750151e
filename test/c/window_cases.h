/* Cases for 'window' and 'shape' search, and for its group bound. */
#ifndef GPUSDTW_WINDOW_CASES_H
#define GPUSDTW_WINDOW_CASES_H

#include <stdint.h>

extern void test_windows(uint32_t cases);

#endif
