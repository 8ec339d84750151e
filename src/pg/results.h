/* The rows that a search of a relation returns. They are sorted, and spill past work_mem. */
#ifndef GPUSDTW_RESULTS_H
#define GPUSDTW_RESULTS_H

#include "fmgr.h"

#include "pg/findings.h"

typedef struct Results Results;

/* The function returns rows of query_key (if it is a batch), key, distance and positions. */
extern Results *results_begin(FunctionCallInfo fcinfo, const Options *options, bool is_batch);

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

#endif
