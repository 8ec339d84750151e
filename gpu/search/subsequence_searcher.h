// How a subsequence search is shaped to fill the GPU, and its launches. The methods are the
// SubsequenceMethods, except that they throw.
#ifndef GPUSDTW_SUBSEQUENCE_SEARCHER_H
#define GPUSDTW_SUBSEQUENCE_SEARCHER_H

#include <cmath>
#include <vector>

#include "norm/normalizer.h"
#include "search/sdtw_kernels.h"
#include "search/stream_walker.h"

// A sparse plan has no checkpoints, so its query must take one pass, even with two paths to a cell.
static_assert(MAX_THREADS * SCORE_ROWS / 2 >= MAX_PRUNED_POINTS);

class SubsequenceSearcher
{
  public:
	SubsequenceSearcher(const Chip &chip, const Device &device, Queue &urgent, Queue &bulk)
		: chip(chip), urgent(urgent), bulk(bulk), device(device)
	{
	}

	void load(const Job *new_job, const float *new_stream, uint32_t length)
	{
		job = new_job;
		stream = new_stream;
		stream_length = length;
	}

	void plan_queries(const JobQuery *given, uint32_t *count, Tiling *tilings)
	{
		PlannedQuery *planned = queries.host.reserve(*count);
		size_t checkpoint_floats = 0;
		double total_points = 0;

		longest_query = 0;
		for (query_count = 0;
		     query_count < *count && checkpoint_floats + block_count() * query_count <
		                                 chip.memory / PLAN_SHARE / sizeof(float);
		     query_count++)
		{
			const JobQuery &query = given[query_count];

			planned[query_count] = {
				nullptr, nullptr, nullptr, query.length, segment_columns(query.length), 0};
			checkpoint_floats += checkpoint_size(planned[query_count]);
			longest_query = max_u32(longest_query, query.length);
			total_points += query.length;
		}
		*count = query_count;
		is_long_job = total_points * job->options.channels * stream_length > SHORT_JOB_CELLS;

		uint32_t first_point = upload_points(urgent, points, *job, given, query_count);

		minima_table.gpu.reserve(block_count() * query_count);
		float *next_checkpoints = checkpoints.reserve(checkpoint_floats);

		score_threads = chip.wave_lanes;
		planned_lanes.resize(query_count);
		for (uint32_t at = 0; at < query_count; at++)
		{
			PlannedQuery &query = planned[at];

			query.points = points.data() + (given[at].offset - first_point);
			query.minima = minima_table.gpu.data() + block_count() * at;
			query.checkpoints = next_checkpoints;
			next_checkpoints += checkpoint_size(query);
			tilings[at] = tile_query(query, query.length / total_points);
			score_threads = max_u32(score_threads, query.group_lanes);
			planned_lanes[at] = query.group_lanes;
		}
		queries.upload(urgent, query_count);
		urgent.wait();
	}

	void plan_sparse_query(const JobQuery *given, Tiling *tiling)
	{
		PlannedQuery &query = *queries.host.reserve(1);

		upload_points(urgent, points, *job, given, 1);
		query = {points.data(), nullptr,       minima_table.gpu.reserve(block_count()),
		         given->length, BLOCK_COLUMNS, 0};
		query_count = 1;
		longest_query = given->length;
		is_long_job = static_cast<double>(given->length) * stream_length > SHORT_JOB_CELLS;
		*tiling = tile_query(query, 1);
		queries.upload(urgent, 1);
		urgent.wait();
	}

	void walk_stretches(Walk *walk, Trails *trails)
	{
		*trails =
			walker.walk(is_long_job ? bulk : urgent, job->options, stream, walk, launch_cells());
	}

	void run_sweeps(SweepKind kind, Sweep *given, size_t count)
	{
		const bool is_sparse = queries.host.data()->checkpoints == nullptr;

		if (is_sparse)
			spread_sparse_query(count);
		else
			spread_repairs(kind == SWEEP_REPAIR ? count : SIZE_MAX);

		Queue &queue = is_long_job && kind != SWEEP_REPAIR && !is_sparse ? bulk : urgent;
		Sweep *shared = sweeps.reserve(count);
		size_t blocks = pack_blocks(given, count);
		bool has_passes = longest_query > score_threads * rows(SCORE_ROWS);
		Workspace work = workspace<float>(
			blocks, has_passes ? min_u32(segment_columns(longest_query), stream_length) : 0);

		std::copy_n(given, count, shared);
		with_warping(job->options,
		             [&](auto rule)
		             {
						 queue.launch(score_kernel<decltype(rule)>, blocks, score_threads, rule,
			                          work, kind, shared, block_sweeps.data());
					 });
		queue.wait();
		if (kind == SWEEP_REPAIR)
			std::copy_n(shared, count, given);
	}

