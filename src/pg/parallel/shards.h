/* Sources that are foreign tables, or are partitioned with some foreign partitions. */
#ifndef GPUSDTW_SHARDS_H
#define GPUSDTW_SHARDS_H

#include "pg/search/best_matches.h"
#include "pg/source/source.h"

/* A Source for each table that holds its rows, local ones too; or NIL if it is no such source. */
extern List *list_shards(const Source *source);

/*
 * Adds each shard's matches to `best`. Returns the
 * sources whose rows the caller must still read and search.
 */
extern List *search_shards(Source *source, List *shards, const Request *request, char *schema,
                           BestMatches *best);

#endif
