/* The two nodes, and what they do alike: their call, its bounds, their NOTICE and their rows. */
#ifndef GPUSDTW_NODE_H
#define GPUSDTW_NODE_H

#include "pg/parallel/reader.h"
#include "pg/plan/calls.h"
#include "pg/plan/recipe.h"

/* It searches the series of its child's rows in batches. */
#define SEARCH_NODE_NAME "gpusdtw Batched Search"
extern const NodeKind search_node;

/* It stands in for the Function Scan of a search function. */
#define FUNCTION_NODE_NAME "gpusdtw Search Function"
extern const NodeKind function_node;

/* If the relation is a call of a search function, this makes a Search Function its only path. */
extern void plan_function(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *item);

/* The first member of each node's state. */
typedef struct NodeState
{
	Reader reader; /* a Search Function has no child, and uses only its scan */
	Recipe recipe;
	Call *call;
	List *limit; /* these three are the ExprStates of the recipe's bounds */
	List *at_most;
	List *below;
	Statistics statistics;        /* of all its runs, for EXPLAIN ANALYZE */
	const Statistics *unfinished; /* or NULL; those of a run that may yet go on */
	bool has_noticed;
	bool (*next)(struct NodeState *node); /* fills the scan slot, or returns false at the end */
} NodeState;

/* The values of the bounds in one run. */
typedef struct Wanted
{
	uint32 limit;        /* with the offset, or UNBOUNDED */
	double max_distance; /* inclusive; negative if no match can pass, and infinite if all can */
} Wanted;

extern void node_begin(NodeState *node, bool (*next)(NodeState *node));

extern Wanted node_evaluate_bounds(const NodeState *node);

/*
 * For a run that took the default k, and in which a k-th match was within max_distance. It gives
 * the NOTICE, once, if the statement asks for more than the rows that were found.
 */
extern void node_notice_cut(NodeState *node, Wanted wanted, int64 found);

/* Returns the next scan tuple that passes the node's conditions, projected. */
extern TupleTableSlot *node_next_row(CustomScanState *custom);

extern void explain_node(CustomScanState *scan, List *ancestors, struct ExplainState *es);

#endif
