#ifndef GPUSDTW_SCAN_H
#define GPUSDTW_SCAN_H

#include "pg/scan/result_rows.h"
#include "pg/source/source.h"

/* Searches every row of the source for the request. `schema` is the extension's. */
extern void scan_source(Source *source, const Request *request, Oid schema, ResultRows *rows);

#endif
