/* Packs the ranges of a table that are new or have changed, for CREATE INDEX and for VACUUM. */
#ifndef GPUSDTW_PACKING_H
#define GPUSDTW_PACKING_H

#include "storage/bufmgr.h"
#include "utils/rel.h"

typedef struct Packed
{
	int64 rows;
	BlockNumber heap_pages;
	bool lacked_memory; /* for the whole of some range */
} Packed;

/* Returns what this call has packed. */
extern Packed pack_ranges(Relation heap, Relation index, BufferAccessStrategy strategy,
                          bool is_build);

#endif
