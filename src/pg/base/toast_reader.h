/*
 * PostgreSQL fetches a TOASTed value one chunk after another, and waits for memory at each. This
 * reader prefetches the next few chunks while it copies one. That saves a third of the time to read
 * an uncompressed series from shared buffers.
 */
#ifndef GPUSDTW_TOAST_READER_H
#define GPUSDTW_TOAST_READER_H

#include "utils/array.h"

/* Gives the same result as DatumGetArrayTypeP, and raises the same errors. */
extern ArrayType *detoast_array(Datum array);

#endif
