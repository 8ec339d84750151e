/* Series to and from the little-endian bytes that NumPy, WFDB and nanopore tools hold. */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/builtins.h"

#include "pg/base/arguments.h"
#include "pg/base/series.h"

#ifdef WORDS_BIGENDIAN
#error "gpusdtw needs a little-endian processor"
#endif

typedef enum Format
{
	FORMAT_FLOAT32,
	FORMAT_FLOAT64,
	FORMAT_INT16
} Format;

typedef union Element
{
	float single;
	double wide;
	int16 whole;
} Element;

static const char *const format_words[] = {"float32", "float64", "int16", NULL};
static const size_t format_sizes[] = {sizeof(float), sizeof(double), sizeof(int16)};

static Format
format_argument(FunctionCallInfo fcinfo)
{
	return choose_word("format", text_to_cstring(PG_GETARG_TEXT_PP(1)), format_words);
}

/* One of the two overloads lacks this argument. */
static uint32
channels_argument(FunctionCallInfo fcinfo)
{
	int32 channels = PG_NARGS() > 2 ? PG_GETARG_INT32(2) : 1;

	if (channels < 1 || channels > MAX_CHANNELS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("channels must be between 1 and %d", MAX_CHANNELS));
	return channels;
}

/* Reads a value, aligned or not, from every `stride` bytes. Returns whether it lost the shape. */
static bool
read_channel(const char *bytes, Format format, size_t stride, size_t length, float *values)
{
	double *exact = format == FORMAT_FLOAT64 ? palloc(length * sizeof(double)) : NULL;
	bool is_lossy;

	for (size_t at = 0; at < length; at++)
	{
		Element element = {.wide = 0};

		CHECK_FOR_INTERRUPTS();
		memcpy(&element, bytes + at * stride, format_sizes[format]);
		if (exact != NULL)
			exact[at] = element.wide;
		else
			values[at] = format == FORMAT_INT16 ? (float) element.whole : element.single;
	}
	if (exact == NULL)
		return false;
	is_lossy = round_channel(exact, length, NORMALIZATION_NONE, "the series", values).is_lossy;
	pfree(exact);
	return is_lossy;
}

/* The channels are interleaved, as recorders write them. */
PG_FUNCTION_INFO_V1(series_from_bytes);
Datum
series_from_bytes(PG_FUNCTION_ARGS)
{
	const bytea *bytes = PG_GETARG_BYTEA_PP(0);
	size_t byte_count = VARSIZE_ANY_EXHDR(bytes);
	Format format = format_argument(fcinfo);
	uint32 channels = channels_argument(fcinfo);
	size_t size = format_sizes[format];
	size_t length = byte_count / size / channels;
	Rounding rounding = {0};
	Series result;

	if (byte_count % size != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
		        errmsg("%zu bytes are not a whole number of %s values", byte_count,
		               format_words[format]),
		        errhint("Check the format, and leave out any header."));
	if (byte_count / size % channels != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
		        errmsg("%zu %s values cannot be divided equally among %u channels",
		               byte_count / size, format_words[format], channels),
		        errhint("Check the format and the number of channels, and leave out any header."));
	result = series_allocate(&(Series){.channels = channels}, (int64) length);
	for (size_t channel = 0; length > 0 && channel < channels; channel++)
		rounding.is_lossy |=
			read_channel(VARDATA_ANY(bytes) + channel * size, format, channels * size, length,
		                 result.values + channel * length);
	warn_if_lossy(rounding, "the series");
	PG_RETURN_ARRAYTYPE_P(result.array);
}

static int16
whole_value(float value, size_t at)
{
	if (!(value >= PG_INT16_MIN && value <= PG_INT16_MAX && value == rintf(value)))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
		        errmsg("the value at position %zu, %g, is not an int16", at + 1, value),
		        errhint("Use the format float32, which holds every value and gap."));
	return (int16) value;
}

/* Either order would be scrambled by a reader that expects the other, so there is no default. */
static bool
interleaved_argument(const Arguments *arguments, const Series *series)
{
	if (series->channels > 1 && !has_argument(arguments, ARGUMENT_INTERLEAVED))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("the series has %u channels, so interleaved must be given", series->channels),
			errhint(
				"Pass interleaved => true for the order that series_from_bytes reads, or interleaved => false for one whole channel after another."));
	return DatumGetBool(argument_or(arguments, ARGUMENT_INTERLEAVED, BoolGetDatum(false)));
}

static bytea *
write_series(const Arguments *arguments, Format format)
{
	size_t size = format_sizes[format];
	Series series;
	const float *values = series_read_under(
		NORMALIZATION_NONE, argument_value(arguments, ARGUMENT_SERIES), "the series", &series);
	bool is_interleaved = interleaved_argument(arguments, &series);
	bytea *bytes = palloc(VARHDRSZ + series.size * size);
	const double *exact = NULL;

	/* Other series keep the bytes that indexes and generated columns have stored. */
	if (format == FORMAT_FLOAT64 && series.rounding.is_lossy)
		exact = exact_values(&series, false);
	else
		warn_if_lossy(series.rounding, "the series");
	SET_VARSIZE(bytes, VARHDRSZ + series.size * size);
	for (size_t place = 0; place < series.size; place++)
	{
		size_t at = is_interleaved
		                ? place % series.channels * series.length + place / series.channels
		                : place;
		Element element = {.single = values[at]};

		CHECK_FOR_INTERRUPTS();
		if (format == FORMAT_FLOAT64)
			element.wide = exact != NULL ? exact[at] : values[at];
		else if (format == FORMAT_INT16)
			element.whole = whole_value(values[at], at);
		memcpy(VARDATA(bytes) + place * size, &element, size);
	}
	return bytes;
}

PG_FUNCTION_INFO_V1(series_to_bytes);
Datum
series_to_bytes(PG_FUNCTION_ARGS)
{
	Arguments arguments = arguments_of_call(fcinfo);

	if (!has_argument(&arguments, ARGUMENT_SERIES) || !has_argument(&arguments, ARGUMENT_FORMAT))
		PG_RETURN_NULL();
	PG_RETURN_BYTEA_P(write_series(&arguments, format_argument(fcinfo)));
}
