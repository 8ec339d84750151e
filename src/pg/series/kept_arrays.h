/*
 * The TOASTed arrays that one call site has read lately, so that it need not decompress them again.
 * They take up to work_mem, or 64 MB if that is more, or else the size of the latest one.
 */
#ifndef GPUSDTW_KEPT_ARRAYS_H
#define GPUSDTW_KEPT_ARRAYS_H

#include "pg/series/seekable_array.h"

/*
 * Returns the array, which stays valid until the next call. Returns NULL if it is not in a TOAST
 * table, and also the first time that it is asked for: most arrays are asked for only once.
 * It uses fn_extra.
 */
extern const SeekableArray *kept_array(FmgrInfo *site, Datum value);

#endif
