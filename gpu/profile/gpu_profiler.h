// The GPU as a profiler: its copy of one job's table of windows, and the launches.
#ifndef GPUSDTW_GPU_PROFILER_H
#define GPUSDTW_GPU_PROFILER_H

#include <list>

#include "engine/profile/profiler.h"
#include "profile/channel_kernels.h"
#include "profile/diagonal_kernels.h"
#include "profile/warped_kernels.h"
#include "vendors/runtime.h"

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
		swath_rows = MAX_SWATH_ROWS / table.channels;
		move_to_gpu(table.size, table.first_later, table.next_candidate, table.nearest);
		move_to_gpu(planes_size(), table.values, table.means, table.weights, table.rises,
		            table.swings, table.noises);
		if (has_channels())
		{
			move_to_gpu(planes_size(), table.peak_weights);
			move_to_gpu(table.size, table.biases);
			channel_sums.reserve(size_t{channel_blocks()} * CHANNEL_DIAGONALS * table.channels);
		}
		if (table.radius > 0)
			move_warped_terms();
		queue.upload(gpu_table.reserve(1), &table, 1);
		pair_blocks = chip.processors * PROCESSOR_PAIR_BLOCKS;

		const size_t block_cells = size_t{2 * group_band(&table).radius + 1} * PAIR_THREADS;

		if (table.radius > 0 && block_cells > size_t{SHARED_BAND} * PAIR_THREADS)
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
			queue.upload(table.lenses.offsets, host_table->lenses.offsets, table.size);
		queue.wait();
	}

	void sweep_swath(Swath swath, uint32_t *end_row)
	{
		const uint32_t block_rows = max_u32(SWATH_LENGTHS * table.length, BLOCK_ROWS);
		const uint32_t pieces = divide_up(swath.end_diagonal - swath.first_diagonal,
		                                  has_channels() ? CHANNEL_DIAGONALS : BLOCK_DIAGONALS) *
		                        divide_up(swath.end_row - swath.first_row, block_rows);

		if (has_channels())
			queue.launch(table.is_normalized ? channel_sweep_kernel<true>
			                                 : channel_sweep_kernel<false>,
			             min_u32(pieces, channel_blocks()), SWEEP_THREADS, table, swath, pieces,
			             block_rows, channel_sums.data(), start_tally(swath.end_row));
		else
			queue.launch(table.is_normalized ? sweep_kernel<true> : sweep_kernel<false>, pieces,
			             SWEEP_THREADS, gpu_table.data(), swath, block_rows,
			             start_tally(swath.end_row));
		*end_row = finish_tally();
	}

	void sieve_swath(Swath swath, uint32_t *kept)
	{
		const uint32_t diagonals = swath.end_diagonal - swath.first_diagonal;

		queue.launch(has_channels() ? sieve_kernel<true> : sieve_kernel<false>,
		             min_u32(diagonals, pair_blocks), PAIR_THREADS, table, swath,
		             tiles.reserve(size_t{diagonals} * SIEVE_ROWS), start_tally(0),
		             wide_bands.data());
		*kept = finish_tally();
	}

	void compare_kept_tiles(uint32_t first, uint32_t count)
	{
		queue.launch(has_channels() ? tiles_kernel<true> : tiles_kernel<false>,
		             min_u32(count * (TILE_PAIRS / PAIR_THREADS), pair_blocks), PAIR_THREADS, table,
		             tiles.data() + first, count * TILE_PAIRS, wide_bands.data());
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
		queue.launch(has_channels() ? pairs_kernel<true> : pairs_kernel<false>,
		             min_u32(divide_up(count, PAIR_THREADS), pair_blocks), PAIR_THREADS, table,
		             pairs.data(), count, wide_bands.data());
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
		queue.launch(has_channels() ? neighbours_kernel<true> : neighbours_kernel<false>,
		             min_u32(count * parts, pair_blocks), PAIR_THREADS, table, scans.data(), count,
		             parts, part_windows, wide_bands.data());
		queue.wait();
		queue.download(given, scans.data(), count);
		queue.wait();
	}

  private:
	// Several times what a processor holds at once, so that it need not wait for its slowest block.
	static constexpr uint32_t PROCESSOR_PAIR_BLOCKS = 64;
	static constexpr size_t WIDE_BAND_CELLS = size_t{1} << 26;

	// A processor's blocks in a sweep of channels. Their running sums take memory, so many channels
	// get fewer.
	static constexpr uint32_t PROCESSOR_CHANNEL_BLOCKS = 12;
	static constexpr uint32_t CHANNEL_SUM_BLOCKS = 256;

	// About a tenth of a second's work on an H100.
	static constexpr uint64_t PROCESSOR_LAUNCH_CELLS = uint64_t{1} << 31;

	// A launch waits for its slowest block, which may have a find in every row.
	static constexpr uint32_t BLOCK_ROWS = 2048;

	static_assert(PAIR_THREADS == SIEVE_ROWS);
	static_assert(PAIR_THREADS == SCAN_GRAIN && BLOCK_DIAGONALS % SCAN_GRAIN == 0);

	const Chip chip;
	Queue queue{false};
	WindowTable *host_table = nullptr;
	WindowTable table = {}; // with the GPU's arrays
	uint32_t pair_blocks = 0;

	std::list<Buffer<char, Place::GPU>> arrays;
	Buffer<WindowTable, Place::GPU> gpu_table;
	Table<uint32_t> tally;
	Buffer<StoredSum, Place::GPU> channel_sums;
	Buffer<Tile, Place::GPU> tiles;
	Buffer<float, Place::GPU> wide_bands;
	Buffer<WindowPair, Place::GPU> pairs;
	Buffer<NeighbourScan, Place::GPU> scans;

	bool has_channels() const
	{
		return table.channels > 1;
	}

	size_t planes_size() const
	{
		return size_t{table.size} * table.channels;
	}

	// A small table gets no more than it has pieces in a swath.
	uint32_t channel_blocks() const
	{
		return min_u32(
			chip.processors *
				std::clamp(CHANNEL_SUM_BLOCKS / table.channels, 1U, PROCESSOR_CHANNEL_BLOCKS),
			divide_up(table.count, CHANNEL_DIAGONALS) * divide_up(swath_rows, BLOCK_ROWS));
	}

	// A number that the next kernel changes.
	uint32_t *start_tally(uint32_t value)
	{
		*tally.host.reserve(1) = value;
		return tally.upload(queue, 1);
	}

	uint32_t finish_tally()
	{
		queue.download(tally.host.data(), tally.gpu.data(), 1);
		queue.wait();
		return *tally.host.data();
	}

	template <class Element>
	void move_one(size_t count, Element *&array)
	{
		auto *copy =
			reinterpret_cast<Element *>(arrays.emplace_back().reserve(count * sizeof(Element)));

		queue.upload(copy, array, count);
		array = copy;
	}

	template <class... Elements>
	void move_to_gpu(size_t count, Elements *&...each)
	{
		(move_one(count, each), ...);
	}

	void move_lenses(size_t count, LensTable &lenses)
	{
		move_to_gpu(count, lenses.scales, lenses.shifts, lenses.factors, lenses.offsets);
	}

	void move_warped_terms()
	{
		GroupTable &groups = table.groups;

		move_lenses(planes_size(), table.lenses);
		move_to_gpu(planes_size(), table.lows, table.highs);
		move_lenses(groups.size, groups.lenses);
		move_to_gpu(groups.size, groups.slopes, groups.margins);
		move_to_gpu(size_t{groups.size} * GROUP_WINDOWS, groups.values, groups.lows, groups.highs);
	}
};

#endif
