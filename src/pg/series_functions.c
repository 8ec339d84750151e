/* Functions that make a series. */
#include "postgres.h"

#include <math.h>

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "cpu/normalize.h"
#include "pg/arguments.h"
#include "pg/backend_host.h"
#include "pg/series.h"

typedef enum Shape
{
	SHAPE_CYLINDER,
	SHAPE_BELL,
	SHAPE_FUNNEL
} Shape;

static const char *const shape_words[] = {"cylinder", "bell", "funnel", NULL};

PG_FUNCTION_INFO_V1(series_znorm);
Datum
series_znorm(PG_FUNCTION_ARGS)
{
	BackendHost host = backend_host(CurrentMemoryContext);
	Series series;
	Problem problem;
	ArrayType *result;
	float *values;

	if (!series_open(PG_GETARG_DATUM(0), &series, &problem))
		report_problem(ERROR, "the series", &problem);
	result = series_allocate(series.length);
	values = (float *) ARR_DATA_PTR(result);
	if (!series_read(&series, values, &problem))
		report_problem(ERROR, "the series", &problem);
	if (series.length > 0)
		zscore_series(best_kernels(), &host.host, values, series.length, values);

	/* Adding zero turns -0 into 0. */
	for (size_t at = 0; at < series.length; at++)
		values[at] = is_sample(values[at]) ? values[at] + 0.0F : NAN;
	PG_RETURN_ARRAYTYPE_P(result);
}

static double
draw_normal(pg_prng_state *random)
{
	double radius = sqrt(-2 * log(1 - pg_prng_double(random)));

	return radius * cos(2 * M_PI * pg_prng_double(random));
}

/* Saito's cylinder-bell-funnel: unit noise, and one event of height about 6. */
PG_FUNCTION_INFO_V1(series_cbf);
Datum
series_cbf(PG_FUNCTION_ARGS)
{
	int32 length = PG_GETARG_INT32(0);
	pg_prng_state random;
	ArrayType *result;
	Shape shape;
	double start;
	double duration;
	double height;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		PG_RETURN_NULL();
	if (length < 0 || length > (int32) MaxArraySize)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("length must be between 0 and %d", (int32) MaxArraySize));

	pg_prng_seed(&random, PG_GETARG_INT64(1));
	shape = (Shape) pg_prng_uint64_range(&random, SHAPE_CYLINDER, SHAPE_FUNNEL);
	if (!PG_ARGISNULL(2))
		shape = choose_word("shape", text_to_cstring(PG_GETARG_TEXT_PP(2)), shape_words);
	start = length * (1 + pg_prng_double(&random)) / 8;
	duration = length * (1 + 2 * pg_prng_double(&random)) / 4;
	height = 6 + draw_normal(&random);

	result = series_allocate(length);
	for (int32 at = 0; at < length; at++)
	{
		double phase = (at - start) / duration;
		double level = shape == SHAPE_CYLINDER ? 1 : shape == SHAPE_BELL ? phase : 1 - phase;

		CHECK_FOR_INTERRUPTS();
		((float *) ARR_DATA_PTR(result))[at] =
			(float) ((phase >= 0 && phase <= 1 ? height * level : 0) + draw_normal(&random));
	}
	PG_RETURN_ARRAYTYPE_P(result);
}
