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

/*
 * Takes the RestrictInfos on a function's rows. Adds those that are upper bounds on the distance to
 * `bounds`, and returns the others that differ from row to row.
 */
extern List *take_distance_bounds(List *restrictions, const Var *distance, Bounds *bounds);

/* Whether the expression reads that column, or its whole row. */
extern bool reads_column(Node *expression, const Var *column);

/* The RestrictInfos' conditions that differ from row to row, in the order of a scan's tests. */
extern List *ordered_conditions(PlannerInfo *root, List *restrictions);

#endif
