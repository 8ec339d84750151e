/* The rows that a search of a relation returns. They are sorted, and spill past work_mem. */
#ifndef GPUSDTW_RESULTS_H
#define GPUSDTW_RESULTS_H

#include "fmgr.h"

#include "pg/search/best_matches.h"

typedef struct Results Results;

/* Each is the one before it, with one sort key less. */
typedef enum ResultOrder
{
	ORDER_BY_QUERY, /* queries that share a key stay apart */
	ORDER_BY_QUERY_KEY,
	ORDER_BY_DISTANCE /* for one query, so the function has no query_key */
} ResultOrder;

/* A function returns the first of these, as many as it has columns. */
enum
{
	QUERY_KEY_COLUMN,
	KEY_COLUMN,
	DISTANCE_COLUMN,
	START_COLUMN,
	END_COLUMN,
	START_AT_COLUMN,
	END_AT_COLUMN,
	QUERY_COLUMN, /* its number among all the queries */
	COLUMN_COUNT
};

extern Results *results_begin(FunctionCallInfo fcinfo, const Options *options, ResultOrder order);

/* May change the match's positions, and gives its start_at and end_at. */
typedef void (*Locator)(void *argument, Found *found, char *times[2]);

/* For a function that returns those two columns as well. */
extern void results_locate_with(Results *results, Locator locate, void *argument);

/* Names the next query of the next request. The key may be NULL. */
extern void results_add_query(Results *results, const char *key);

/* Returns findings that spill into the results whenever they outgrow work_mem. */
extern Findings *results_create_findings(Results *results, const Request *request);

/* Takes the findings of the current request. */
extern void results_end_request(Results *results, Findings *findings);

/* Gives the rows to the function's caller. */
extern BestRow results_end(Results *results);

/* In place of that, for a function that makes its own rows from them. */
typedef void (*ResultVisitor)(void *argument, Datum *values, bool *nulls);
extern void results_visit(Results *results, ResultVisitor visit, void *argument);

#endif