	void fetch_minima(size_t count, const float **result)
	{
		urgent.download(minima_table.host.reserve(count), minima_table.gpu.data(), count);
		urgent.wait();
		*result = minima_table.host.data();
	}

	void run_traces(const Trace *given, size_t count, const Cell **result)
	{
		uint32_t threads = trace_threads(count);
		size_t cell_count = trace_cell_count(given, count);
		uint32_t widest = 0;

		for (size_t at = 0; at < count; at++)
			widest = max_u32(widest, given[at].to - given[at].from);
		Workspace work =
			workspace<Cell>(count, longest_query > threads * rows(TRACE_ROWS) ? widest : 0);

		std::copy_n(given, count, traces.reserve(count));
		if (widest > UNEVEN_TRACE_COLUMNS)
			std::sort(traces.data(), traces.data() + count,
			          [](const Trace &a, const Trace &b) { return a.to - a.from > b.to - b.from; });
		traced.gpu.reserve(cell_count);
		with_warping(job->options,
		             [&](auto rule)
		             {
						 urgent.launch(trace_kernel<decltype(rule)>, count, threads, rule, work,
			                           traces.data(), traced.gpu.data());
					 });
		urgent.download(traced.host.reserve(cell_count), traced.gpu.data(), cell_count);
		urgent.wait();
		*result = traced.host.data();
	}

	size_t gpu_bytes() const
	{
		return walker.gpu_bytes() + points.bytes() + checkpoints.bytes() +
		       minima_table.gpu.bytes() + traced.gpu.bytes() + pass_rows.bytes();
	}

  private:
	// A plan takes about this fraction of the GPU's memory, unless one query needs more.
	static constexpr size_t PLAN_SHARE = 128;

	// Each tile costs a segment to repair, so a shorter one wastes too much.
	static constexpr uint32_t GOOD_TILE_SEGMENTS = 8;

	// With fewer rows to a lane than this, a trace spends its time on handing them down.
	static constexpr uint32_t QUICK_ROWS = 8;

	// A repair's wavefront drains after each segment, which takes longer with more lanes.
	static constexpr uint32_t REPAIR_ROWS = 12;

	// With traces this long, it pays to start the longest first.
	static constexpr uint32_t UNEVEN_TRACE_COLUMNS = 8192;

	const Chip chip;
	Queue &urgent;
	Queue &bulk;
	StreamWalker walker{chip};
	Buffer<float, Place::GPU> points, checkpoints;
	Buffer<char, Place::GPU> pass_rows;
	Table<PlannedQuery> queries;
	Table<float> minima_table;
	Table<Cell> traced;

	// Small and used once, so the kernels reach into the host for them.
	Buffer<Sweep, Place::HOST> sweeps;
	Buffer<BlockSweeps, Place::HOST> block_sweeps;
	Buffer<Trace, Place::HOST> traces;

	const Device &device;
	const Job *job = nullptr;
	const float *stream = nullptr;
	uint32_t stream_length = 0;
	uint32_t query_count = 0;
	uint32_t longest_query = 0;
	uint32_t score_threads = 0;
	std::vector<uint32_t> planned_lanes; // for the tiles of each query
	bool is_long_job = false;

	uint32_t launch_cells() const
	{
		return device.is_shared ? SHARED_LAUNCH_CELLS : LAUNCH_CELLS;
	}

	size_t block_count() const
	{
		return stream_length / BLOCK_COLUMNS;
	}

	// The rows of this job that fit in a lane with room for so many paths.
	uint32_t rows(uint32_t paths) const
	{
		return paths / paths_per_cell(&job->options);
	}

	// Each segment writes a checkpoint, which favours long ones. Repairs and traces go by whole
	// segments, which favours short ones.
	static uint32_t segment_columns(uint32_t query_length)
	{
		return round_up(max_u32(query_length, 512), BLOCK_COLUMNS);
	}

	size_t checkpoint_size(const PlannedQuery &query) const
	{
		return size_t{divide_up(stream_length, query.segment_columns)} * query.length *
		       paths_per_cell(&job->options);
	}

