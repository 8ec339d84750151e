/* One process's part of a search: it takes rows one by one, and adds their matches to findings. */
#ifndef GPUSDTW_SEARCH_H
#define GPUSDTW_SEARCH_H

#include "pg/base/keys.h"
#include "pg/search/best_matches.h"

typedef struct Search Search;

/* It lives under the current memory context. The request and the findings must outlive it. */
extern Search *search_begin(const Request *request, KeyType key_type, Findings *findings);

/* The series is any numeric array. Call this in a context that is reset between rows. */
extern void search_add_row(Search *search, RowKey key, Datum series);

/* Completes the findings, and frees the search. */
extern void search_end(Search *search);

#endif
