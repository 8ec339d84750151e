#include "cpu/norm/normalize.h"

#include <stdatomic.h>
#include <string.h>

#include "engine/base/weights.h"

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
	Pyramid pyramid;
	uint32_t width;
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

static void
tally_span(void *argument, size_t span)
{
	const Series *series = argument;
	uint32_t first = (uint32_t) span * SPAN_SAMPLES;

	series->host->keep_going(series->host);
	series->kernels->tally(&series->pyramid, first, min_u32(first + SPAN_SAMPLES, series->count));
}

static void
slide_span(void *argument, size_t span)
{
	const Series *series = argument;
	uint32_t first = (uint32_t) span * SPAN_SAMPLES;

	series->host->keep_going(series->host);
	series->kernels->slide(&series->pyramid, series->width, first,
	                       min_u32(first + SPAN_SAMPLES, series->count), series->result);
}

/* For a series of one span, the functions below use nothing of the host, so a task may call them.
 */

Scale
measure_series(const Kernels *kernels, Host *host, const float *values, uint32_t count)
{
	Moments few_chunks[SPAN_CHUNKS];
	Series series = {.kernels = kernels, .values = values, .count = count, .host = host};
	uint32_t chunk_count = divide_up(count, ZSCORE_CHUNK);
	Scale scale;

	if (count <= SPAN_SAMPLES)
	{
		measure_chunks(kernels, values, count, few_chunks);
		return merge_chunks(few_chunks, chunk_count);
	}
	series.chunks = host_allocate(host, chunk_count, sizeof(Moments));
	host_spread(host, measure_span, &series, divide_up(count, SPAN_SAMPLES));
	scale = merge_chunks(series.chunks, chunk_count);
	host_release(host, series.chunks);
	return scale;
}

void
zscore_series(const Kernels *kernels, Host *host, const float *values, uint32_t count,
              float *result)
{
	Scale scale = measure_series(kernels, host, values, count);

	if (count <= SPAN_SAMPLES)
		kernels->scale(values, count, scale, result);
	else
		host_spread(host, scale_span,
		            &(Series){kernels, values, count, result, host, .scale = scale},
		            divide_up(count, SPAN_SAMPLES));
}

/* Fills in the tallies that windows of this width need. */
static void
build_pyramid(const Kernels *kernels, Host *host, const Pyramid *pyramid, uint32_t width)
{
	if (pyramid->length <= SPAN_SAMPLES)
		kernels->tally(pyramid, 0, pyramid->length);
	else
		host_spread(host, tally_span,
		            &(Series){kernels, .count = pyramid->length, .host = host, .pyramid = *pyramid},
		            divide_up(pyramid->length, SPAN_SAMPLES));
	for (uint32_t shift = RUN_SHIFT + LEVEL_SHIFT;
	     pyramid_needs_level(min_u32(width, pyramid->length), shift); shift += LEVEL_SHIFT)
		for (uint32_t index = 0; index < pyramid->length >> shift; index++)
			pyramid_build(pyramid, shift, index);
}

/* The result must be another array. */
static void
slide_series(const Kernels *kernels, Host *host, const float *values, uint32_t count,
             uint32_t width, float *result)
{
	Tally few_tallies[2 * SPAN_SAMPLES / RUN_LENGTH];
	Series series = {kernels,       values, count,
	                 result,        host,   .pyramid = {values, count, few_tallies, 0, count},
	                 .width = width};

	if (count <= SPAN_SAMPLES)
	{
		build_pyramid(kernels, host, &series.pyramid, width);
		kernels->slide(&series.pyramid, width, 0, count, result);
		return;
	}
	series.pyramid.tallies = host_allocate(host, pyramid_size(count), sizeof(Tally));
	build_pyramid(kernels, host, &series.pyramid, width);
	host_spread(host, slide_span, &series, divide_up(count, SPAN_SAMPLES));
	host_release(host, series.pyramid.tallies);
}

/* Returns false if it is out of range. */
static bool
normalize_channel(const Kernels *kernels, Host *host, const Options *options, const float *values,
                  uint32_t count, float *result)
{
	if (options->normalization == NORMALIZATION_ZSCORE)
		zscore_series(kernels, host, values, count, result);
	else if (options->normalization == NORMALIZATION_SLIDING)
		slide_series(kernels, host, values, count, options->width, result);
	else
		return kernels->copy(values, count, result);
	return true;
}

void
normalize_query(const Kernels *kernels, Host *host, const Options *options, float *points,
                uint32_t length)
{
	for (size_t channel = 0; channel < options->channels; channel++, points += length)
	{
		if (options->normalization == NORMALIZATION_ZSCORE)
			zscore_series(kernels, host, points, length, points);
		else if (options->normalization == NORMALIZATION_SLIDING)
		{
			float *given =
				memcpy(host_allocate(host, length, sizeof(float)), points, length * sizeof(float));

			slide_series(kernels, host, given, length, query_width(options, length), points);
			host_release(host, given);
		}
		else if (has_windows(options))
		{
			uint32_t factor = query_factor(options, length);

			/* As a window is, so that an excerpt finds itself at exactly 0. */
			zscore_window(points, length / factor, factor, points, 1);
			memset(points + length / factor, 0, (length - length / factor) * sizeof(float));
		}
	}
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

static void
normalize_row(Rows *rows, uint32_t index)
{
	const Job *job = rows->job;
	const Row *row = &job->rows[index];
	const uint32_t *starts = rows->stream->row_starts;

	for (size_t channel = 0; channel < job->options.channels; channel++)
	{
		float *plane = rows->result + channel * plane_size(rows->stream->length);
		float *values = plane + starts[index];
		KeptChannel kept = kept_channel(job, channel);

		if (!normalize_channel(rows->kernels, rows->host, &job->options,
		                       job->samples + row->offset + (size_t) kept.number * row->length,
		                       row->length, values) ||
		    (kept.gain != 1 && !apply_gain(values, row->length, kept.gain, values)))
			note_out_of_range(rows, index);
		fill_with_gaps(plane, starts[index] + row->length,
		               starts[index + 1] + (index + 1 == job->row_count ? STREAM_MARGIN : 0));
	}
}

/* Does a share of the rows, but leaves long ones, to be spread one by one. */
static void
normalize_share(void *argument, size_t share)
{
	Rows *rows = argument;
	const Job *job = rows->job;
	uint32_t end = (uint32_t) (job->row_count * (share + 1) / rows->shares);

	rows->host->keep_going(rows->host);
	for (uint32_t at = (uint32_t) (job->row_count * share / rows->shares); at < end; at++)
		if (job->rows[at].length <= SPAN_SAMPLES)
			normalize_row(rows, at);
}

uint32_t
normalize_rows(const Kernels *kernels, Host *host, const Job *job, const Stream *stream,
               float *result)
{
	size_t shares =
		min_u32(job->row_count, divide_up(stream->length * job->options.channels, SPAN_SAMPLES));
	Rows rows = {kernels, host, job, stream, result, shares, NO_ROW};

	host_spread(host, normalize_share, &rows, shares);
	for (uint32_t at = 0; at < job->row_count; at++)
		if (job->rows[at].length > SPAN_SAMPLES)
			normalize_row(&rows, at);
	return rows.out_of_range;
}
