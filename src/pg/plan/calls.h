/* The functions whose calls a node can take over: knowing one in a statement, and making it. */
#ifndef GPUSDTW_CALLS_H
#define GPUSDTW_CALLS_H

#include "nodes/execnodes.h"
#include "nodes/parsenodes.h"

#include "pg/base/options.h"

/* A guess, for a search by distance alone. People choose a distance that few matches are within. */
#define USUAL_MATCHES_IN_RELATION 1000

typedef enum CallKind
{
	CALL_OF_SOURCE, /* sdtw_search and its kin, whose key is the column before the distance */
	CALL_OF_BATCH,  /* the same, for a relation of queries */
	CALL_OF_SERIES, /* sdtw_match */
	CALL_OF_PAIR    /* dtw_distance and its operator */
} CallKind;

typedef struct SearchFunction
{
	const char *symbol; /* in the library, which is also its name in messages */
	CallKind kind;
	bool is_whole;
	uint32 default_k;
	AttrNumber distance_column; /* of a function that returns rows */
} SearchFunction;

/*
 * Returns NULL for any other function. A Batched Search makes no call, so it is also NULL for
 * sdtw_match and dtw_distance if they have been given settings or a definer.
 */
extern const SearchFunction *search_function(Oid id);

/* The function's call that a FROM item consists of, or NULL. */
extern FuncExpr *search_call_of(const RangeTblEntry *item);

/* Counts from 0, or returns -1 if the function lacks that argument. */
extern int position_of_argument(Oid id, Argument argument);

extern bool is_pair_call(const Node *expression);

/* Whether the call names none of the arguments that take the place of the default k. */
extern bool takes_default_k(const Arguments *arguments);

/* False if one of those is a constant other than NULL. */
extern bool may_take_default_k(const FuncExpr *call);

typedef struct Call
{
	const SearchFunction *function;
	FunctionCallInfo fcinfo;
	List *arguments;      /* their ExprStates */
	FmgrInfo declaration; /* fcinfo's has no room for ours if the function has settings */
} Call;

/* Raises the executor's error if the user may not run the function. */
extern Call *call_begin(Oid id, List *arguments, PlanState *node);

/* Fills in fcinfo, with values in the current memory context. */
extern Arguments call_evaluate(Call *call, ExprContext *context);

/* Raises the errors that the function would. */
extern Options call_options(const Call *call, const Arguments *arguments);

extern NullableDatum call_invoke(Call *call);

#endif
