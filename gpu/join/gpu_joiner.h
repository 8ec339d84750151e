// The GPU as a joiner: its memory for one join, and the launches.
#ifndef GPUSDTW_GPU_JOINER_H
#define GPUSDTW_GPU_JOINER_H

#include <vector>

#include "engine/join/join.h"
#include "join/join_kernels.h"
#include "vendors/runtime.h"

// The methods are those of Joiner, but throw.
class GpuJoiner : public Joiner
{
  public:
	explicit GpuJoiner(const Chip &chip) : Joiner{}, chip(chip)
	{
	}

	void load_points(const JoinJob *job, const GridIndex *index)
	{
		const JoinShape &shape = job->shape;

		tiles = divide_up(shape.left_count, chip.wave_lanes);
		is_filtered = shape.method == JOIN_MATRIX ||
		              (shape.method == JOIN_FASTEST && shape.dimensions >= MATRIX_DIMENSIONS &&
		               chip.has_fast_matrix_cores);
		waves = min_u32(tiles, (is_filtered ? FILTERING_WAVES : DIRECT_WAVES) * chip.processors);
		work.shape = shape;
		work.index = *index;
		work.index.shifts = copy_of(shifts, index->shifts, index->shift_count);
		work.left = load_side(sides[0], job->left, &work.index.left);
		work.right = work.left;
		if (shape.right_count > 0)
			work.right = load_side(sides[1], job->right, &work.index.right);
		else
			work.index.right = work.index.left;

		const size_t threads = size_t{waves} * chip.wave_lanes;
		const std::vector<TileCursor> idle(waves);
		const std::vector<uint32_t> zeros(threads);

		work.cursors = copy_of(cursors, idle.data(), waves);
		work.counts = copy_of(counts, zeros.data(), threads);
		work.enough_pairs = waves * PAIRS_PER_WAVE;
		work.pairs = pairs.reserve(work.enough_pairs + threads * FILTERED_POINTS);
		work.status = gpu_status.reserve(1);
		queue.wait();
	}

	void advance_join(PointPair *result, uint32_t room, uint32_t *count)
	{
		if (delivered == status.pair_count)
			launch();
		*count = min_u32(room, status.pair_count - delivered);
		queue.download(result, work.pairs + delivered, *count);
		queue.wait();
		delivered += *count;
		is_done =
			delivered == status.pair_count && status.busy_waves == 0 && status.next_tile >= tiles;
	}

  private:
	// What a processor's registers hold of each kernel.
	static constexpr uint32_t DIRECT_WAVES = 24;
	static constexpr uint32_t FILTERING_WAVES = 16;

	static constexpr uint32_t PAIRS_PER_WAVE = 2048;
	static constexpr uint32_t PACKING_THREADS = 128;

	struct Side
	{
		Buffer<double, Place::GPU> given, coordinates, norms;
		Buffer<uint32_t, Place::GPU> order;
		Buffer<CellSpan, Place::GPU> spans;
	};

	const Chip chip;
	Queue queue{false};
	Side sides[2];
	Buffer<int64_t, Place::GPU> shifts;
	Buffer<TileCursor, Place::GPU> cursors;
	Buffer<uint32_t, Place::GPU> counts;
	Buffer<PointPair, Place::GPU> pairs;
	Buffer<JoinStatus, Place::GPU> gpu_status;

	JoinWork work = {};
	JoinStatus status = {};
	uint32_t tiles = 0;
	uint32_t waves = 0;
	uint32_t delivered = 0;
	bool is_filtered = false;

	template <class Element>
	Element *copy_of(Buffer<Element, Place::GPU> &buffer, const Element *elements, size_t count)
	{
		queue.upload(buffer.reserve(count), elements, count);
		return buffer.data();
	}

	// Leaves `sorted` pointing to the GPU's copies.
	PackedPoints load_side(Side &side, const double *points, SortedPoints *sorted)
	{
		const size_t dimensions = work.shape.dimensions;
		const uint32_t padded = round_up(sorted->count + FILTERED_POINTS, PACKING_THREADS);
		const PackedPoints packed = {side.coordinates.reserve(padded * dimensions),
		                             side.norms.reserve(padded)};

		sorted->order = copy_of(side.order, sorted->order, sorted->count);
		sorted->spans = copy_of(side.spans, sorted->spans, sorted->packs);
		queue.launch(pack_kernel, padded / PACKING_THREADS, PACKING_THREADS,
		             copy_of(side.given, points, sorted->count * dimensions), *sorted, dimensions,
		             packed);
		return packed;
	}

	void launch()
	{
		status = {min_u32(status.next_tile, tiles), 0, 0};
		delivered = 0;
		queue.upload(work.status, &status, 1);
		queue.launch(is_filtered ? join_kernel<true> : join_kernel<false>, waves, chip.wave_lanes,
		             work);
		queue.wait();
		queue.download(&status, work.status, 1);
		queue.wait();
	}
};

#endif
