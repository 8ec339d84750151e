#ifndef GPUSDTW_SCAN_H
#define GPUSDTW_SCAN_H

#include "pg/search/result_rows.h"
#include "pg/search/search.h"
#include "pg/source/source.h"

/* Searches every row of the source for the request. `schema` is the extension's. */
extern void scan_source(Source *source, const Request *request, Oid schema, ResultRows *rows);

/* Whether it is a table that is quickly read again, and has no use for parallel workers. */
extern bool scan_is_brief(const Source *source);

/* The same as scan_source, in two steps, between which a GPU works on the request. */
typedef struct OpenScan
{
	const Request *request;
	BestMatches *best;
	Search *search;  /* NULL if it is all left to the second step */
	bool is_running; /* on a GPU */
} OpenScan;

/* For a brief scan. Several may be open, and they must be closed in the same order. */
extern OpenScan scan_open(const Source *source, const Request *request);
extern void scan_close(OpenScan scan, Source *source, Oid schema, ResultRows *rows);

#endif
