/*
 * Fetching a TOASTed value from shared buffers waits for memory at each of its pages in turn.
 * Bringing them all into the processor's cache beforehand lets those waits overlap.
 */
#ifndef GPUSDTW_TOAST_PREFETCH_H
#define GPUSDTW_TOAST_PREFETCH_H

/* Takes any varlena. It is only a hint, and reads no part of the value. */
extern void toast_prefetch(Datum value);

#endif
