// The launches for window search. The methods are the WindowMethods, except that they throw.
#ifndef GPUSDTW_WINDOW_SEARCHER_H
#define GPUSDTW_WINDOW_SEARCHER_H

#include "norm/normalizer.h"
#include "search/group_band_kernels.h"
#include "search/group_sieve_kernels.h"
#include "search/window_kernels.h"

class WindowSearcher
{
  public:
	// The combs take the place of the stream, which a window search does not have.
	WindowSearcher(const Chip &chip, Queue &urgent, Queue &bulk, Buffer<float, Place::GPU> &combs)
		: most_blocks(BLOCKS_PER_PROCESSOR * chip.processors), urgent(urgent), bulk(bulk),
		  combs(combs)
	{
	}

	// Each table has one more row, which is the combs.
	void load(const Job &job, const Stream &stream, const Normalizer &normalizer)
	{
		row_count = job.row_count;
		block_count = stream.length / BLOCK_COLUMNS;
		comb_factor = 0;
		rows.host.reserve(row_count + 1);
		for (uint32_t row = 0; row < row_count; row++)
			rows.host.data()[row] = {normalizer.samples_of(job, row), job.rows[row].length};
		std::copy_n(stream.row_starts, row_count, row_starts.host.reserve(row_count + 1));
		row_starts.host.data()[row_count] = 0;
		rows.upload(urgent, row_count + 1);
		row_starts.upload(urgent, row_count + 1);
	}

	void plan_scan(const WindowScan *given)
	{
		scan = *given;
		scan.rows = scan.combs = {rows.gpu.data(), row_starts.gpu.data(), row_count};
		upload_query(*given);
		*counts.host.reserve(2) = {};
		minima = {least_costs.reserve(block_count), scored_blocks.reserve(block_count),
		          counts.gpu.reserve(1)};
		urgent.launch(clear_minima_kernel, divide_up(block_count, BAND_THREADS), BAND_THREADS,
		              minima.costs, block_count);
		urgent.wait();
		if (scan.factor == 1 || scan.groups.core_blocks == 0)
			return;
		if (comb_factor != scan.factor)
			lay_out_combs();
		scan.combs = {rows.gpu.data() + row_count, row_starts.gpu.data() + row_count, 1};
	}

	void set_limits(float limit, const float *given)
	{
		scan.limit = limit;
		if (given == nullptr)
			return;
		scan.row_limits = row_limits.reserve(row_count);
		urgent.upload(row_limits.data(), given, row_count);
		urgent.wait();
	}

	void scout_tiles(const WindowPass *pass, const Sighting **result)
	{
		const uint32_t tiles = pass_tiles(&scan, pass);

		*result = seeds.reserve(size_t{tiles} * (TILE_BLOCKS / SEED_GROUPS));
		urgent.launch(scout_groups_kernel, tiles, SIEVE_THREADS, scan, locate_tiles(urgent, *pass),
		              seeds.data());
		urgent.wait();
	}

	void sweep_tiles(Host *host, const WindowPass *pass, WindowFinds *finds)
	{
		const uint32_t sieved_count = sieve(*pass);

		*finds = {nullptr, 0, sieved_count,
		          pass->aligns_groups ? align_groups(host, sieved_count) : sieved_count};
		align_windows_of_groups(host, pass->aligns_groups ? kept.data() : sieved.data(),
		                        finds->aligned_groups);
		finds->count = counts.host.data()[1].scored;
		if (finds->count == 0)
			return;
		finds->blocks = found.reserve(finds->count);
		urgent.launch(collect_minima_kernel, divide_up(finds->count, BAND_THREADS), BAND_THREADS,
		              minima, finds->count, found.data());
		urgent.wait();
	}

	void trace_windows(const Trace *traces, size_t count, const Cell **result)
	{
		const uint32_t windows = trace_cell_count(traces, count);
		uint32_t *start = traced.host.reserve(windows);

		for (const Trace *trace = traces; trace < traces + count; trace++)
			for (uint32_t column = trace->keep; column < trace->to; column++)
				*start++ = column + 1 - scan.length;
		*result = cells.reserve(windows);
		align_windows(urgent, traced.upload(urgent, windows), windows, cells.data());
		urgent.wait();
	}

