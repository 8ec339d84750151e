/*
 * The SELECT whose only FROM item is a search with no k. Its WHERE clause and its LIMIT choose
 * among all the matches, and no other condition does.
 */
#ifndef GPUSDTW_CHOOSING_SELECT_H
#define GPUSDTW_CHOOSING_SELECT_H

#include "nodes/pathnodes.h"

/* For the support function, with the call that it is about to return. */
extern void mark_choosing_select(PlannerInfo *root, FuncExpr *call);

/* Whether that has marked this FROM item. */
static inline bool
is_chosen_from(const RangeTblEntry *item)
{
	return item->rtekind == RTE_FUNCTION && item->securityQuals != NIL;
}

/* Splits the RestrictInfos of a marked item. Returns those of its SELECT's own WHERE clause. */
extern List *take_own_restrictions(PlannerInfo *root, List *restrictions, List **others);

#endif
