#include "postgres.h"

#include "commands/explain.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "pg/base/series.h"
#include "pg/plan/node.h"

/* A constant is shown as a user would write it, without a cast. */
static char *
show(Node *expression, List *context)
{
	const Const *constant = (const Const *) expression;
	Oid output;
	bool is_varlena;
	char *text;

	if (!IsA(expression, Const))
		return deparse_expression(expression, context, true, false);
	if (constant->constisnull)
		return "NULL";
	getTypeOutputInfo(constant->consttype, &output, &is_varlena);
	text = OidOutputFunctionCall(output, constant->constvalue);
	return is_number_type(constant->consttype) ? text : quote_literal_cstr(text);
}

/* The query is left out, because it may have thousands of points. */
static bool
is_shown(Argument argument, const Node *value)
{
	return argument != UNNAMED_ARGUMENT && argument != ARGUMENT_QUERY &&
	       argument != ARGUMENT_SERIES && argument != ARGUMENT_A && argument != ARGUMENT_B &&
	       !(IsA(value, Const) && ((const Const *) value)->constisnull);
}

static void
explain_options(const NodeState *node, List *context, ExplainState *es)
{
	const Argument *positions = argument_positions(&node->call->declaration);
	List *options = NIL;
	ListCell *cell;

	foreach (cell, node->recipe.arguments)
	{
		Argument argument = positions[foreach_current_index(cell)];

		if (is_shown(argument, lfirst(cell)))
			options = lappend(options, psprintf("%s => %s", argument_name(argument),
			                                    show(lfirst(cell), context)));
	}
	ExplainPropertyText("Function", node->call->function->symbol, es);
	if (options != NIL)
		ExplainPropertyList("Options", options, es);
}

static void
explain_bound(const NodeState *node, List *context, ExplainState *es)
{
	const Bounds *bounds = &node->recipe.bounds;
	const Choice *choice = &node->recipe.choice;
	List *parts = NIL;
	ListCell *cell;

	if (bounds->limit_is_bound || (choice->has_limit && bounds->limit != NIL))
		parts = list_make1(psprintf("nearest %s%s%s", show(linitial(bounds->limit), context),
		                            list_length(bounds->limit) > 1
		                                ? psprintf(" + %s", show(lsecond(bounds->limit), context))
		                                : "",
		                            bounds->keeps_ties ? " with ties" : ""));

	if (choice->max_distance != NULL)
		parts = lappend(parts, psprintf("distance <= %s", show(choice->max_distance, context)));
	if (choice->keys != NULL)
		parts = lappend(parts, psprintf("keys %s", show(choice->keys, context)));

	/* A Search Function, which has no child, leaves these to its filter. */
	if (outerPlanState(node) != NULL)
	{
		foreach (cell, bounds->at_most)
			parts = lappend(parts, psprintf("distance <= %s", show(lfirst(cell), context)));
		foreach (cell, bounds->below)
			parts = lappend(parts, psprintf("distance < %s", show(lfirst(cell), context)));
	}
	ExplainPropertyList("Bound", parts != NIL ? parts : list_make1("none"), es);
}

static void
explain_statistics(const Statistics *statistics, ExplainState *es)
{
	if (statistics->device[0] != '\0')
		ExplainPropertyText(
			"Device", psprintf("%s (%s)", statistics->on_gpu ? "gpu" : "cpu", statistics->device),
			es);
	ExplainPropertyInteger("Readers", NULL, statistics->readers, es);
	if (statistics->index_rows + statistics->table_rows > 0)
	{
		ExplainPropertyInteger("Index Rows", NULL, statistics->index_rows, es);
		ExplainPropertyInteger("Table Rows", NULL, statistics->table_rows, es);
	}
	ExplainPropertyInteger("Rows Searched", NULL, statistics->rows, es);
	ExplainPropertyInteger("Samples Searched", NULL, statistics->samples, es);
	if (statistics->prunable_cells > 0)
		ExplainPropertyFloat("Computed Share", NULL, statistics_computed_share(statistics), 3, es);
	if (statistics->windows > 0)
		ExplainPropertyFloat("Aligned Share", NULL,
		                     statistics->aligned_windows / statistics->windows, 6, es);
	ExplainPropertyInteger("Cache Hits", NULL, statistics->cache_hits, es);
	if (!es->timing)
		return;
	ExplainPropertyFloat("Read Time", "ms", 1000 * statistics->read_seconds, 3, es);
	ExplainPropertyFloat("Copy Time", "ms", 1000 * statistics->copy_seconds, 3, es);
	ExplainPropertyFloat("Kernel Time", "ms", 1000 * statistics->kernel_seconds, 3, es);
}

void
explain_node(CustomScanState *scan, List *ancestors, ExplainState *es)
{
	const NodeState *node = (const NodeState *) scan;
	List *context = set_deparse_context_plan(es->deparse_cxt, scan->ss.ps.plan, ancestors);
	Statistics statistics = node->statistics;

	explain_options(node, context, es);
	explain_bound(node, context, es);
	if (node->recipe.gate != NIL)
		ExplainPropertyText("One-Time Filter",
		                    show((Node *) make_ands_explicit(node->recipe.gate), context), es);
	if (node->recipe.choice.conditions != NIL)
		ExplainPropertyText(
			"Choice", show((Node *) make_ands_explicit(node->recipe.choice.conditions), context),
			es);
	if (node->unfinished != NULL)
		statistics_add_run(&statistics, node->unfinished);
	if (es->analyze && statistics.readers > 0)
		explain_statistics(&statistics, es);
}
