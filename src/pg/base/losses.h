/* What a call left out or could not compute exactly. Readers count, and the caller is told once. */
#ifndef GPUSDTW_LOSSES_H
#define GPUSDTW_LOSSES_H

#include "pg/base/series.h"

/* Each counts series. */
typedef struct Losses
{
	int64 with_gaps; /* left out of a whole-series search */
	int64 lossy;     /* as in Rounding */
	int64 too_small; /* for their distance to zeros to be computed */
} Losses;

/* Below this, a Euclidean distance has a square that is near the least float. */
#define MIN_DISTANCE 1e-18

#define GAP_HINT                                                                                   \
	"series_trim removes the gaps at the ends of a series, and series_fill fills those inside."

extern void warn_of_losses(const Losses *losses);

/* Whether the series' cost against zeros may underflow. It stops at the first ordinary value. */
extern bool is_too_small(Metric metric, const Series *series, const float *values);
extern void warn_of_small_distances(void);

#endif
