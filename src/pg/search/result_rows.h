/* The rows that a search of a relation returns. They are sorted, and spill past work_mem. */
#ifndef GPUSDTW_RESULT_ROWS_H
#define GPUSDTW_RESULT_ROWS_H

#include "fmgr.h"

#include "pg/search/best_matches.h"

typedef struct ResultRows ResultRows;

typedef enum ResultOrder
{
	ORDER_BY_QUERY, /* queries that share a key stay apart */
	ORDER_BY_QUERY_KEY,
	ORDER_BY_DISTANCE_AND_QUERY_KEY, /* for queries that compete */
	ORDER_BY_DISTANCE,               /* for one query, so the function has no query_key */
	ORDER_BY_TIME /* within each key, for alerts, which have no positions either */
} ResultOrder;

/* A function returns the first of these that its order has, as many as it has columns. */
enum
{
	QUERY_KEY_COLUMN,
	KEY_COLUMN,
	DISTANCE_COLUMN,
	START_COLUMN,
	END_COLUMN,
	START_AT_COLUMN,
	END_AT_COLUMN,
	ELEMENT_COLUMN, /* where it ends in its array, which orders matches that have no position */
	QUERY_COLUMN,   /* its number among all the queries */
	COLUMN_COUNT
};

extern ResultRows *result_rows_begin(FunctionCallInfo fcinfo, const Options *options,
                                     ResultOrder order);

/* For the source's positions and times. A position beyond an integer is NULL. */
extern void result_rows_locate_in(ResultRows *rows, const Source *source);

/* Names the next query of the next request. The key may be NULL. */
extern void result_rows_add_query(ResultRows *rows, const char *key);

/* The same for each of a query's scales, which are the builder's queries from `first` on. */
extern void result_rows_add_scales(ResultRows *rows, const char *key, const RequestBuilder *builder,
                                   uint32 first);

/* Returns an empty list that spills into the rows whenever it outgrows work_mem. */
extern BestMatches *result_rows_create_matches(ResultRows *rows, const Request *request);

/* Takes one match of the current request, and locates it at once. */
extern void result_rows_add(ResultRows *rows, const KeyedMatch *match);

/* The same for one that a shard has located. */
extern void result_rows_add_located(ResultRows *rows, const KeyedMatch *match, Location start,
                                    Location end);

/* Takes the best matches of the current request. */
extern void result_rows_end_request(ResultRows *rows, BestMatches *best);

/* Gives the rows to the function's caller. */
extern void result_rows_end(ResultRows *rows);

/* In place of that, for a function that makes its own rows from them. */
typedef void (*ResultVisitor)(void *argument, Datum *values, bool *nulls);
extern void result_rows_visit(ResultRows *rows, ResultVisitor visit, void *argument);

#endif
