/* The bad rows that a standing query passes over, so that one series cannot stop the others. */
#ifndef GPUSDTW_FAULTS_H
#define GPUSDTW_FAULTS_H

#include "nodes/pg_list.h"

#include "pg/base/keys.h"

typedef struct Faults
{
	MemoryContext context;
	List *sentences; /* the first few, each once */
	bool has_more;
	double greatest_value; /* in magnitude; a reader yields greater ones as they are */
} Faults;

/* The complaint follows the series' name: "has a row with no time". */
extern void faults_note(Faults *faults, KeyType type, NullableDatum key, const char *complaint);

/* Gives one WARNING, if any was noted. */
extern void faults_warn(const Faults *faults);

#endif
