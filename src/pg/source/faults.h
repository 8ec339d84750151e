/* The bad rows that a standing query passes over, so that one series cannot stop the others. */
#ifndef GPUSDTW_FAULTS_H
#define GPUSDTW_FAULTS_H

#include <math.h>

#include "nodes/pg_list.h"

#include "pg/base/keys.h"

typedef struct Faults
{
	MemoryContext context;
	List *sentences; /* the first few, each once */
	bool has_more;
	double greatest_value; /* in magnitude; a reader yields greater ones as they are */
	const float *gains;    /* unless NULL, a value times its channel's must be within that too */
} Faults;

static inline bool
is_in_range(const Faults *faults, size_t channel, double value)
{
	return fabs(value) <= faults->greatest_value &&
	       (faults->gains == NULL ||
	        fabsf((float) value * faults->gains[channel]) <= faults->greatest_value);
}

/* The complaint follows the series' name: "has a row with no time". */
extern void faults_note(Faults *faults, KeyType type, NullableDatum key, const char *complaint);

/* Gives one WARNING, if any was noted. */
extern void faults_warn(const Faults *faults);

#endif
