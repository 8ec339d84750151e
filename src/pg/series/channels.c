/* Functions that make a series. */
#include "postgres.h"

#include <math.h>

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "cpu/norm/normalize.h"
#include "pg/base/arguments.h"
#include "pg/base/backend_host.h"
#include "pg/base/series.h"

#define MAX_WEIGHTS 65536

/* Up to this width, smoothing is a filter. Stored results rest on its bits, so never lower it. */
#define MAX_FILTERED_WIDTH 128

typedef enum EventShape
{
	SHAPE_CYLINDER,
	SHAPE_BELL,
	SHAPE_FUNNEL
} EventShape;

static const char *const shape_words[] = {"cylinder", "bell", "funnel", NULL};

PG_FUNCTION_INFO_V1(series_znorm);
Datum
series_znorm(PG_FUNCTION_ARGS)
{
	Series series;
	const float *given =
		series_values_under(NORMALIZATION_ZSCORE, PG_GETARG_DATUM(0), "the series", &series);
	Series result = series_allocate(&series, series.length);
	float *values = result.values;

	for (size_t first = 0; first < series.size; first += series.length)
		zscore_series(best_kernels(), &current_host, given + first, series.length, values + first);

	/* Adding zero turns -0 into 0. */
	for (size_t at = 0; at < series.size; at++)
		values[at] = is_sample(values[at]) ? values[at] + 0.0F : NAN;
	PG_RETURN_ARRAYTYPE_P(result.array);
}

/* The first and last samples are repeated beyond the ends. */
static double
padded_value(const float *values, int64 length, int64 at)
{
	return values[Min(Max(at, 0), length - 1)];
}

static void
filter_channel(const float *values, int64 length, const double *weights, int64 count, float *result)
{
	for (int64 at = 0; at < length; at++)
	{
		double sum = 0;

		CHECK_FOR_INTERRUPTS();
		for (int64 tap = 0; tap < count; tap++)
			sum += weights[tap] * padded_value(values, length, at + (count - 1) / 2 - tap);
		if (isfinite(sum) && !is_sample((float) sum))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
			        errmsg("a filtered value is out of range for type real"),
			        errhint("Scale the weights down."));
		result[at] = isfinite(sum) ? (float) sum : NAN;
	}
}

/*
 * With the samples cut into blocks of `width`, each window is the tail of one block and the head
 * of the next. Nothing is subtracted, so a spike or a gap leaves no trace outside its windows.
 */
static void
average_channel(const float *values, int64 length, int64 width, double *tails, float *result)
{
	for (int64 block = 0; block < length; block += width)
	{
		int64 first = block - width / 2;
		double tail = 0;
		double head = 0;

		CHECK_FOR_INTERRUPTS();
		for (int64 at = width; at-- > 0;)
			tails[at] = tail += padded_value(values, length, first + at);
		for (int64 at = 0; at < Min(width, length - block); at++)
		{
			double mean = (tails[at] + head) / (double) width;

			result[block + at] = isfinite(mean) ? (float) mean : NAN;
			head += padded_value(values, length, first + width + at);
		}
	}
}

/* With no weights, it takes the mean of that many samples. */
static ArrayType *
filter_series(Datum array, const double *weights, int64 count)
{
	Series series;
	const float *values = series_values(array, &series);
	Series result = series_allocate(&series, series.length);
	double *tails = palloc(count * sizeof(double));

	for (size_t first = 0; first < series.size; first += series.length)
		if (weights != NULL)
			filter_channel(values + first, series.length, weights, count, result.values + first);
		else
			average_channel(values + first, series.length, count, tails, result.values + first);
	return result.array;
}

PG_FUNCTION_INFO_V1(series_filter);
Datum
series_filter(PG_FUNCTION_ARGS)
{
	Series weights;
	const float *rounded = series_values_under(NORMALIZATION_NONE, PG_GETARG_DATUM(1),
	                                           "the list of weights", &weights);
	double *exact = palloc(Min(weights.size, MAX_WEIGHTS) * sizeof(double));

	if (weights.size == 0 || weights.channels > 1 || weights.size > MAX_WEIGHTS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("weights must be a list of 1 to %d numbers", MAX_WEIGHTS));
	for (uint32 at = 0; at < weights.size; at++)
	{
		if (!is_sample(rounded[at]))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			        errmsg("weight %u is NULL, NaN or infinite", at + 1));
		exact[at] = rounded[at];
	}
	PG_RETURN_ARRAYTYPE_P(filter_series(PG_GETARG_DATUM(0), exact, weights.size));
}

PG_FUNCTION_INFO_V1(series_smooth);
Datum
series_smooth(PG_FUNCTION_ARGS)
{
	int32 width = PG_GETARG_INT32(1);
	double *weights;

	if (width < 1 || width > MAX_WEIGHTS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("width must be between 1 and %d", MAX_WEIGHTS));
	if (width > MAX_FILTERED_WIDTH)
		PG_RETURN_ARRAYTYPE_P(filter_series(PG_GETARG_DATUM(0), NULL, width));
	weights = palloc(width * sizeof(double));
	for (int32 at = 0; at < width; at++)
		weights[at] = 1.0 / width;
	PG_RETURN_ARRAYTYPE_P(filter_series(PG_GETARG_DATUM(0), weights, width));
}

PG_FUNCTION_INFO_V1(series_resample);
Datum
series_resample(PG_FUNCTION_ARGS)
{
	int64 length = PG_GETARG_INT32(1);
	Series series;
	const float *values = series_values(PG_GETARG_DATUM(0), &series);
	Series result = series_allocate(&series, series.length > 0 ? length : Min(length, 0));

	resample_channels(&series, values, length, result.values);
	PG_RETURN_ARRAYTYPE_P(result.array);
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
	Series result;
	EventShape shape;
	double start;
	double duration;
	double height;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		PG_RETURN_NULL();

	pg_prng_seed(&random, PG_GETARG_INT64(1));
	shape = (EventShape) pg_prng_uint64_range(&random, SHAPE_CYLINDER, SHAPE_FUNNEL);
	if (!PG_ARGISNULL(2))
		shape = choose_word("shape", text_to_cstring(PG_GETARG_TEXT_PP(2)), shape_words);
	start = length * (1 + pg_prng_double(&random)) / 8;
	duration = length * (1 + 2 * pg_prng_double(&random)) / 4;
	height = 6 + draw_normal(&random);

	result = series_allocate(NULL, length);
	for (int32 at = 0; at < length; at++)
	{
		double phase = (at - start) / duration;
		double level = shape == SHAPE_CYLINDER ? 1 : shape == SHAPE_BELL ? phase : 1 - phase;

		CHECK_FOR_INTERRUPTS();
		result.values[at] =
			(float) ((phase >= 0 && phase <= 1 ? height * level : 0) + draw_normal(&random));
	}
	PG_RETURN_ARRAYTYPE_P(result.array);
}
