/*
 * Runs a SELECT through the executor, and hands on each row without keeping it.
 *
 * It does without SPI, which would plan the statement again under some settings, hides the running
 * plan, and prints our SQL in the context of the user's errors.
 */
#ifndef GPUSDTW_STATEMENT_H
#define GPUSDTW_STATEMENT_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

typedef struct Statement
{
	const char *select;
	const char *relation; /* the user's, for the context of errors */
	Query *query;         /* analyzed and rewritten; planning uses it up */
	PlannedStmt *plan;
	ParamListInfo constants; /* parameters that the planner sees, in place of the bytea; or NULL */
	const bool *has_enough;  /* or NULL; the visitor may set it, to end a run early */
} Statement;

/* It is called in a memory context that is reset after each row. */
typedef void (*RowVisitor)(void *argument, const NullableDatum *columns);

/* The statement may have one parameter, a bytea. It lives in the current memory context. */
extern Statement *statement_parse(const char *select, const char *relation);

/* The same, with these parameters. Those without PARAM_FLAG_CONST may change between runs. */
extern Statement *statement_parse_with(const char *select, const char *relation,
                                       ParamListInfo constants);

/* The plan does not depend on the parameter, which may be megabytes of queries. */
extern void statement_plan(Statement *statement, bool may_be_parallel);

/* Runs the plan under the active snapshot. `bytes` is the parameter, or NULL if there is none. */
extern void statement_visit(const Statement *statement, const void *bytes, RowVisitor visitor,
                            void *argument);

/* All three, with no parallel plan. The statement's only parameters are the constants, if any. */
extern void visit_rows(const char *select, ParamListInfo constants, const char *relation,
                       RowVisitor visitor, void *argument);

#endif
