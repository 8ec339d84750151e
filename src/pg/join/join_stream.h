/* A join's results, piece by piece, from the service or from this backend. */
#ifndef GPUSDTW_JOIN_STREAM_H
#define GPUSDTW_JOIN_STREAM_H

#include "engine/join/join.h"

typedef struct JoinStream JoinStream;

/*
 * The points are the left ones and then the right, and must outlive the stream. That lives under
 * the current memory context, and the join stops when that goes.
 */
extern JoinStream *join_stream_begin(JoinShape shape, const double *points, double read_seconds);

/* Returns NULL at the end. The pair lasts until the next call. */
extern const PointPair *join_stream_next(JoinStream *stream);

/* In place of that, for counts: what the join gives for each left point. */
extern const uint32 *join_stream_counts(JoinStream *stream);

#endif
