/*
 * Expressions go into custom_exprs, where the planner finds their parameters and subplans. The held
 * columns go into custom_private, after a bytea that has the rest of the struct.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/planmain.h"
#include "utils/builtins.h"

#include "pg/base/compat.h"
#include "pg/plan/recipe.h"

enum
{
	ARGUMENTS,
	LIMIT,
	AT_MOST,
	BELOW,
	GATE,
	MAX_DISTANCE,
	KEYS,
	CONDITIONS
};

static List *
expressions_of(const Recipe *recipe)
{
	const Bounds *bounds = &recipe->bounds;
	const Choice *choice = &recipe->choice;

	return list_concat(
		list_make5(recipe->arguments, bounds->limit, bounds->at_most, bounds->below, recipe->gate),
		list_make3(choice->max_distance, choice->keys, choice->conditions));
}

CustomPath *
recipe_path(RelOptInfo *rel, const CustomPathMethods *methods, const Recipe *recipe,
            List *conditions, List *scan_targets)
{
	CustomPath *path = makeNode(CustomPath);
	CustomScan *draft = makeNode(CustomScan);
	Datum bytes = PointerGetDatum(cstring_to_text_with_len((const char *) recipe, sizeof(Recipe)));

	draft->scan.plan.qual = conditions;
	draft->custom_scan_tlist = scan_targets;
	draft->custom_exprs = expressions_of(recipe);
	draft->custom_private = list_make2(makeConst(BYTEAOID, -1, InvalidOid, -1, bytes, false, false),
	                                   recipe->held_columns);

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
	Recipe recipe;

	memcpy(&recipe,
	       VARDATA(DatumGetPointer(linitial_node(Const, plan->custom_private)->constvalue)),
	       sizeof(Recipe));
	recipe.held_columns = lsecond(plan->custom_private);
	recipe.arguments = list_nth(expressions, ARGUMENTS);
	recipe.bounds.limit = list_nth(expressions, LIMIT);
	recipe.bounds.at_most = list_nth(expressions, AT_MOST);
	recipe.bounds.below = list_nth(expressions, BELOW);
	recipe.gate = list_nth(expressions, GATE);
	recipe.choice.max_distance = list_nth(expressions, MAX_DISTANCE);
	recipe.choice.keys = list_nth(expressions, KEYS);
	recipe.choice.conditions = list_nth(expressions, CONDITIONS);
	return recipe;
}

bool
recipe_is_parallel_safe(PlannerInfo *root, const Recipe *recipe)
{
	return is_parallel_safe(root, (Node *) expressions_of(recipe));
}
