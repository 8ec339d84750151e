/*
 * Chooses a search's workers, and how they divide its rows. The planner cannot, because it does not
 * count TOAST data.
 */
#ifndef GPUSDTW_WORKERS_H
#define GPUSDTW_WORKERS_H

#include "nodes/pathnodes.h"

/* The size of what a search reads. */
typedef struct Bulk
{
	double pages; /* of the tables themselves */
	double bytes; /* with their TOAST data */
} Bulk;

/* Adds a relation, of whose rows only a share may be read. */
extern void measure_relation(Oid id, double share_read, Bulk *bulk);

/* Of the tables that hold the series of these rows, as far as they pass joins and conditions. */
extern Bulk measure_holders(PlannerInfo *root, const RelOptInfo *rows, Expr *series);

extern int count_workers(Bulk bulk);

/*
 * A parallel scan divides a table by heap page, but one page can point to a gigabyte of TOAST data.
 * So for such a table every reader reads all the pointers, and each value belongs to the first that
 * claims it. One that is busy with a long row leaves the next ones to the others.
 */
typedef enum Division
{
	DIVIDED_BY_CHILD,
	CLAIMED,
	CLAIMED_UNLESS_CACHED, /* one process could soon read the pointers, and needs no more then */

	/* For rows that belong together by key, each reader reads them all for each share it claims. */
	SHARE_FOR_EACH,
	SHARES_FOR_EACH /* there are few rows, and smaller shares even the work out */
} Division;

/* Returns the path that each reader should run for these rows, or NULL if one should read all. */
extern Path *divide_rows(PlannerInfo *root, const RelOptInfo *rows, Expr *series, Bulk bulk,
                         Division *division);

/* The same, into shares of the keys. */
extern Path *divide_keys(PlannerInfo *root, const RelOptInfo *rows, Expr *series, Bulk bulk,
                         Division *division);

/* Puts a Gather over a reader's path. */
extern Path *gather_readers(PlannerInfo *root, Path *reader, Bulk bulk);

/*
 * The planner offers no parallel scan of a table whose heap is small, so each reader would have to
 * read and join all its rows. This adds one, before the joins of a searched table are planned.
 */
extern void offer_divided_scan(PlannerInfo *root, RelOptInfo *table);

#endif
