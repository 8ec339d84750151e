/* Sources that are a foreign table or a view of one, or have some foreign partitions. */
#ifndef GPUSDTW_SHARDS_H
#define GPUSDTW_SHARDS_H

#include "pg/search/best_matches.h"
#include "pg/source/source.h"

extern void install_shard_hook(void);

/* A Source for each table that holds its rows, local ones too; or NIL if it is no such source. */
extern List *list_shards(Source *source, char *schema);

/* Adds each shard's matches to `best`. Returns the sources that the caller must still search. */
extern List *search_shards(Source *source, List *shards, const Request *request, char *schema,
                           BestMatches *best);

#endif