	size_t gpu_bytes() const
	{
		return rows.gpu.bytes() + tables.gpu.bytes() + least_costs.bytes() + scored_blocks.bytes() +
		       sieved.bytes() + focused.bytes() + kept.bytes() + scratch.bytes() +
		       traced.gpu.bytes();
	}

  private:
	static constexpr uint32_t BLOCKS_PER_PROCESSOR = 8;

	// A long query gets fewer blocks, to stay within this.
	static constexpr size_t SCRATCH_FLOATS = size_t{1} << 25;

	// Were none of its alignments given up, a launch would take a few milliseconds.
	static constexpr double LAUNCH_CELLS = 2e10;
	static constexpr uint32_t LEAST_LAUNCH_ITEMS = 2048;
	static constexpr uint32_t MOST_LAUNCH_ITEMS = 1 << 21;

	const uint32_t most_blocks;
	Queue &urgent;
	Queue &bulk;
	Buffer<float, Place::GPU> &combs;
	uint32_t row_count = 0;
	uint32_t block_count = 0;
	uint32_t comb_factor = 0;
	WindowScan scan = {};
	PaddedPoints points = {};
	PaddedPoints shrunk_points = {};
	EarlyPacks early_packs = {};
	BlockMinima minima = {};

	Table<Excerpt> rows;
	Table<uint32_t> row_starts, traced;
	Table<float> tables;
	Table<TermPack> packs;
	Table<SweepCounts> counts; // the host has zeros, and then the last that were read
	Buffer<float, Place::GPU> row_limits, least_costs, scratch;
	Buffer<uint32_t, Place::GPU> scored_blocks, sieved, kept;
	Buffer<TileSite, Place::GPU> sites;
	Buffer<FocusedGroup, Place::GPU> focused;

	// Small and used once, so the kernels reach into the host.
	Buffer<Sighting, Place::HOST> seeds;
	Buffer<ScoredBlock, Place::HOST> found;
	Buffer<Cell, Place::HOST> cells;

	void upload_query(const WindowScan &given)
	{
		const size_t size = tables_size(&given);
		const size_t padded = PaddedPoints::place(padded_length(&given));
		const size_t pack_count = size_t{given.groups.pack_count} * given.options.channels;
		float *own = std::copy_n(given.tables, size, tables.host.reserve(size + 2 * padded));

		std::fill_n(own, 2 * padded, INFINITY);
		for (size_t at = given.radius; at < given.radius + given.points; at++)
		{
			own[PaddedPoints::place(at)] = query_table(&given, TABLE_POINTS, 0)[at - given.radius];
			own[padded + PaddedPoints::place(at)] = query_table(&given, TABLE_PADDED, 0)[at];
		}
		scan.tables = tables.upload(urgent, size + 2 * padded);
		points = {scan.tables + size};
		shrunk_points = {points.first + padded};
		std::copy_n(given.groups.packs, pack_count, packs.host.reserve(pack_count));
		std::copy_n(given.groups.packs, std::min<size_t>(pack_count, EarlyPacks::COUNT),
		            early_packs.at);
		scan.groups.packs = packs.upload(urgent, pack_count);
	}

	void lay_out_combs()
	{
		const uint32_t size = scan.factor * scan.comb_length;

		rows.host.data()[row_count] = {combs.reserve(size_t{size} * scan.options.channels), size};
		bulk.upload(rows.gpu.data() + row_count, rows.host.data() + row_count, 1);
		bulk.launch(comb_kernel, divide_up(size, COMBED_COLUMNS), SIEVE_THREADS, scan,
		            combs.data());
		bulk.wait();
		comb_factor = scan.factor;
	}

	// Work that fills the GPU gives way to other jobs' short launches.
	Queue &queue_for(size_t threads)
	{
		return threads > size_t{most_blocks} * BAND_THREADS ? bulk : urgent;
	}

	const SweepCounts &read_counts(Queue &queue)
	{
		queue.download(counts.host.data() + 1, minima.counts, 1);
		queue.wait();
		return counts.host.data()[1];
	}

	// How many alignments in a band of this width one launch may have.
	uint32_t launch_items(uint32_t width) const
	{
		const double items = LAUNCH_CELLS / scan.points / width / scan.options.channels;

		return max_u32(LEAST_LAUNCH_ITEMS, static_cast<uint32_t>(fmin(items, MOST_LAUNCH_ITEMS)));
	}

