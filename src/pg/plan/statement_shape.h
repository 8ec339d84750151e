/* What a statement's ORDER BY, LIMIT and conditions say about the matches that it needs. */
#ifndef GPUSDTW_STATEMENT_SHAPE_H
#define GPUSDTW_STATEMENT_SHAPE_H

#include "pg/plan/recipe.h"

/* False if it locks or changes the rows that it reads, and so may have to check one again. */
extern bool only_reads_rows(const PlannerInfo *root);

/* Whether the expression has one value for a whole run of this query level. */
extern bool is_same_for_all_rows(Node *expression);

/* The first item of ORDER BY, or NULL. */
extern TargetEntry *first_sort_key(const PlannerInfo *root);

/* Whether ORDER BY begins with this distance, nearest first and NULL last. */
extern bool is_sorted_by(const PlannerInfo *root, const Expr *distance);

/* The relation's paths that give its rows in the order of the first of these keys. */
extern List *presorted_paths(const RelOptInfo *rel, List *keys);

/* Whether each row of the FROM and WHERE clauses is one row that LIMIT counts. */
extern bool limit_counts_rows(const PlannerInfo *root);

/* Fills in the limit and keeps_ties. Whether that is a bound is for the caller to say. */
extern Bounds bounds_of_limit(const PlannerInfo *root);

typedef enum BoundKind
{
	BOUND_AT_MOST,
	BOUND_BELOW,
	BOUND_EQUAL
} BoundKind;

/* The float8 that the condition keeps the distance within, or NULL. `kind` may be NULL. */
extern Node *compared_bound(const Expr *condition, const Expr *distance, BoundKind *kind);

/*
 * Takes the RestrictInfos on a function's rows. Adds those that are upper bounds on the distance to
 * `bounds`, and returns those that say more than that about a row.
 */
extern List *take_distance_bounds(List *restrictions, const Expr *distance, Bounds *bounds);

/* Whether the expression reads that column, or its whole row. */
extern bool reads_column(Node *expression, const Var *column);

/* The RestrictInfos' conditions that differ from row to row, in the order of a scan's tests. */
extern List *ordered_conditions(PlannerInfo *root, List *restrictions);

/* Whether this query level sorts or aggregates its rows, so that it cannot stop at the first few.
 */
extern bool reads_all_rows_first(const PlannerInfo *root);

/* For an outer query: the subquery in its FROM clause that is being planned now, or NULL. */
extern const RelOptInfo *subquery_in_planning(const PlannerInfo *root);

#endif
