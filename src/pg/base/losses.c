#include "postgres.h"

#include <float.h>

#include "engine/norm/zscore.h"
#include "pg/base/losses.h"

void
warn_of_losses(const Losses *losses)
{
	if (losses->with_gaps > 0)
		ereport(WARNING, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg_plural("%lld series is left out, because it has a gap",
		                      "%lld series are left out, because they have gaps", losses->with_gaps,
		                      (long long) losses->with_gaps),
		        errhint(GAP_HINT));
	if (losses->lossy > 0)
		warn_if_lossy((Rounding){.is_lossy = true},
		              psprintf("%lld series", (long long) losses->lossy));
	if (losses->too_small > 0)
		warn_of_small_distances();
}

bool
is_too_small(Metric metric, const Series *series, const float *values)
{
	float least = metric == METRIC_EUCLIDEAN ? (float) MIN_DISTANCE : FLT_MIN;
	bool is_nonzero = series->has_underflow;

	for (size_t at = 0; at < series->size; at++)
	{
		if (!is_sample(values[at]))
			continue;
		if (fabsf(values[at]) >= least)
			return false;
		is_nonzero |= values[at] != 0;
	}
	return is_nonzero;
}

void
warn_of_small_distances(void)
{
	ereport(WARNING, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
	        errmsg("a distance below %g is out of range, and may be returned as 0", MIN_DISTANCE),
	        errhint("Scale the values up."));
}
