/* Normalization on the CPU. Gaps come out as +Infinity. */
#ifndef GPUSDTW_NORMALIZE_H
#define GPUSDTW_NORMALIZE_H

#include "cpu/kernels.h"
#include "engine/host.h"

/* Z-scores one series. The result may be the same array. */
extern void zscore_series(const Kernels *kernels, Host *host, const float *values, uint32_t count,
                          float *result);

/* Fills the stream and its margin. Returns the first row that is out of range, or NO_ROW. */
extern uint32_t normalize_rows(const Kernels *kernels, Host *host, const Job *job,
                               const Stream *stream, float *result);

#endif
