/* The search functions' reader: a node at the top of a SELECT of keys and series. */
#ifndef GPUSDTW_SCAN_NODE_H
#define GPUSDTW_SCAN_NODE_H

#include "pg/search/best_matches.h"
#include "pg/source/source.h"

extern void install_scan_node(void);

/* Returns NULL if the source should have no workers, or if the matches outgrow work_mem. */
extern BestMatches *scan_with_workers(const Source *source, const Request *request);

#endif