	uint32_t fewest_lanes(uint32_t query_length) const
	{
		uint32_t lanes = 1;

		while (lanes < MAX_THREADS && lanes * rows(SCORE_ROWS) < query_length)
			lanes *= 2;
		return lanes;
	}

	// Gives the query its share of the chip. The fewest lanes that hold it are the fastest, but
	// a short stream is better spread over more lanes than over many short tiles.
	Tiling tile_query(PlannedQuery &query, double share) const
	{
		double threads = share * chip.processors * chip.resident_threads;
		uint32_t segments = divide_up(stream_length, query.segment_columns);
		uint32_t lanes = fewest_lanes(query.length);

		for (; lanes < MAX_THREADS && 8 * lanes <= query.length; lanes *= 2)
		{
			// Lanes in several waves must wait for each other, so they are a last resort.
			uint32_t wanted_segments = lanes < chip.wave_lanes ? GOOD_TILE_SEGMENTS : 2;

			if (threads / lanes * wanted_segments <= segments ||
			    (lanes >= chip.wave_lanes && 32 * lanes > query.length))
				break;
		}
		query.group_lanes = lanes;

		double segment_cells = static_cast<double>(query.segment_columns) * query.length *
		                       job->options.channels / lanes;

		return {query.segment_columns,
		        min_u32(segments, max_u32(1, static_cast<uint32_t>(threads / lanes + 1e-6))),
		        static_cast<uint32_t>(std::ceil(launch_cells() / segment_cells))};
	}

	// A few sweeps finish sooner on more lanes each.
	void spread_sparse_query(size_t sweep_count)
	{
		PlannedQuery &query = *queries.host.data();
		uint32_t lanes = fewest_lanes(query.length);

		while (lanes < chip.wave_lanes && 16 * lanes <= query.length &&
		       sweep_count * lanes < size_t{chip.processors} * chip.resident_threads / 2)
			lanes *= 2;
		query.group_lanes = lanes;
		score_threads = max_u32(chip.wave_lanes, lanes);
		queries.upload(urgent, 1);
	}

	// The same for a few repairs of long queries. SIZE_MAX gives the queries their own lanes again.
	void spread_repairs(size_t repair_count)
	{
		const size_t spare_lanes = size_t{chip.processors} * chip.resident_threads / repair_count;
		bool has_changed = false;

		score_threads = chip.wave_lanes;
		for (uint32_t at = 0; at < query_count; at++)
		{
			PlannedQuery &query = queries.host.data()[at];
			uint32_t lanes = planned_lanes[at];

			while (size_t{2} * lanes <= std::min<size_t>(spare_lanes, MAX_THREADS) &&
			       2 * lanes * REPAIR_ROWS <= query.length)
				lanes *= 2;
			has_changed |= lanes != query.group_lanes;
			query.group_lanes = lanes;
			score_threads = max_u32(score_threads, lanes);
		}
		if (!has_changed)
			return;
		queries.upload(urgent, query_count);
		urgent.wait();
	}

	size_t pack_blocks(const Sweep *given, size_t count)
	{
		const PlannedQuery *planned = queries.host.data();
		BlockSweeps *blocks = block_sweeps.reserve(count);
		size_t used = 0;

		for (uint32_t at = 0; at < count; used++)
		{
			const PlannedQuery &shape = planned[given[at].query];
			size_t end = std::min<size_t>(count, at + score_threads / shape.group_lanes);
			BlockSweeps block = {at, 0, 0};

			for (; at < end && planned[given[at].query].length == shape.length; at++, block.count++)
				block.most_segments =
					max_u32(block.most_segments, given[at].end_segment - given[at].first_segment);
			blocks[used] = block;
		}
		return used;
	}

	// A few traces finish sooner on more lanes each; many are best on as few as hold the query.
	uint32_t trace_threads(size_t count) const
	{
		uint32_t threads = chip.wave_lanes;

		while (threads < MAX_THREADS &&
		       (threads * rows(TRACE_ROWS) < longest_query ||
		        (threads * QUICK_ROWS < longest_query &&
		         count * threads < size_t{chip.processors} * chip.resident_threads / 2)))
			threads *= 2;
		return threads;
	}

	template <class Path>
	Workspace workspace(size_t blocks, uint32_t pass_columns)
	{
		uint32_t steps = divide_up(pass_columns, STEP_COLUMNS);

		return {stream, stream_length, queries.gpu.data(),
		        pass_rows.reserve(blocks * steps * sizeof(Columns<Path>) *
		                          paths_per_cell(&job->options)),
		        steps};
	}
};

#endif
