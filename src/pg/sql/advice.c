#include "postgres.h"

#include "cpu/normalize.h"
#include "pg/sql/advice.h"

/* Means are compared in deviations, and deviations by their ratio. */
#define SAME_UNITS_SHIFT 4.0
#define SAME_UNITS_RATIO 10.0
#define CLEAR_SHIFT 0.5
#define CLEAR_RATIO 1.5

void
advise_on_normalization(NullableDatum query, BestRow row)
{
	BackendHost host = backend_host(CurrentMemoryContext);
	Series series;
	const float *points;
	Scale own;
	double shift;
	double ratio;

	if (!row.is_known || row.scale.factor == 0)
		return;
	points = series_values_under(NORMALIZATION_ZSCORE, query.value, "the query", &series);
	own = measure_series(best_kernels(), &host.host, points, series.length);
	if (own.factor == 0 || series.rounding.is_levelled)
		return;

	shift = fabs(own.mean - row.scale.mean);
	ratio = Max(own.factor, row.scale.factor) / Min(own.factor, row.scale.factor);
	if (shift * Min(own.factor, row.scale.factor) > SAME_UNITS_SHIFT || ratio > SAME_UNITS_RATIO ||
	    (shift * row.scale.factor < CLEAR_SHIFT && ratio < CLEAR_RATIO))
		return;
	ereport(
		NOTICE, errmsg("the default normalization may have hidden the best matches"),
		errdetail(
			"The query has mean %.4g and deviation %.4g, and the best series %.4g and %.4g. Each was z-scored alone, so equal values no longer match.",
			own.mean, 1 / own.factor, row.scale.mean, 1 / row.scale.factor),
		errhint(
			"If they are in the same units, pass normalization => 'none', or 'sliding' or 'window' for a signal that drifts. To keep this result without the notice, pass 'zscore'."));
}
