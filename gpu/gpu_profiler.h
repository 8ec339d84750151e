// The GPU as a profiler: its copy of one job's table of windows, and the launches.
#ifndef GPUSDTW_GPU_PROFILER_H
#define GPUSDTW_GPU_PROFILER_H

#include <list>

#include "diagonal_kernels.h"
#include "engine/profile/profiler.h"
#include "runtime.h"
#include "warped_kernels.h"

// The methods are those of Profiler, but throw.
class GpuProfiler : public Profiler
{
  public:
	explicit GpuProfiler(const Chip &chip) : Profiler{}, chip(chip)
	{
	}

	void load_table(WindowTable *given)
	{
		host_table = given;
		table = *given;
		table.kinds = nullptr;
		move_to_gpu(table.values, table.first_later, table.next_candidate, table.nearest,
		            table.means, table.weights, table.rises, table.swings, table.noises);
		if (table.radius > 0)
			move_to_gpu(table.scales, table.shifts, table.factors, table.offsets, table.lows,
			            table.highs);
		queue.upload(gpu_table.reserve(1), &table, 1);
		pair_blocks = chip.processors * PROCESSOR_PAIR_BLOCKS;

		const size_t block_cells = size_t{2 * table.radius + 1} * PAIR_THREADS;

		if (block_cells > size_t{SHARED_BAND} * PAIR_THREADS)
		{
			pair_blocks = std::clamp<size_t>(WIDE_BAND_CELLS / block_cells, 1, pair_blocks);
			wide_bands.reserve(pair_blocks * block_cells);
		}
		breadth = min_u32(chip.processors * BLOCK_DIAGONALS, pair_blocks * PAIR_THREADS);
		most_cells = chip.processors * PROCESSOR_LAUNCH_CELLS;
		queue.wait();
	}

	void refresh_table()
	{
		queue.upload(table.nearest, host_table->nearest, table.size);
		queue.upload(table.weights, host_table->weights, table.size);
		if (table.radius > 0)
			queue.upload(table.offsets, host_table->offsets, table.size);
		queue.wait();
	}

	void sweep_swath(Swath swath, uint32_t *end_row)
	{
		queue.upload(finished_rows.reserve(1), &swath.end_row, 1);
		queue.launch(table.is_normalized ? sweep_kernel<true> : sweep_kernel<false>,
		             divide_up(swath.end_diagonal - swath.first_diagonal, BLOCK_DIAGONALS),
		             SWEEP_THREADS, gpu_table.data(), swath, finished_rows.data());
		queue.wait();
		queue.download(end_row, finished_rows.data(), 1);
		queue.wait();
	}

	void collect_nearest()
	{
		queue.download(host_table->nearest, table.nearest, table.count);
		queue.wait();
	}

	void align_pairs(WindowPair *given, uint32_t count)
	{
		queue.upload(pairs.reserve(count), given, count);
		queue.launch(pairs_kernel, min_u32(divide_up(count, PAIR_THREADS), pair_blocks),
		             PAIR_THREADS, table, pairs.data(), count, wide_bands.data());
		queue.wait();
		queue.download(given, pairs.data(), count);
		queue.wait();
	}

	void run_scans(NeighbourScan *given, uint32_t count)
	{
		uint32_t longest = 0;
		uint64_t total = 0;

		for (uint32_t at = 0; at < count; at++)
		{
			longest = max_u32(longest, given[at].to - given[at].from);
			total += given[at].to - given[at].from;
		}

		// A small batch has smaller parts, so that it still fills the GPU.
		const uint32_t part_windows = std::clamp<uint64_t>(
			total / pair_blocks / PAIR_THREADS * PAIR_THREADS, PAIR_THREADS, PART_WINDOWS);
		const uint32_t parts = divide_up(longest, part_windows);

		queue.upload(scans.reserve(count), given, count);
		queue.launch(neighbours_kernel, min_u32(count * parts, pair_blocks), PAIR_THREADS, table,
		             scans.data(), count, parts, part_windows, wide_bands.data());
		queue.wait();
		queue.download(given, scans.data(), count);
		queue.wait();
	}

  private:
	// Several times what a processor holds at once, so that it need not wait for its slowest block.
	static constexpr uint32_t PROCESSOR_PAIR_BLOCKS = 64;
	static constexpr size_t WIDE_BAND_CELLS = size_t{1} << 26;

	// An estimate, not measured, of a tenth of a second's work.
	static constexpr uint64_t PROCESSOR_LAUNCH_CELLS = uint64_t{1} << 30;

	static_assert(PAIR_THREADS == SCAN_GRAIN && BLOCK_DIAGONALS % SCAN_GRAIN == 0);

	const Chip chip;
	Queue queue{false};
	WindowTable *host_table = nullptr;
	WindowTable table = {}; // with the GPU's arrays
	uint32_t pair_blocks = 0;

	std::list<Buffer<char, Place::GPU>> arrays;
	Buffer<WindowTable, Place::GPU> gpu_table;
	Buffer<uint32_t, Place::GPU> finished_rows;
	Buffer<float, Place::GPU> wide_bands;
	Buffer<WindowPair, Place::GPU> pairs;
	Buffer<NeighbourScan, Place::GPU> scans;

	template <class Element>
	void move_one(Element *&array)
	{
		auto *copy = reinterpret_cast<Element *>(
			arrays.emplace_back().reserve(table.size * sizeof(Element)));

		queue.upload(copy, array, table.size);
		array = copy;
	}

	template <class... Elements>
	void move_to_gpu(Elements *&...each)
	{
		(move_one(each), ...);
	}
};

#endif
