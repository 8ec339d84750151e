/* One process's part of a search: it takes pieces one by one, and keeps their best matches. */
#ifndef GPUSDTW_SEARCH_H
#define GPUSDTW_SEARCH_H

#include "pg/search/best_matches.h"
#include "pg/source/source.h"

typedef struct Search Search;

/* It lives under the current memory context. The request and `best` must outlive it. */
extern Search *search_begin(const Request *request, KeyType key_type, BestMatches *best);

/*
 * For a search that other readers should take over unless the GPU has nearly all its rows. It gives
 * up rather than fetch more than a few megabytes, or at once, returning false, if there is no
 * cache.
 */
extern bool search_rely_on_cache(Search *search);

/* A NULL piece has no matches. Call this in a context that is reset between pieces. */
extern void search_add(Search *search, Piece *piece);

/* Adds all the source's pieces. */
extern void search_read(Search *search, const Source *source);

/* The least tag of the rows that may still get matches, or PG_INT64_MAX if there is none. */
extern int64 search_least_open_tag(const Search *search);

/* Starts the jobs for the rows that it has. */
extern void search_flush(Search *search);

/* The same after the last row, for a caller with other work. Returns whether a GPU is busy. */
extern bool search_set_aside(Search *search);

/* Waits for the last matches, and frees the search. Returns false if it gave up or overflowed. */
extern bool search_end(Search *search);

#endif
