// The normalizer, which gathers the rows into the stream and replaces each sample x with
//
//     z = (x - mean) / deviation,  where deviation = sqrt(sum((x - mean)^2) / count)
//
// The mean and the deviation are of the whole row under 'zscore', and of a window near the sample
// under 'sliding'. A row is measured in chunks that are then merged, as in Chan, Golub and LeVeque
// (1983). zscore.h and tally.h in engine/norm fix the order of every sum.
//
// A team of ZSCORE_SLOTS lanes takes a span of one channel of a row. A row of one span is measured
// and scaled at once, while it is in the cache; a longer one takes three kernels.
#ifndef GPUSDTW_NORMALIZER_KERNELS_H
#define GPUSDTW_NORMALIZER_KERNELS_H

#include "engine/base/stream.h"
#include "engine/norm/tally.h"
#include "vendors/vendor.h"

constexpr uint32_t SPAN_CHUNKS = 4;
constexpr uint32_t SPAN_SAMPLES = SPAN_CHUNKS * ZSCORE_CHUNK;
constexpr uint32_t CHUNK_SAMPLES_PER_LANE = ZSCORE_CHUNK / ZSCORE_SLOTS;
constexpr uint32_t NORMALIZER_THREADS = 128;
constexpr uint32_t NORMALIZER_TEAMS = NORMALIZER_THREADS / ZSCORE_SLOTS;

// On each processor. With fewer, too few loads are in flight to keep its memory busy.
constexpr uint32_t ZSCORE_BLOCKS = 4;

struct Span
{
	const float *samples;
	float *residence; // gets a copy of the samples, unless it is NULL
	uint32_t column;  // in the stream
	uint16_t length;
	uint16_t gaps; // to write after it
	uint32_t row;
	uint32_t long_row; // which of the rows of several spans, or NO_ROW
	uint32_t first;    // within the row
	uint32_t row_length;
};

struct LongRow
{
	uint32_t first_span;
	uint32_t chunk_count;
	Scale scale;
};

INLINE uint32_t
team_index()
{
	return blockIdx.x * NORMALIZER_TEAMS + threadIdx.x / ZSCORE_SLOTS;
}

INLINE uint32_t
team_slot()
{
	return threadIdx.x % ZSCORE_SLOTS;
}

template <class Number>
INLINE Number
team_sum(Number value)
{
	UNROLL
	for (int half = ZSCORE_SLOTS / 2; half > 0; half /= 2)
		value += __shfl_xor(value, half, ZSCORE_SLOTS);
	return value;
}

// One lane's share of a chunk, with gaps past the end. All of its loads are in flight at once.
struct ChunkShare
{
	float values[CHUNK_SAMPLES_PER_LANE];

	INLINE ChunkShare(const Span &span, uint32_t first)
	{
		UNROLL
		for (uint32_t at = 0; at < CHUNK_SAMPLES_PER_LANE; at++)
			values[at] =
				position(first, at) < span.length ? span.samples[position(first, at)] : INFINITY;
	}

	static INLINE uint32_t position(uint32_t first, uint32_t at)
	{
		return first + team_slot() + at * ZSCORE_SLOTS;
	}

	INLINE Moments measure() const
	{
		int count = 0;
		double sum = 0;
		double squares = 0;

		UNROLL
		for (float value : values)
		{
			count += is_sample(value);
			sum += is_sample(value) ? value : 0;
		}
		count = team_sum(count);
		sum = team_sum(sum);

		double mean = mean_of(sum, count);

		UNROLL
		for (float value : values)
			squares += square_about(value, mean);
		return {static_cast<double>(count), sum, team_sum(squares)};
	}
};

// Each lane gets the moments of the chunk that its slot numbers, or zeros.
INLINE Moments
measure_span(const Span &span)
{
	Moments own = {};

	for (uint32_t chunk = 0; chunk * ZSCORE_CHUNK < span.length; chunk++)
	{
		Moments moments = ChunkShare(span, chunk * ZSCORE_CHUNK).measure();

		if (chunk == team_slot())
			own = moments;
	}
	return own;
}

