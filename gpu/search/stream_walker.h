// Launches the walks of a pruned search.
#ifndef GPUSDTW_STREAM_WALKER_H
#define GPUSDTW_STREAM_WALKER_H

#include "search/walk_kernels.h"
#include "vendors/runtime.h"

class StreamWalker
{
  public:
	explicit StreamWalker(const Chip &chip) : chip(chip)
	{
	}

	// Lowers given->count to the stretches that give each thread about `launch_cells`.
	Trails walk(Queue &queue, Options options, const float *stream, Walk *given,
	            uint32_t launch_cells)
	{
		uint32_t most_threads = chip.processors * chip.resident_threads;
		uint32_t point_count = given->strips * STRIP_POINTS;

		given->count =
			min_u32(given->count, most_threads * divide_up(launch_cells, USUAL_STRETCH_CELLS));
		*counts.host.reserve(1) = {};

		uint32_t blocks = divide_up(min_u32(given->count, most_threads), WALK_THREADS);
		WalkWork work = {*given, stream, trails.reserve(given->count), counts.upload(queue, 1),
		                 columns.reserve(size_t{blocks} * WALK_THREADS * point_count *
		                                 paths_per_cell(&options))};

		work.walk.points = upload(queue, points, given->points, point_count);
		if (given->limits != nullptr)
			work.walk.limits = upload(queue, limits, given->limits,
			                          divide_up(given->stream_length, STRETCH_COLUMNS));
		options.channels = 1;
		with_warping(options,
		             [&](auto rule)
		             {
						 if constexpr (!decltype(rule)::HAS_CHANNELS)
							 queue.launch(walk_kernel<decltype(rule)>, blocks, WALK_THREADS, rule,
				                          work);
					 });
		queue.download(counts.host.data(), counts.gpu.data(), 1);
		queue.wait();
		return {trails.data(), counts.host.data()->trails, counts.host.data()->patches};
	}

	size_t gpu_bytes() const
	{
		return points.gpu.bytes() + limits.gpu.bytes() + counts.gpu.bytes() + columns.bytes();
	}

  private:
	// Where pruning pays, a walker computes a few strips of its stretch.
	static constexpr uint32_t USUAL_STRETCH_CELLS = 4 * STRIP_POINTS * STRETCH_COLUMNS;

	const Chip chip;
	Table<float> points, limits;
	Table<WalkCounts> counts;
	Buffer<float, Place::GPU> columns;
	Buffer<Trail, Place::HOST> trails; // few, so the kernel reaches into the host for them

	static const float *upload(Queue &queue, Table<float> &table, const float *values, size_t count)
	{
		std::copy_n(values, count, table.host.reserve(count));
		return table.upload(queue, count);
	}
};

#endif
