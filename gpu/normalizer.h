// Brings a job's rows to the GPU, and normalizes them into the stream.
#ifndef GPUSDTW_NORMALIZER_H
#define GPUSDTW_NORMALIZER_H

#include "normalizer_kernels.h"
#include "runtime.h"

class Normalizer
{
  public:
	void upload(Queue &queue, const Job &job, const Stream &stream)
	{
		queue.upload(samples.reserve(job.sample_count), job.samples, job.sample_count);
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
		uint32_t blocks = divide_up(span_count, NORMALIZER_TEAMS);

		if (job.options.normalization == NORMALIZATION_NONE)
		{
			queue.launch(copy_kernel, blocks, NORMALIZER_THREADS, spans.gpu.data(), span_count,
			             stream, out_of_range.gpu.data());
			queue.download(out_of_range.host.data(), out_of_range.gpu.data(), 1);
		}
		else
		{
			if (long_row_count > 0)
			{
				chunks.reserve(size_t{span_count} * SPAN_CHUNKS);
				queue.launch(measure_kernel, blocks, NORMALIZER_THREADS, spans.gpu.data(),
				             span_count, chunks.data());
				queue.launch(merge_kernel, divide_up(long_row_count, NORMALIZER_TEAMS),
				             NORMALIZER_THREADS, long_rows.gpu.data(), long_row_count,
				             chunks.data());
			}
			queue.launch(zscore_kernel, blocks, NORMALIZER_THREADS, spans.gpu.data(), span_count,
			             long_rows.gpu.data(), stream);
		}
		queue.wait();
		return *out_of_range.host.data();
	}

	size_t gpu_bytes() const
	{
		return samples.bytes() + spans.gpu.bytes() + long_rows.gpu.bytes() + chunks.bytes();
	}

  private:
	Buffer<float, Place::GPU> samples;
	Buffer<Moments, Place::GPU> chunks;
	Table<Span> spans;
	Table<LongRow> long_rows;
	Table<uint32_t> out_of_range;
	uint32_t span_count = 0;
	uint32_t long_row_count = 0;

	void cut_spans(const Job &job, const Stream &stream)
	{
		Span *span_table = spans.host.reserve(job.row_count + stream.length / SPAN_SAMPLES);
		LongRow *long_row_table = long_rows.host.reserve(stream.length / SPAN_SAMPLES + 1);

		span_count = long_row_count = 0;
		for (uint32_t at = 0; at < job.row_count; at++)
		{
			const Row &row = job.rows[at];
			Residence residence = job.residences != nullptr ? job.residences[at] : Residence{};
			const float *source =
				residence.filled ? residence.samples : samples.data() + row.offset;
			bool fills = residence.samples != nullptr && !residence.filled;
			uint32_t long_row = row.length > SPAN_SAMPLES ? long_row_count++ : NO_ROW;

			if (long_row != NO_ROW)
				long_row_table[long_row] = {span_count, divide_up(row.length, ZSCORE_CHUNK), {}};
			for (uint32_t first = 0; first < row.length; first += SPAN_SAMPLES)
				span_table[span_count++] = {
					source + first,
					fills ? residence.samples + first : nullptr,
					stream.row_starts[at] + first,
					static_cast<uint16_t>(min_u32(SPAN_SAMPLES, row.length - first)),
					0,
					at,
					long_row,
				};
			span_table[span_count - 1].gaps =
				stream.row_starts[at + 1] - stream.row_starts[at] - row.length;
		}
		span_table[span_count - 1].gaps += STREAM_MARGIN;
	}
};

#endif
