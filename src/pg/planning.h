/* Parallel plans for tables whose bulk is in TOAST, which the planner does not see. */
#ifndef GPUSDTW_PLANNING_H
#define GPUSDTW_PLANNING_H

#include "executor/spi.h"

typedef struct Readers
{
	int workers;

	/* Workers divide a table by heap page. If it has too few, each row goes to one of these. */
	int shares;
} Readers;

extern void install_planner_hook(void);

/* Sizes up the relations that a prepared statement reads. */
extern Readers choose_readers(SPIPlanPtr statement);

/* Makes the statement's generic plan now, with that many workers and without JIT. */
extern void plan_with_workers(SPIPlanPtr statement, int workers);

#endif
