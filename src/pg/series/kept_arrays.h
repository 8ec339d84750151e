/*
 * The TOASTed arrays that one call site has read lately, so that it need not decompress them again.
 * They take up to work_mem, or 64 MB if that is more, or else the size of the latest one.
 */
#ifndef GPUSDTW_KEPT_ARRAYS_H
#define GPUSDTW_KEPT_ARRAYS_H

#include "pg/series/seekable_array.h"

typedef struct KeptArrays KeptArrays;

/* They last as long as the context. */
extern KeptArrays *kept_arrays_create(MemoryContext context);

/*
 * Returns the array, which stays valid until the next call. Returns NULL if it is not in a TOAST
 * table, and also the first time that it is asked for: most arrays are asked for only once.
 */
extern const SeekableArray *kept_array(KeptArrays *kept, Datum value);

#endif