// moments_of(chunk) is called only for the chunks of the lane's own slot.
template <class MomentsOf>
INLINE Scale
merge_chunks(uint32_t count, MomentsOf moments_of)
{
	Moments series = {};

	for (uint32_t chunk = team_slot(); chunk < count; chunk += ZSCORE_SLOTS)
	{
		series.count += moments_of(chunk).count;
		series.sum += moments_of(chunk).sum;
	}
	series.count = team_sum(series.count);
	series.sum = team_sum(series.sum);

	double mean = mean_of(series.sum, series.count);

	for (uint32_t chunk = team_slot(); chunk < count; chunk += ZSCORE_SLOTS)
		series.squares += chunk_squares_about(moments_of(chunk), mean);
	series.squares = team_sum(series.squares);
	return scale_of(series);
}

// `chunks` has SPAN_CHUNKS places for each span.
__global__ void
__launch_bounds__(NORMALIZER_THREADS)
	measure_kernel(const Span *spans, uint32_t span_count, Moments *chunks)
{
	if (team_index() >= span_count || spans[team_index()].long_row == NO_ROW)
		return;

	Moments own = measure_span(Span(spans[team_index()]));

	if (team_slot() < SPAN_CHUNKS)
		chunks[team_index() * SPAN_CHUNKS + team_slot()] = own;
}

__global__ void
__launch_bounds__(NORMALIZER_THREADS)
	merge_kernel(LongRow *rows, uint32_t row_count, const Moments *chunks)
{
	if (team_index() >= row_count)
		return;

	LongRow &row = rows[team_index()];
	const Moments *own_chunks = chunks + size_t{row.first_span} * SPAN_CHUNKS;
	Scale scale = merge_chunks(row.chunk_count, [&](uint32_t chunk) { return own_chunks[chunk]; });

	if (team_slot() == 0)
		row.scale = scale;
}

INLINE void
write_gaps(const Span &span, float *stream)
{
	for (uint32_t gap = team_slot(); gap < span.gaps; gap += ZSCORE_SLOTS)
		stream[span.column + span.length + gap] = INFINITY;
}

// Writes convert(sample) for each of the span's samples, and then its gaps.
template <class Convert>
INLINE void
write_span(const Span &span, float *stream, Convert convert)
{
	for (uint32_t first = 0; first < span.length; first += ZSCORE_CHUNK)
	{
		ChunkShare share(span, first);

		UNROLL
		for (uint32_t at = 0; at < CHUNK_SAMPLES_PER_LANE; at++)
		{
			uint32_t position = ChunkShare::position(first, at);

			if (position >= span.length)
				break;
			stream[span.column + position] = convert(share.values[at]);
			if (span.residence != nullptr)
				span.residence[position] = share.values[at];
		}
	}
	write_gaps(span, stream);
}

__global__ void
LAUNCH_BOUNDS(NORMALIZER_THREADS, ZSCORE_BLOCKS)
	zscore_kernel(const Span *spans, uint32_t span_count, const LongRow *long_rows, float *stream)
{
	if (team_index() >= span_count)
		return;

	const Span span = spans[team_index()];
	Scale scale;

	if (span.long_row == NO_ROW)
	{
		Moments own = measure_span(span);

		scale = merge_chunks(SPAN_CHUNKS, [&](uint32_t) { return own; });
	}
	else
		scale = long_rows[span.long_row].scale;
	write_span(span, stream, [&](float value) { return scaled(value, scale); });
}

// Lowers *row_out_of_range to the first row with a sample above MAX_MAGNITUDE.
__global__ void
__launch_bounds__(NORMALIZER_THREADS)
	copy_kernel(const Span *spans, uint32_t span_count, float *stream, uint32_t *row_out_of_range)
{
	if (team_index() >= span_count)
		return;

	const Span span = spans[team_index()];
	bool out_of_range = false;

	write_span(span, stream,
	           [&](float value)
	           {
				   out_of_range |= is_sample(value) && fabsf(value) > MAX_MAGNITUDE;
				   return is_sample(value) ? value : INFINITY;
			   });
	if (out_of_range)
		atomicMin(row_out_of_range, span.row);
}

