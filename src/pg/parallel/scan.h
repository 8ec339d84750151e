#ifndef GPUSDTW_SCAN_H
#define GPUSDTW_SCAN_H

#include "pg/search/result_rows.h"
#include "pg/search/search.h"
#include "pg/source/source.h"

/* Searches every row of the source for the request. `schema` is the extension's. */
extern void scan_source(Source *source, const Request *request, Oid schema, ResultRows *rows);

/* Reads every row in this process, and returns the search for the caller to end. */
extern Search *scan_alone(const Source *source, const Request *request, BestMatches *best);

#endif