	// Gives a kernel as many blocks as it can use, and scratch for each of their threads.
	uint32_t reserve_blocks(uint32_t items, size_t thread_floats)
	{
		const size_t block_floats = thread_floats * BAND_THREADS;
		const uint32_t blocks = min_u32(min_u32(most_blocks, divide_up(items, BAND_THREADS)),
		                                max_u32(1, SCRATCH_FLOATS / block_floats));

		scratch.reserve(blocks * block_floats);
		return blocks;
	}

	const TileSite *locate_tiles(Queue &queue, const WindowPass &pass)
	{
		const uint32_t tiles = pass_tiles(&scan, &pass);

		queue.launch(locate_tiles_kernel, divide_up(tiles, SIEVE_THREADS), SIEVE_THREADS, scan,
		             pass, tiles, sites.reserve(tiles));
		return sites.data();
	}

	uint32_t sieve(const WindowPass &pass)
	{
		const uint32_t tiles = pass_tiles(&scan, &pass);
		Queue &queue = queue_for(size_t{tiles} * SIEVE_THREADS / 4);

		queue.upload(minima.counts, counts.host.data(), 1);
		sieved.reserve(size_t{tiles} * scan.groups.in_tile);
		if (scan.groups.core_blocks == 0)
			queue.launch(list_groups_kernel, tiles, SIEVE_THREADS, scan, locate_tiles(queue, pass),
			             minima, sieved.data());
		else
			queue.launch(scan.options.metric == METRIC_EUCLIDEAN
			                 ? sieve_groups_kernel<METRIC_EUCLIDEAN>
			                 : sieve_groups_kernel<METRIC_MANHATTAN>,
			             tiles, SIEVE_THREADS, scan, early_packs, locate_tiles(queue, pass), minima,
			             sieved.data());
		return read_counts(queue).sieved;
	}

	template <Metric METRIC>
	void launch_group_kernels(Queue &queue, const uint32_t *places, uint32_t count)
	{
		const GroupLists lists = {focused.reserve(count), kept.data(), minima.counts};
		const uint32_t blocks = reserve_blocks(count, group_band_width(&scan) + 1);

		queue.launch(focus_groups_kernel<METRIC>, divide_up(count, BAND_THREADS), BAND_THREADS,
		             scan, places, count, lists);
		queue.launch(scan.groups.penalty > 0 ? align_groups_kernel<METRIC, true>
		                                     : align_groups_kernel<METRIC, false>,
		             blocks, BAND_THREADS, scan, shrunk_points, lists, scratch.data());
	}

	// Returns how many of the sieved groups it has kept.
	uint32_t align_groups(Host *host, uint32_t count)
	{
		const uint32_t batch = launch_items(group_band_width(&scan));
		Queue &queue = queue_for(count / 4);

		kept.reserve(count);
		for (uint32_t first = 0; first < count && (first == 0 || host->keep_going(host));
		     first += batch)
		{
			queue.upload(&minima.counts->focused, &counts.host.data()->focused, 2);
			if (scan.options.metric == METRIC_EUCLIDEAN)
				launch_group_kernels<METRIC_EUCLIDEAN>(queue, sieved.data() + first,
				                                       min_u32(batch, count - first));
			else
				launch_group_kernels<METRIC_MANHATTAN>(queue, sieved.data() + first,
				                                       min_u32(batch, count - first));
			read_counts(queue);
		}
		return counts.host.data()[1].kept;
	}

	void align_windows(Queue &queue, const uint32_t *list, uint32_t count, Cell *costs)
	{
		const uint32_t blocks = reserve_blocks(count, alignment_size(&scan));

		with_recurrence(scan.options,
		                [&](auto rule)
		                {
							queue.launch(align_kernel<decltype(rule)>, blocks, BAND_THREADS, rule,
			                             scan, points, list, count, scratch.data(), minima, costs);
						});
	}

	void align_windows_of_groups(Host *host, const uint32_t *places, uint32_t count)
	{
		const uint32_t batch = launch_items(2 * scan.radius + 1) / scan.groups.size;

		for (uint32_t first = 0; first < count && (first == 0 || host->keep_going(host));
		     first += batch)
		{
			const uint32_t windows = min_u32(batch, count - first) * scan.groups.size;
			Queue &queue = queue_for(windows);

			align_windows(queue, places + first, windows, nullptr);
			read_counts(queue);
		}
	}
};

#endif
