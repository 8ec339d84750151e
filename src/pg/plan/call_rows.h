/*
 * The rows of a Search Function's call. The node makes that call itself, so it can pass another k
 * than the one that was written, and the function need know nothing of the statement.
 *
 * A larger k or max_distance only adds rows at the end. So a node that has read all of them can ask
 * for more, and go on from where it was.
 */
#ifndef GPUSDTW_CALL_ROWS_H
#define GPUSDTW_CALL_ROWS_H

#include "utils/tuplestore.h"

#include "pg/plan/node.h"

typedef struct CallRows
{
	NodeState *node;
	TupleDesc columns; /* the function's own */
	TupleTableSlot *row;
	bool may_go_backward;

	/* The arguments are evaluated once for all the calls. */
	MemoryContext argument_context;
	bool has_arguments;
	bool takes_default_k;
	bool is_choosing; /* and the SELECT supplies one */
	uint32 written_k; /* UNBOUNDED if it does */

	Tuplestorestate *store; /* NULL until a call has been made */
	uint32 k;               /* these two are of that call */
	double max_distance;
} CallRows;

extern void call_rows_begin(CallRows *rows, NodeState *node, bool may_go_backward);

/* Does nothing if it has its arguments. */
extern void call_rows_evaluate(CallRows *rows, bool may_choose);

/* Replaces the rows. Only a choosing SELECT may give a finite distance, or an array of keys. */
extern void call_rows_ask(CallRows *rows, uint32 k, double max_distance, NullableDatum keys);

/* Whether a larger k, up to the written one, might give more. */
extern bool call_rows_may_be_cut(const CallRows *rows);

/* Puts the next row in `row`, or returns false. */
extern bool call_rows_step(CallRows *rows, bool is_forward);
extern double call_rows_distance(const CallRows *rows);

extern void call_rows_forget(CallRows *rows);

#endif
