/* The queries of sdtw_label, which all compete for the same samples. */
#ifndef GPUSDTW_LABELS_H
#define GPUSDTW_LABELS_H

#include "pg/search/result_rows.h"

/*
 * Makes one contest of a relation of queries, and names them in `rows`. A bad one is an error,
 * since the others would take its matches. Returns NULL if there is nothing to search for.
 */
extern const Request *request_for_labels(Options options, const Arguments *arguments,
                                         const Source *queries, ResultRows *rows);

#endif
