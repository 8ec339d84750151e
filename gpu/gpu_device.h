// The GPU as a device: it loads a job's rows, and hands each algorithm to the class that runs it.
#ifndef GPUSDTW_GPU_DEVICE_H
#define GPUSDTW_GPU_DEVICE_H

#include "engine/search/engine.h"
#include "norm/normalizer.h"
#include "search/subsequence_searcher.h"
#include "search/whole_aligner.h"
#include "search/window_searcher.h"

// The methods are those of SearchDevice, except that they throw on a failure.
class GpuDevice : public SearchDevice
{
  public:
	explicit GpuDevice(const Chip &chip) : SearchDevice{}, chip(chip)
	{
		parallel_traces = 8 * chip.processors;

		// A walk with fewer stretches than there are threads takes about as long as a full one.
		uint32_t full_walk = chip.processors * chip.resident_threads * STRETCH_COLUMNS;

		// One search's failures must not hold back the next that gets this device.
		pruning = {full_walk / 2, full_walk, 1.5F, 0.7F, INFINITY};
	}

	void load_rows(const Job *job, const Stream *layout, uint32_t *row_out_of_range)
	{
		double began = clock_seconds();

		stream_length = layout->length;
		if (!has_windows(&job->options))
			stream.reserve(size_t{plane_size(stream_length)} * job->options.channels);
		subsequences.load(job, stream.data(), stream_length);
		if (job->options.is_whole)
			whole.load(urgent, *job, *layout, stream.data());
		normalizer.upload(urgent, *job, *layout);
		base.copy_seconds = clock_seconds() - began;
		if (has_windows(&job->options))
			windows.load(*job, *layout, normalizer);
		*row_out_of_range = normalizer.normalize(urgent, *job, stream.data());
	}

	void align_rows(Host *host, const JobQuery *given, uint32_t *count, const float **costs)
	{
		double cells = static_cast<double>(*count) * given->length * stream_length;

		*costs =
			whole.align(cells > SHORT_JOB_CELLS ? bulk : urgent, *host, given, count,
		                base.is_shared ? SHARED_LAUNCH_CELLS : LAUNCH_CELLS, &base.copy_seconds);
	}

	size_t gpu_bytes() const
	{
		return normalizer.gpu_bytes() + subsequences.gpu_bytes() + windows.gpu_bytes() +
		       whole.gpu_bytes() + stream.bytes();
	}

  private:
	const Chip chip;
	Queue urgent{true};
	Queue bulk{false};
	Normalizer normalizer;
	WholeAligner whole{chip};
	Buffer<float, Place::GPU> stream;
	uint32_t stream_length = 0;

  public:
	SubsequenceSearcher subsequences{chip, base, urgent, bulk};
	WindowSearcher windows{chip, urgent, bulk, stream};
};

#endif
