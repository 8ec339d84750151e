/* Plans for the statements that read a source, whose bulk the planner does not see. */
#ifndef GPUSDTW_WORKERS_H
#define GPUSDTW_WORKERS_H

#include "pg/source/statement.h"

typedef struct Readers
{
	int workers;

	/* Workers divide a table by heap page. If it has too few, each row goes to one of these. */
	int shares;

	/* The workers are for TOAST data alone: one process could soon read the pointers to it. */
	bool are_for_toast;

	/* Each worker could read all the pointers, and still spend most of its time on its values. */
	bool is_mostly_toast;
} Readers;

extern void install_planner_hook(void);

/* The size of what a search reads. */
typedef struct Bulk
{
	double pages; /* of the tables themselves */
	double bytes; /* with their TOAST data */
} Bulk;

/* Adds a relation, of whose rows only a share may be read. */
extern void measure_relation(Oid id, double share_read, Bulk *bulk);
extern Readers readers_of_bulk(Bulk bulk);

/* Sizes up the relations that a parsed statement reads. */
extern Readers choose_readers(const Statement *statement);

/* Raises an error unless the statement's first column is a call of this aggregate. */
extern void check_aggregate(const Statement *statement, char *schema, char *name, const Oid *types,
                            int type_count);

/* Plans the statement with that many workers and without JIT, and returns the top node. */
extern const Plan *plan_with_workers(Statement *statement, int workers);

#endif
