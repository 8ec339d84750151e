/* What the planner tells a node, and how that is kept in a plan that may be copied. */
#ifndef GPUSDTW_RECIPE_H
#define GPUSDTW_RECIPE_H

#include "nodes/extensible.h"

#include "pg/parallel/workers.h"

/* What the rest of the statement wants of the matches. No expression reads a row of it. */
typedef struct Bounds
{
	List *limit;         /* LIMIT and then any OFFSET, or NIL */
	List *at_most;       /* each x of a condition distance <= x */
	List *below;         /* each x of a condition distance < x */
	bool may_want_more;  /* than a default k gives, because it tests the matches */
	bool limit_is_bound; /* the statement returns no match but the nearest, up to its limit */
	bool keeps_ties;     /* and it must see all that tie with the last of those */
} Bounds;

/* Of the SELECT whose only FROM item is a call that may lack k: see choosing_select.h. */
typedef struct Choice
{
	bool applies;
	bool has_limit;     /* on the nearest matches. It is the bounds' limit, unless it is volatile */
	bool drops_matches; /* that the next two let through */
	Node *max_distance; /* or NULL; its value is NaN if the conditions do not bound the distance */
	Node *keys;         /* or NULL; an array that has each key that can pass */
	List *conditions;   /* all of its own, which come before the plan's */
} Choice;

typedef struct Recipe
{
	Oid function;
	List *arguments; /* with NULL for the series of a Batched Search */
	Bounds bounds;
	Choice choice; /* of a Search Function */
	bool is_rerun; /* likewise: the statement may read the same call again under another limit */

	/* The rest is for a Batched Search. */
	List *gate; /* conditions that are the same for all rows */
	int series_argument;
	AttrNumber series_column; /* of the child */
	List *held_columns;       /* of the child: those that come before the match's in a scan tuple */
	Division division;
	bool may_stop_early; /* the plan above may not read all its rows */
	bool skips_jit;      /* the statement is little but this search */
} Recipe;

/* Starts a path with the recipe, and the conditions and columns of its scan tuples. */
extern CustomPath *recipe_path(RelOptInfo *rel, const CustomPathMethods *methods,
                               const Recipe *recipe, List *conditions, List *scan_targets);

/* For PlanCustomPath. */
extern CustomScan *recipe_plan(PlannerInfo *root, const CustomPath *path, List *targets,
                               const CustomScanMethods *methods);

extern Recipe recipe_of_plan(const CustomScan *plan);

/* Whether a parallel worker may evaluate all its expressions. */
extern bool recipe_is_parallel_safe(PlannerInfo *root, const Recipe *recipe);

#endif