// Follows the normalizing. It lowers *row_out_of_range as copy_kernel does, for the products.
__global__ void
__launch_bounds__(NORMALIZER_THREADS)
	weigh_kernel(const Span *spans, uint32_t span_count, const KeptChannel *channels,
                 uint32_t plane, float *stream, uint32_t *row_out_of_range)
{
	if (team_index() >= span_count)
		return;

	const Span span = spans[team_index()];
	const float gain = channels[span.column / plane].gain;
	bool out_of_range = false;

	for (uint32_t at = span.column + team_slot(); at < span.column + span.length;
	     at += ZSCORE_SLOTS)
	{
		const float value = stream[at];

		stream[at] = value * gain;
		out_of_range |= is_sample(value) && fabsf(value * gain) > MAX_MAGNITUDE;
	}
	if (out_of_range)
		atomicMin(row_out_of_range, span.row);
}

INLINE void
fill_residence(const Span &span)
{
	for (uint32_t at = team_slot(); span.residence != nullptr && at < span.length;
	     at += ZSCORE_SLOTS)
		span.residence[at] = span.samples[at];
}

__global__ void
__launch_bounds__(NORMALIZER_THREADS) settle_kernel(const Span *spans, uint32_t span_count)
{
	if (team_index() < span_count)
		fill_residence(Span(spans[team_index()]));
}

// All the rows share one array of tallies, laid out as the stream is.
INLINE Pyramid
pyramid_of(const Span &span, Tally *tallies, uint32_t total)
{
	return {span.samples - span.first, span.row_length, tallies, span.column - span.first, total};
}

// Builds the tallies of one level that end in each span.
__global__ void
__launch_bounds__(NORMALIZER_THREADS)
	tally_rows_kernel(const Span *spans, uint32_t span_count, Tally *tallies, uint32_t total,
                      uint32_t shift)
{
	if (team_index() >= span_count)
		return;

	const Span span = spans[team_index()];
	const Pyramid pyramid = pyramid_of(span, tallies, total);

	for (uint32_t index = (span.first >> shift) + team_slot();
	     index < (span.first + span.length) >> shift; index += ZSCORE_SLOTS)
		pyramid_build(&pyramid, shift, index);
}

struct alignas(16) Quad
{
	float at[4];
};

// A window's tally waits for one load after another, near both of its ends.
INLINE void
prefetch_window(const Pyramid &pyramid, Framing framing, uint32_t position)
{
	const uint32_t start = window_start(&pyramid, framing, position);
	const uint32_t last = start + framing.width - 1;

	prefetch(pyramid.values + last);
	for (uint32_t shift = RUN_SHIFT; pyramid_needs_level(framing.width / 2, shift);
	     shift += LEVEL_SHIFT)
		prefetch(pyramid_level(&pyramid, shift) + (last >> shift));
}

__global__ void
LAUNCH_BOUNDS(NORMALIZER_THREADS, ZSCORE_BLOCKS)
	slide_kernel(const Span *spans, uint32_t span_count, Tally *tallies, uint32_t total,
                 uint32_t width, float *stream)
{
	if (team_index() >= span_count)
		return;

	const Span span = spans[team_index()];
	const Pyramid pyramid = pyramid_of(span, tallies, total);
	const Framing framing = sliding_framing(&pyramid, width);

	for (uint32_t run = team_slot() * RUN_LENGTH; run < span.length;
	     run += ZSCORE_SLOTS * RUN_LENGTH)
	{
		uint32_t position = span.first + run;

		prefetch_window(pyramid, framing, position + ZSCORE_SLOTS * RUN_LENGTH);

		Tally core = tally_core(&pyramid, framing, position);
		bool is_complete = run_is_complete(&pyramid, position, core);
		RunTallies run_tallies;
		RunValues room;
		float scores[RUN_LENGTH];

		if (is_complete)
			tally_run(&pyramid, framing, position, core, &run_tallies);
		if (!is_complete || !score_run(&run_tallies, read_run(span.samples + run, &room), scores))
		{
			slide_one_by_one(&pyramid, framing, position, stream + span.column + run);
			continue;
		}

		// The lanes' stores are far apart, so each should be as wide as it can.
		UNROLL
		for (uint32_t at = 0; at < RUN_LENGTH; at += 4)
			*reinterpret_cast<Quad *>(stream + span.column + run + at) = {
				{scores[at], scores[at + 1], scores[at + 2], scores[at + 3]}};
	}
	fill_residence(span);
	write_gaps(span, stream);
}

#endif
