/* Builds one case at a time, and checks every device against the reference on it. */
#ifndef GPUSDTW_CASES_H
#define GPUSDTW_CASES_H

#include "cpu/base/kernels.h"
#include "engine/base/heap_host.h"
#include "engine/gpu_library.h"
#include "signals.h"

#define MAX_LIBRARIES 3

/* The checks of the current group of cases. With none, the group reports nothing. */
typedef struct Outcome
{
	int checks;
	int failures;
} Outcome;

/* A device under test: either kernels, or a GPU library. */
typedef struct Subject
{
	const char *name;
	const Kernels *kernels;
	unsigned threads;
	const GpuLibrary *library;
	SearchDevice *gpu;
	Outcome outcome;
} Subject;

extern Subject subjects[];
extern int subject_count;
extern HeapHost heap;

/* The case in hand. Its options may be changed until its first query or row is added. */
extern Job job;
extern JobQuery queries[];
extern Match expected[];
extern Outcome accuracy; /* of the reference itself */

/* If set, each device prunes a subsequence search even where that does not pay. */
extern bool prunes_always;
extern double skipped_cells; /* by all the devices so far */
extern double windows;
extern double aligned_windows;

/* Ends the program if a library cannot open its GPU. */
extern void choose_devices(char **libraries, int library_count);
extern uint32_t pick(uint32_t limit);
extern void begin_case(uint64_t seed, uint32_t k);

/* Both return the values, channel after channel, for the caller to change. */
extern float *add_query(Signal kind, uint32_t length);
extern float *add_row(Signal kind, uint32_t length);

/* Adds a query that competes with the one before. */
extern float *add_rival(Signal kind, uint32_t length, float multiplier);

/* After the last query. Returns the gains, for the caller to fill. */
extern float *add_gains(void);

extern void add_gaps(float *values, uint32_t length);

/* A sawtooth, which is flat if its period is 1, with a few gaps and spikes. */
extern void repeat_values(float *values, uint32_t count, uint32_t period, uint32_t breaks);

/* Returns `holds`. */
extern bool record_check(Outcome *outcome, bool holds);

/* False if ENGINE_TEST_CELLS leaves out a case that takes the reference about this many cells. */
extern bool admit_case(double cells);

/* Returns whether the case was admitted. */
extern bool check_case(uint32_t number, uint32_t row_out_of_range);

/*
 * For one contest. Compares every device with an exhaustive search on the first. If it is bounded,
 * the bound is the cost of the last match, which then ties with the limit.
 */
extern void check_without_bounds(uint32_t number, bool is_bounded);

/* For the first query and row, as they stand. Only the CPU traces paths. */
extern void check_path(uint32_t number);

extern void end_group(const char *group);

/* Prints the totals, and returns the exit status. */
extern int end_tests(void);

#endif
