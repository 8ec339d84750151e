/* The paths of a Batched Search, which goes over the join of everything else in its statement. */
#ifndef GPUSDTW_SEARCH_PATH_H
#define GPUSDTW_SEARCH_PATH_H

#include "pg/plan/recipe.h"

typedef struct SearchDraft
{
	Recipe recipe;     /* without what depends on the child */
	RelOptInfo *input; /* the rows to search */
	Expr *series;      /* of one of those */
	List *conditions;  /* on the matches */
	List *held;        /* the columns of `input` that those or the output need */
	List *results;     /* the distance, and then any positions */
	PathTarget *output;
	double rows; /* before any bound */
} SearchDraft;

/* Takes the call's series as the draft's. False if another argument differs from row to row. */
extern bool draft_take_call(SearchDraft *draft, const FuncExpr *call, int series_argument);

/* The same for dtw_distance, which also becomes the draft's result. */
extern bool draft_take_pair(SearchDraft *draft, FuncExpr *call);

/* Adds the columns that an expression needs to `held`. False if one is not to be had. */
extern bool draft_hold_columns(SearchDraft *draft, Node *expression);

/* Makes the search the only path of `top`: the statement's whole FROM clause, or one table. */
extern void use_batched_search(PlannerInfo *root, RelOptInfo *top, const SearchDraft *draft);

/* Undoes what that did to a partitioned table, once the planner has left its paths alone. */
extern void restore_partitions(RelOptInfo *top);

/* The call of dtw_distance that a statement with a LIMIT is sorted by, or NULL. */
extern FuncExpr *nearest_call(const PlannerInfo *root);

/* These do all that for the statements that they know, and return whether this is one. */
extern bool plan_matches(PlannerInfo *root, RelOptInfo *top);
extern bool plan_nearest(PlannerInfo *root, RelOptInfo *top);

/* Likewise, for a table with a bound on dtw_distance. Returns whether it has taken the LIMIT too.
 */
extern bool plan_threshold(PlannerInfo *root, RelOptInfo *rel);

#endif
