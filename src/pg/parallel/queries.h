/* A relation of queries, gathered into as few requests as hold them. */
#ifndef GPUSDTW_QUERIES_H
#define GPUSDTW_QUERIES_H

#include "pg/search/result_rows.h"
#include "pg/source/source.h"

/* As scan_source, for each query. A bad one gives a warning and no matches. */
extern void scan_for_queries(Source source, Source queries, Options options, Oid schema,
                             ResultRows *rows);

#endif
