/* Plans for the statements that read a source, whose bulk the planner does not see. */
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

/* Raises an error unless the statement's first column is a call of this aggregate. */
extern void check_aggregate(SPIPlanPtr statement, char *schema, char *name, const Oid *types,
                            int type_count);

/* Makes the statement's generic plan now, with that many workers and without JIT, and returns it.
 */
extern const Plan *plan_with_workers(SPIPlanPtr statement, int workers);

#endif
