/* For the Python package: the paths of matches, in series read as their search read them. */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "pg/base/backend_host.h"
#include "pg/base/returning.h"
#include "pg/series/alignment.h"

typedef struct Tracing
{
	FunctionCallInfo call;
	const Request *request;
	const Source *source;

	/* The first and last position of each match. Without any, each series is one match. */
	const int32 *spans;
	int span_count;
} Tracing;

/* Positions pass over the gaps that stand for outages. Returns -1 unless a sample has that one. */
static int64
find_element(const Tracing *tracing, const Piece *piece, const float *values, int64 position)
{
	int64 low = 0;
	int64 high = piece->series.length;

	values += first_kept_channel(tracing->request) * piece->series.length;
	while (low < high)
	{
		int64 middle = (low + high) / 2;
		int64 probe = middle;
		int64 found = PG_INT64_MAX;

		CHECK_FOR_INTERRUPTS();
		while (probe < high && !is_sample(values[probe]))
			probe++;
		if (probe < high)
			found = source_locate(tracing->source, piece->key.tag, probe).position;
		if (found == position)
			return probe;
		if (found < position)
			low = probe + 1;
		else
			high = middle;
	}
	return -1;
}

static Datum
as_float8_array(Datum *values, uint32 count)
{
	return PointerGetDatum(
		construct_array(values, (int) count, FLOAT8OID, sizeof(double), true, TYPALIGN_DOUBLE));
}

static void
return_path(const Tracing *tracing, const Piece *piece, int64 position, const Alignment *alignment)
{
	uint32 count = alignment->path.length;
	Datum *nearest = allocate_array((size_t) 3 * count, sizeof(Datum));
	Datum *places = nearest + count;
	Datum *positions = places + count;
	char *key = key_to_text(tracing->source->key_type, piece->key.value);

	for (uint32 at = 0; at < count; at++)
	{
		Place cell = alignment->path.places[at];

		nearest[at] = Float8GetDatum(nearest_in_query(alignment, cell) + 1);
		places[at] = Float8GetDatum(place_in_query(alignment, cell) + 1);
		positions[at] = Float8GetDatum((double) (position + middle_sample(alignment, cell.sample)));
	}
	return_row(tracing->call,
	           (Datum[]){text_or_nothing(key), Int32GetDatum((int32) position),
	                     Float8GetDatum(alignment->distance), as_float8_array(nearest, count),
	                     as_float8_array(places, count), as_float8_array(positions, count)},
	           (bool[6]){key == NULL});
}

/* Samples that could not be a match of this query give no row. */
static void
trace_matches(void *argument, Piece *piece)
{
	const Tracing *tracing = argument;
	const Request *request = tracing->request;
	Series *series = &piece->series;
	Problem problem;
	Aligner aligner;
	float *values;

	if (piece_is_null(piece))
		return;
	if (!piece_open(piece, &problem))
		report_problem(ERROR, "the series", &problem);
	if (series->length == 0)
		return;
	values = allocate_array(series->size, sizeof(float));
	if (!series_read(series, &request->options, values, &problem))
		report_problem(ERROR, "the series", &problem);
	aligner = aligner_create(request, series, values);
	for (int at = 0; at < Max(tracing->span_count, 1); at++)
	{
		MemoryContext caller = enter_scratch("gpusdtw path");
		bool is_whole = tracing->span_count == 0;
		int64 first = is_whole ? 1 : tracing->spans[(size_t) 2 * at];
		int64 last = is_whole ? (int64) series->length : tracing->spans[(size_t) 2 * at + 1];
		int64 start = is_whole ? 0 : find_element(tracing, piece, values, first);
		Alignment alignment;

		if (align_match(&aligner, start, start + last + 1 - first, &alignment) == NULL)
			return_path(tracing, piece, first, &alignment);
		leave_scratch(caller);
	}
}

PG_FUNCTION_INFO_V1(gpusdtw_paths);
Datum
gpusdtw_paths(PG_FUNCTION_ARGS)
{
	Arguments arguments = arguments_of_call(fcinfo);
	Source source;
	Tracing tracing = {
		fcinfo, request_for_query(subsequence_options(&arguments, DEFAULT_SINGLE_K), &arguments),
		&source};

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	if (tracing.request == NULL || !has_argument(&arguments, ARGUMENT_SOURCE))
		return (Datum) 0;
	if (has_argument(&arguments, ARGUMENT_SPANS))
	{
		ArrayType *spans = DatumGetArrayTypeP(argument_value(&arguments, ARGUMENT_SPANS));

		if (ARR_NDIM(spans) != 1 || array_contains_nulls(spans) || ARR_DIMS(spans)[0] % 2 != 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			        errmsg("spans must list the first and the last position of each match"),
			        errhint("This function is internal. Use sdtw_path."));
		tracing.spans = (const int32 *) ARR_DATA_PTR(spans);
		tracing.span_count = ARR_DIMS(spans)[0] / 2;
	}
	source = any_source_argument(&arguments);
	source.was_scanned = true;
	source_read(&source, request_purpose(tracing.request), trace_matches, &tracing);
	source_close(&source);
	return (Datum) 0;
}
