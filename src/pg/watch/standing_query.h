/* The record of which standing query a progress table serves. */
#ifndef GPUSDTW_STANDING_QUERY_H
#define GPUSDTW_STANDING_QUERY_H

#include "utils/jsonb.h"

#include "pg/search/request.h"

/* A JSON object of strings, with a member for each argument that may not change between calls. */
extern Jsonb *standing_query_record(const Request *request, const TimedTable *table);

/* Returns NULL if the two are of one standing query, and otherwise the arguments that differ. */
extern char *standing_query_difference(Jsonb *stored, Jsonb *called);

#endif
