// Puts a job's rows together from their parts and the channels that it keeps, and fills the
// residences of the stored arrays, which have every channel.
#ifndef GPUSDTW_SPLICER_H
#define GPUSDTW_SPLICER_H

#include <vector>

#include "norm/normalizer_kernels.h"
#include "vendors/runtime.h"

inline bool
is_spliced(const Job &job)
{
	return job.part_count > 0 || job.dropped_channels > 0;
}

class Splicer
{
  public:
	// `staged` is the job's samples, on the GPU.
	void splice(Queue &queue, const Job &job, const float *staged)
	{
		const size_t channels = job.options.channels;
		size_t size = 0;
		float *place;

		for (uint32_t row = 0; row < job.row_count; row++)
			size += channels * job.rows[row].length;
		place = joined.reserve(size);
		copies.host.reserve(2 * channels * stored_count(&job) +
		                    (size + job.sample_count) / SPAN_SAMPLES);
		copy_count = 0;
		rows.clear();
		for (uint32_t row = 0; row < job.row_count; row++)
		{
			rows.push_back(place);
			splice_row(job, staged, row, place);
			place += channels * job.rows[row].length;
		}
		for (uint32_t at = 0; job.residences != nullptr && at < stored_count(&job); at++)
			if (!job.residences[at].filled && job.residences[at].samples != nullptr)
				copy(stored_samples(job, staged, at), job.residences[at].samples,
				     (channels + job.dropped_channels) * stored_array(&job, at)->length);
		copies.upload(queue, copy_count);
		queue.launch(settle_kernel, divide_up(copy_count, NORMALIZER_TEAMS), NORMALIZER_THREADS,
		             copies.gpu.data(), copy_count);
	}

	const float *samples_of(uint32_t row) const
	{
		return rows[row];
	}

	size_t gpu_bytes() const
	{
		return joined.bytes() + copies.gpu.bytes();
	}

  private:
	Buffer<float, Place::GPU> joined;
	std::vector<const float *> rows;
	Table<Span> copies;
	uint32_t copy_count = 0;

	static const float *stored_samples(const Job &job, const float *staged, uint32_t number)
	{
		return job.residences != nullptr && job.residences[number].filled
		           ? job.residences[number].samples
		           : staged + stored_array(&job, number)->offset;
	}

	void copy(const float *from, float *to, uint32_t count)
	{
		for (uint32_t first = 0; first < count; first += SPAN_SAMPLES)
			copies.host.data()[copy_count++] = {
				from + first, to + first, 0,
				static_cast<uint16_t>(min_u32(SPAN_SAMPLES, count - first))};
	}

	// In a job with no parts, the row is its own.
	void splice_row(const Job &job, const float *staged, uint32_t index, float *place)
	{
		const Row &row = job.rows[index];

		for (uint32_t at = job.part_count > 0 ? row.offset : index, done = 0; done < row.length;
		     at++)
		{
			const Part part = job.part_count > 0 ? job.parts[at] : Part{row, 0, row.length};

			for (uint32_t channel = 0; channel < job.options.channels; channel++)
				copy(stored_samples(job, staged, at) +
				         size_t{kept_channel(&job, channel).number} * part.stored.length +
				         part.skip,
				     place + size_t{channel} * row.length + done, part.length);
			done += part.length;
		}
	}
};

#endif
