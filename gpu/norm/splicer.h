// Puts a job's spliced rows together from their parts, and fills the parts' residences.
#ifndef GPUSDTW_SPLICER_H
#define GPUSDTW_SPLICER_H

#include <vector>

#include "norm/normalizer_kernels.h"
#include "vendors/runtime.h"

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
		copies.host.reserve(2 * channels * job.part_count +
		                    (size + job.sample_count) / SPAN_SAMPLES);
		copy_count = 0;
		rows.clear();
		for (const Row *row = job.rows; row < job.rows + job.row_count; row++)
		{
			rows.push_back(place);
			splice_row(job, staged, *row, place);
			place += channels * row->length;
		}
		for (uint32_t at = 0; at < job.part_count; at++)
			if (!job.residences[at].filled && job.residences[at].samples != nullptr)
				copy(stored_samples(job, staged, at), job.residences[at].samples,
				     channels * job.parts[at].stored.length);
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

	static const float *stored_samples(const Job &job, const float *staged, uint32_t part)
	{
		const Residence &residence = job.residences[part];

		return residence.filled ? residence.samples : staged + job.parts[part].stored.offset;
	}

	void copy(const float *from, float *to, uint32_t count)
	{
		for (uint32_t first = 0; first < count; first += SPAN_SAMPLES)
			copies.host.data()[copy_count++] = {
				from + first, to + first, 0,
				static_cast<uint16_t>(min_u32(SPAN_SAMPLES, count - first))};
	}

	void splice_row(const Job &job, const float *staged, const Row &row, float *place)
	{
		for (uint32_t at = row.offset, done = 0; done < row.length; done += job.parts[at++].length)
		{
			const Part &part = job.parts[at];

			for (size_t channel = 0; channel < job.options.channels; channel++)
				copy(stored_samples(job, staged, at) + channel * part.stored.length + part.skip,
				     place + channel * row.length + done, part.length);
		}
	}
};

#endif
