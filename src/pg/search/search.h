/* One process's part of a search: it takes rows one by one, and keeps their best matches. */
#ifndef GPUSDTW_SEARCH_H
#define GPUSDTW_SEARCH_H

#include "pg/base/keys.h"
#include "pg/search/best_matches.h"

typedef struct Search Search;

/* It lives under the current memory context. The request and `best` must outlive it. */
extern Search *search_begin(const Request *request, KeyType key_type, BestMatches *best);

/* The series is any numeric array. Call this in a context that is reset between rows. */
extern void search_add_row(Search *search, RowKey key, Datum series);

/* Waits for the last matches, and frees the search. */
extern void search_end(Search *search);

#endif
