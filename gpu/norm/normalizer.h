// Brings a job to the GPU, and normalizes its rows into the stream. Window search reads them
// where they are, so for that it only fills their residences.
#ifndef GPUSDTW_NORMALIZER_H
#define GPUSDTW_NORMALIZER_H

#include <algorithm>

#include "norm/splicer.h"
#include "vendors/runtime.h"

// Returns the offset in the job of the first point that it copies.
inline uint32_t
upload_points(Queue &queue, Buffer<float, Place::GPU> &points, const Job &job,
              const JobQuery *queries, uint32_t count)
{
	uint32_t first = UINT32_MAX;
	uint32_t end = 0;

	for (const JobQuery *query = queries; query < queries + count; query++)
	{
		first = min_u32(first, query->offset);
		end = max_u32(end, query->offset + query->length * job.options.channels);
	}
	queue.upload(points.reserve(end - first), job.points + first, end - first);
	return first;
}

class Normalizer
{
  public:
	void upload(Queue &queue, const Job &job, const Stream &stream)
	{
		queue.upload(samples.reserve(job.sample_count), job.samples, job.sample_count);
		if (is_spliced(job))
			splicer.splice(queue, job, samples.data());
		if (has_gains(job))
		{
			std::copy_n(job.kept_channels, job.options.channels,
			            kept_channels.host.reserve(job.options.channels));
			kept_channels.upload(queue, job.options.channels);
		}
		cut_spans(job, stream);
		spans.upload(queue, span_count);
		long_rows.upload(queue, long_row_count);
		*out_of_range.host.reserve(1) = NO_ROW;
		out_of_range.upload(queue, 1);
		queue.wait();
	}

	// Returns the first row that is out of range, or NO_ROW.
	uint32_t normalize(Queue &queue, const Job &job, float *stream)
	{
		if (job.options.normalization == NORMALIZATION_ZSCORE)
			zscore(queue, job, stream);
		else if (job.options.normalization == NORMALIZATION_SLIDING)
			slide(queue, job, stream);
		else if (job.options.normalization == NORMALIZATION_NONE)
			launch(queue, copy_kernel, stream, out_of_range.gpu.data());
		else if (span_count > 0)
			launch(queue, settle_kernel);
		if (has_gains(job))
			launch(queue, weigh_kernel, kept_channels.gpu.data(), plane, stream,
			       out_of_range.gpu.data());
		if (job.options.normalization == NORMALIZATION_NONE)
			queue.download(out_of_range.host.data(), out_of_range.gpu.data(), 1);
		queue.wait();
		return *out_of_range.host.data();
	}

	// On the GPU, once the job is uploaded.
	const float *samples_of(const Job &job, uint32_t row) const
	{
		Residence residence = residence_of(job, row);

		if (is_spliced(job))
			return splicer.samples_of(row);
		return residence.filled ? residence.samples : samples.data() + job.rows[row].offset;
	}

	size_t gpu_bytes() const
	{
		return samples.bytes() + spans.gpu.bytes() + long_rows.gpu.bytes() + chunks.bytes() +
		       tallies.bytes() + splicer.gpu_bytes();
	}

  private:
	Splicer splicer;
	Buffer<float, Place::GPU> samples;
	Buffer<Moments, Place::GPU> chunks;
	Buffer<Tally, Place::GPU> tallies;
	Table<Span> spans;
	Table<LongRow> long_rows;
	Table<KeptChannel> kept_channels;
	Table<uint32_t> out_of_range;
	uint32_t span_count = 0;
	uint32_t long_row_count = 0;
	uint32_t longest_row = 0;
	uint32_t plane = 0;

	// A window gets its gains once it is z-scored.
	static bool has_gains(const Job &job)
	{
		return job.kept_channels != nullptr && !has_windows(&job.options);
	}

	static Residence residence_of(const Job &job, uint32_t row)
	{
		return job.residences != nullptr && !is_spliced(job) ? job.residences[row] : Residence{};
	}

	// Where the row must be copied to, or NULL.
	static float *new_residence(const Job &job, uint32_t row)
	{
		return residence_of(job, row).filled ? nullptr : residence_of(job, row).samples;
	}

	// With a team for each span.
	template <class Kernel, class... Arguments>
	void launch(Queue &queue, Kernel kernel, Arguments... arguments)
	{
		queue.launch(kernel, divide_up(span_count, NORMALIZER_TEAMS), NORMALIZER_THREADS,
		             spans.gpu.data(), span_count, arguments...);
	}

	void zscore(Queue &queue, const Job &job, float *stream)
	{
		if (long_row_count > 0)
		{
			launch(queue, measure_kernel, chunks.reserve(size_t{span_count} * SPAN_CHUNKS));
			queue.launch(merge_kernel, divide_up(long_row_count, NORMALIZER_TEAMS),
			             NORMALIZER_THREADS, long_rows.gpu.data(), long_row_count, chunks.data());
		}
		launch(queue, zscore_kernel, long_rows.gpu.data(), stream);
	}

	void slide(Queue &queue, const Job &job, float *stream)
	{
		uint32_t total = plane * job.options.channels;

		tallies.reserve(pyramid_size(total));
		for (uint32_t shift = RUN_SHIFT;
		     pyramid_needs_level(min_u32(job.options.width, longest_row), shift);
		     shift += LEVEL_SHIFT)
			launch(queue, tally_rows_kernel, tallies.data(), total, shift);
		launch(queue, slide_kernel, tallies.data(), total, job.options.width, stream);
	}

	void cut_channel(const Job &job, const Stream &stream, uint32_t index, uint32_t channel)
	{
		const Row &row = job.rows[index];
		const float *source = samples_of(job, index);
		float *residence = new_residence(job, index);
		uint32_t long_row = row.length > SPAN_SAMPLES ? long_row_count++ : NO_ROW;
		uint32_t skipped = channel * row.length;
		Span *span_table = spans.host.data();

		if (long_row != NO_ROW)
			long_rows.host.data()[long_row] = {span_count, divide_up(row.length, ZSCORE_CHUNK), {}};
		for (uint32_t first = 0; first < row.length; first += SPAN_SAMPLES)
			span_table[span_count++] = {
				source + skipped + first,
				residence != nullptr ? residence + skipped + first : nullptr,
				channel * plane + stream.row_starts[index] + first,
				static_cast<uint16_t>(min_u32(SPAN_SAMPLES, row.length - first)),
				0,
				index,
				long_row,
				first,
				row.length,
			};
		span_table[span_count - 1].gaps = stream.row_starts[index + 1] - stream.row_starts[index] -
		                                  row.length +
		                                  (index + 1 == job.row_count ? STREAM_MARGIN : 0);
		longest_row = max_u32(longest_row, row.length);
	}

	void cut_spans(const Job &job, const Stream &stream)
	{
		size_t channels = job.options.channels;

		spans.host.reserve(channels * (job.row_count + stream.length / SPAN_SAMPLES));
		long_rows.host.reserve(channels * (stream.length / SPAN_SAMPLES + 1));
		span_count = long_row_count = longest_row = 0;
		plane = plane_size(stream.length);
		for (uint32_t index = 0; index < job.row_count; index++)
			if (!has_windows(&job.options) || new_residence(job, index) != nullptr)
				for (uint32_t channel = 0; channel < channels; channel++)
					cut_channel(job, stream, index, channel);
	}
};

#endif
