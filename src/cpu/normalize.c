#include "cpu/normalize.h"

#include <stdatomic.h>

/* The work of one task: a fraction of a millisecond, and a whole number of chunks. */
#define SPAN_SAMPLES (64 * ZSCORE_CHUNK)
#define SPAN_CHUNKS (SPAN_SAMPLES / ZSCORE_CHUNK)

typedef struct Series
{
	const Kernels *kernels;
	const float *values;
	uint32_t count;
	float *result;
	Host *host; /* the rest is for a series longer than a span */
	Moments *chunks;
	Scale scale;
} Series;

static Scale
merge_chunks(const Moments *chunks, uint32_t count)
{
	double sums[ZSCORE_SLOTS] = {0};
	double squares[ZSCORE_SLOTS] = {0};
	Moments series = {0};
	double mean;

	if (count == 1)
		return scale_of(chunks[0]);
	for (uint32_t chunk = 0; chunk < count; chunk++)
	{
		series.count += chunks[chunk].count;
		sums[chunk % ZSCORE_SLOTS] += chunks[chunk].sum;
	}
	series.sum = sum_slots(sums);
	mean = mean_of(series.sum, series.count);
	for (uint32_t chunk = 0; chunk < count; chunk++)
		squares[chunk % ZSCORE_SLOTS] += chunk_squares_about(chunks[chunk], mean);
	series.squares = sum_slots(squares);
	return scale_of(series);
}

static void
measure_chunks(const Kernels *kernels, const float *values, uint32_t count, Moments *chunks)
{
	for (uint32_t first = 0; first < count; first += ZSCORE_CHUNK)
		*chunks++ = kernels->measure(values + first, min_u32(ZSCORE_CHUNK, count - first));
}

static void
zscore_short(const Kernels *kernels, const float *values, uint32_t count, float *result)
{
	Moments chunks[SPAN_CHUNKS];

	measure_chunks(kernels, values, count, chunks);
	kernels->scale(values, count, merge_chunks(chunks, divide_up(count, ZSCORE_CHUNK)), result);
}

static void
measure_span(void *argument, size_t span)
{
	const Series *series = argument;
	uint32_t first = (uint32_t) span * SPAN_SAMPLES;

	series->host->keep_going(series->host);
	measure_chunks(series->kernels, series->values + first,
	               min_u32(SPAN_SAMPLES, series->count - first),
	               series->chunks + span * SPAN_CHUNKS);
}

static void
scale_span(void *argument, size_t span)
{
	const Series *series = argument;
	uint32_t first = (uint32_t) span * SPAN_SAMPLES;

	series->host->keep_going(series->host);
	series->kernels->scale(series->values + first, min_u32(SPAN_SAMPLES, series->count - first),
	                       series->scale, series->result + first);
}

void
zscore_series(const Kernels *kernels, Host *host, const float *values, uint32_t count,
              float *result)
{
	Series series = {
		.kernels = kernels, .values = values, .count = count, .result = result, .host = host};
	uint32_t chunk_count = divide_up(count, ZSCORE_CHUNK);

	if (count <= SPAN_SAMPLES)
	{
		zscore_short(kernels, values, count, result);
		return;
	}
	series.chunks = host_allocate(host, chunk_count, sizeof(Moments));
	host_spread(host, measure_span, &series, divide_up(count, SPAN_SAMPLES));
	series.scale = merge_chunks(series.chunks, chunk_count);
	host_spread(host, scale_span, &series, divide_up(count, SPAN_SAMPLES));
	host_release(host, series.chunks);
}

typedef struct Rows
{
	const Kernels *kernels;
	Host *host;
	const Job *job;
	const Stream *stream;
	float *result;
	size_t shares;
	_Atomic uint32_t out_of_range;
} Rows;

static void
note_out_of_range(Rows *rows, uint32_t row)
{
	uint32_t first = rows->out_of_range;

	while (row < first && !atomic_compare_exchange_weak(&rows->out_of_range, &first, row))
		continue;
}

static void
fill_with_gaps(float *stream, uint32_t from, uint32_t to)
{
	for (; from < to; from++)
		stream[from] = INFINITY;
}

/* Does a share of the rows, but leaves long ones that need z-scoring, to be spread one by one. */
static void
normalize_share(void *argument, size_t share)
{
	Rows *rows = argument;
	const Job *job = rows->job;
	const uint32_t *starts = rows->stream->row_starts;
	uint32_t end = (uint32_t) (job->row_count * (share + 1) / rows->shares);

	rows->host->keep_going(rows->host);
	for (uint32_t at = (uint32_t) (job->row_count * share / rows->shares); at < end; at++)
	{
		const Row *row = &job->rows[at];
		const float *values = job->samples + row->offset;

		if (job->options.normalization == NORMALIZATION_NONE)
		{
			if (!rows->kernels->copy(values, row->length, rows->result + starts[at]))
				note_out_of_range(rows, at);
		}
		else if (row->length <= SPAN_SAMPLES)
			zscore_short(rows->kernels, values, row->length, rows->result + starts[at]);
		fill_with_gaps(rows->result, starts[at] + row->length, starts[at + 1]);
	}
}

uint32_t
normalize_rows(const Kernels *kernels, Host *host, const Job *job, const Stream *stream,
               float *result)
{
	size_t shares = min_u32(job->row_count, divide_up(stream->length, SPAN_SAMPLES));
	Rows rows = {kernels, host, job, stream, result, shares, NO_ROW};

	host_spread(host, normalize_share, &rows, shares);
	for (uint32_t at = 0; at < job->row_count; at++)
		if (job->options.normalization == NORMALIZATION_ZSCORE &&
		    job->rows[at].length > SPAN_SAMPLES)
			zscore_series(kernels, host, job->samples + job->rows[at].offset, job->rows[at].length,
			              result + stream->row_starts[at]);
	fill_with_gaps(result, stream->length, stream->length + STREAM_MARGIN);
	return rows.out_of_range;
}
