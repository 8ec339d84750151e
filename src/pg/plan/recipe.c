/*
 * Expressions go into custom_exprs, where the planner finds their parameters and subplans. All else
 * goes into custom_private.
 */
#include "postgres.h"

#include "optimizer/clauses.h"
#include "optimizer/planmain.h"

#include "pg/plan/recipe.h"

enum
{
	ARGUMENTS,
	LIMIT,
	AT_MOST,
	BELOW,
	GATE
};

enum
{
	FUNCTION,
	HELD_COLUMNS,
	NUMBERS
};

enum
{
	TESTS_DISTANCE,
	LIMIT_IS_BOUND,
	KEEPS_TIES,
	SERIES_ARGUMENT,
	SERIES_COLUMN,
	SHARES_BY_CLAIMS,
	TRIES_CACHE,
	SKIPS_JIT
};

static List *
expressions_of(const Recipe *recipe)
{
	const Bounds *bounds = &recipe->bounds;

	return list_make5(recipe->arguments, bounds->limit, bounds->at_most, bounds->below,
	                  recipe->gate);
}

static List *
numbers_of(const Recipe *recipe)
{
	const int numbers[] = {
		[TESTS_DISTANCE] = recipe->bounds.tests_distance,
		[LIMIT_IS_BOUND] = recipe->bounds.limit_is_bound,
		[KEEPS_TIES] = recipe->bounds.keeps_ties,
		[SERIES_ARGUMENT] = recipe->series_argument,
		[SERIES_COLUMN] = recipe->series_column,
		[SHARES_BY_CLAIMS] = recipe->shares_by_claims,
		[TRIES_CACHE] = recipe->tries_cache,
		[SKIPS_JIT] = recipe->skips_jit,
	};
	List *list = NIL;

	for (size_t at = 0; at < lengthof(numbers); at++)
		list = lappend_int(list, numbers[at]);
	return list;
}

CustomPath *
recipe_path(RelOptInfo *rel, const CustomPathMethods *methods, const Recipe *recipe,
            List *conditions, List *scan_targets)
{
	CustomPath *path = makeNode(CustomPath);
	CustomScan *draft = makeNode(CustomScan);

	draft->scan.plan.qual = conditions;
	draft->custom_scan_tlist = scan_targets;
	draft->custom_exprs = expressions_of(recipe);
	draft->custom_private =
		list_make3(list_make1_oid(recipe->function), recipe->held_columns, numbers_of(recipe));

	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;
	path->path.pathtarget = rel->reltarget;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->methods = methods;
	path->custom_private = list_make1(draft);
	return path;
}

CustomScan *
recipe_plan(PlannerInfo *root, const CustomPath *path, List *targets,
            const CustomScanMethods *methods)
{
	CustomScan *plan = copyObject(linitial_node(CustomScan, path->custom_private));

	plan->scan.plan.targetlist = targets;
	plan->flags = path->flags;
	plan->methods = methods;
	record_plan_function_dependency(root, recipe_of_plan(plan).function);
	return plan;
}

Recipe
recipe_of_plan(const CustomScan *plan)
{
	const List *expressions = plan->custom_exprs;
	const List *numbers = list_nth(plan->custom_private, NUMBERS);

	return (Recipe){
		.function = linitial_oid((List *) list_nth(plan->custom_private, FUNCTION)),
		.arguments = list_nth(expressions, ARGUMENTS),
		.bounds.limit = list_nth(expressions, LIMIT),
		.bounds.at_most = list_nth(expressions, AT_MOST),
		.bounds.below = list_nth(expressions, BELOW),
		.bounds.tests_distance = list_nth_int(numbers, TESTS_DISTANCE),
		.bounds.limit_is_bound = list_nth_int(numbers, LIMIT_IS_BOUND),
		.bounds.keeps_ties = list_nth_int(numbers, KEEPS_TIES),
		.gate = list_nth(expressions, GATE),
		.series_argument = list_nth_int(numbers, SERIES_ARGUMENT),
		.series_column = (AttrNumber) list_nth_int(numbers, SERIES_COLUMN),
		.held_columns = list_nth(plan->custom_private, HELD_COLUMNS),
		.shares_by_claims = list_nth_int(numbers, SHARES_BY_CLAIMS),
		.tries_cache = list_nth_int(numbers, TRIES_CACHE),
		.skips_jit = list_nth_int(numbers, SKIPS_JIT),
	};
}

bool
recipe_is_parallel_safe(PlannerInfo *root, const Recipe *recipe)
{
	return is_parallel_safe(root, (Node *) expressions_of(recipe));
}
