/* Seeded signals, for tests and benchmarks. */
#ifndef GPUSDTW_SIGNALS_H
#define GPUSDTW_SIGNALS_H

#include <stdint.h>

typedef enum Signal
{
	SIGNAL_NOISE,
	SIGNAL_WALK,
	SIGNAL_BEATS,    /* like an ECG */
	SIGNAL_DIGITS,   /* a few whole numbers: ties everywhere */
	SIGNAL_PLATEAUS, /* long runs of them: matches of any length */
	SIGNAL_CONSTANT,
	SIGNAL_RAMP,
	SIGNAL_OFFSET, /* small changes on a large value */
	SIGNAL_KINDS
} Signal;

typedef uint64_t Random;

extern uint32_t random_below(Random *random, uint32_t limit);
extern void signal_fill(Random *random, Signal kind, float *values, uint32_t count);

#endif
