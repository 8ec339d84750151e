/* Normalization on the CPU. Gaps come out as +Infinity. */
#ifndef GPUSDTW_NORMALIZE_H
#define GPUSDTW_NORMALIZE_H

#include "cpu/base/kernels.h"
#include "engine/base/host.h"

/* Z-scores one series. The result may be the same array. */
extern void zscore_series(const Kernels *kernels, Host *host, const float *values, uint32_t count,
                          float *result);

extern Scale measure_series(const Kernels *kernels, Host *host, const float *values,
                            uint32_t count);

/* Normalizes each channel of a query, in place. Under 'shape' its points are followed by zeros. */
extern void normalize_query(const Kernels *kernels, Host *host, const Options *options,
                            float *points, uint32_t length);

/* Fills each channel's stream and margin. Returns the first row that is out of range, or NO_ROW. */
extern uint32_t normalize_rows(const Kernels *kernels, Host *host, const Job *job,
                               const Stream *stream, float *result);

#endif
