// Launches the walks of a pruned search.
#ifndef GPUSDTW_STREAM_WALKER_H
#define GPUSDTW_STREAM_WALKER_H

#include <cstdlib>
#include "runtime.h"
#include "walk_kernels.h"

class StreamWalker
{
  public:
	explicit StreamWalker(const Chip &chip) : chip(chip)
	{
	}

	// Takes as many stretches as give a thread about `launch_cells`, and lowers *count to that.
	const Trail *walk(Queue &queue, Options options, const float *stream, Walk walk,
	                  const Stretch *given, uint32_t *count, uint32_t launch_cells)
	{
		uint32_t most_threads = chip.processors * (getenv("WT") ? atoi(getenv("WT")) : chip.resident_threads);
		uint32_t point_count = walk.strips * STRIP_POINTS;

		*count = min_u32(*count, most_threads * divide_up(launch_cells, USUAL_STRETCH_CELLS));

		uint32_t blocks = divide_up(min_u32(*count, most_threads), WALK_THREADS);

		std::copy_n(walk.points, point_count, points.host.reserve(point_count));
		walk.points = points.upload(queue, point_count);
		std::copy_n(given, *count, stretches.host.reserve(*count));
		*taken.host.reserve(1) = 0;

		WalkWork work = {walk,
		                 stream,
		                 stretches.upload(queue, *count),
		                 trails.gpu.reserve(*count),
		                 *count,
		                 taken.upload(queue, 1),
		                 columns.reserve(size_t{blocks} * WALK_THREADS * point_count *
		                                 paths_per_cell(&options))};

		options.channels = 1;
		with_warping(options,
		             [&](auto rule)
		             {
						 if constexpr (!decltype(rule)::HAS_CHANNELS)
							 queue.launch(walk_kernel<decltype(rule)>, blocks, WALK_THREADS, rule, work);
					 });
		queue.download(trails.host.reserve(*count), trails.gpu.data(), *count);
		queue.wait();
		return trails.host.data();
	}

	size_t gpu_bytes() const
	{
		return points.gpu.bytes() + stretches.gpu.bytes() + trails.gpu.bytes() + columns.bytes();
	}

  private:
	// Where pruning pays, a walker computes a few strips of its stretch.
	static constexpr uint32_t USUAL_STRETCH_CELLS = 4 * STRIP_POINTS * STRETCH_COLUMNS;

	const Chip chip;
	Table<float> points;
	Table<Stretch> stretches;
	Table<Trail> trails;
	Table<uint32_t> taken;
	Buffer<float, Place::GPU> columns;
};

#endif
