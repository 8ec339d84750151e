/* Cases for 'window' and 'shape' search, and for its group bound. */
#ifndef GPUSDTW_WINDOW_CASES_H
#define GPUSDTW_WINDOW_CASES_H

#include <stdint.h>

/* Gives the case in hand random gains, after its last query. */
extern void pick_gains(void);

extern void test_windows(uint32_t cases);

#endif
