/*
 * Before a support function sees a SELECT, the planner has made semi-joins and anti-joins of its IN
 * and EXISTS conditions. These functions turn such joins back into conditions.
 */
#ifndef GPUSDTW_SUBLINKS_H
#define GPUSDTW_SUBLINKS_H

#include "nodes/parsenodes.h"

/* The only item of a FROM clause, apart from such joins, or 0. */
extern Index only_item_of(const Node *from);

/* Returns the conditions that AND joins, at any depth. */
extern List *conjuncts_of(Node *condition);

/* Leaves a query with its only item. Returns its conditions, apart from those it adds to `joins`.
 */
extern List *take_conditions(Query *query, List **joins);

/* If the item was the only one of an EXISTS, this moves it back there, and returns true. */
extern bool restore_exists(Query *query, Index item);

/* For a LIMIT or an OFFSET. */
extern Node *count_constant(int64 count);

#endif
