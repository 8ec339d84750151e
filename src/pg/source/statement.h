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
#include "utils/queryenvironment.h"

typedef struct Statement
{
	const char *select;
	const char *context; /* of errors: it names the user's relation */
	Query *query;        /* analyzed and rewritten; planning uses it up */
	PlannedStmt *plan;
	ParamListInfo parameters; /* or NULL; those without PARAM_FLAG_CONST may change between runs */
	const bool *has_enough;   /* or NULL; the visitor may set it, to end a run early */
} Statement;

/* It is called in a memory context that is reset after each row. */
typedef void (*RowVisitor)(void *argument, const NullableDatum *columns);

/* A list of one parameter, on which no plan depends, because it may be megabytes of queries. */
extern ParamListInfo bytea_parameter(const void *bytes);

/* Lets the statements that have these parameters select from rows that are in no table. */
extern void offer_rows(ParamListInfo parameters, QueryEnvironment *rows);

/* The statement lives in the current memory context. */
extern Statement *statement_parse(const char *select, const char *relation,
                                  ParamListInfo parameters);
extern void statement_plan(Statement *statement, bool may_be_parallel);

/* Runs the plan under the active snapshot. */
extern void statement_visit(const Statement *statement, RowVisitor visitor, void *argument);

/* All three, with no parallel plan. */
extern void visit_rows(const char *select, ParamListInfo constants, const char *relation,
                       RowVisitor visitor, void *argument);

#endif
