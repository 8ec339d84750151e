// How whole series are dealt out to groups of lanes, and the launches.
#ifndef GPUSDTW_WHOLE_ALIGNER_H
#define GPUSDTW_WHOLE_ALIGNER_H

#include <cmath>
#include <numeric>
#include <vector>

#include "norm/normalizer.h"
#include "search/whole_kernels.h"

class WholeAligner
{
  public:
	explicit WholeAligner(const Chip &chip)
		: wave_lanes(chip.wave_lanes), chip_threads(chip.processors * chip.resident_threads)
	{
	}

	// One more row than there are gives the kernel somewhere to look after the last.
	void load(Queue &queue, const Job &new_job, const Stream &layout, const float *new_stream)
	{
		Extent *extents = rows.host.reserve(new_job.row_count + 1);

		job = &new_job;
		stream = new_stream;
		starts = layout.row_starts;
		shortest_row = longest_row = job->rows[0].length;
		for (uint32_t row = 0; row < job->row_count; row++)
		{
			extents[row] = {starts[row], starts[row] + job->rows[row].length};
			shortest_row = min_u32(shortest_row, job->rows[row].length);
			longest_row = max_u32(longest_row, job->rows[row].length);
		}
		extents[job->row_count] = {layout.length, UINT32_MAX};
		used_columns = round_up(extents[job->row_count - 1].end + 1, ROW_ALIGNMENT);
		rows.upload(queue, job->row_count + 1);
	}

	// As WholeMethods.align. No thread computes much more than `launch_cells` in one launch.
	const float *align(Queue &queue, Host &host, const JobQuery *queries, uint32_t *count,
	                   uint32_t launch_cells, double *copy_seconds)
	{
		*count = min_u32(*count, divide_up(MOST_COSTS, job->row_count));
		size_t cost_count = size_t{*count} * job->row_count;

		thread_cells = launch_cells;
		costs.gpu.reserve(cost_count);
		plan(queue, queries, *count);
		for (const Launch &launch : launches)
			if (!run_slices(queue, host, launch))
				break;

		double began = clock_seconds();

		queue.download(costs.host.reserve(cost_count), costs.gpu.data(), cost_count);
		queue.wait();
		*copy_seconds += clock_seconds() - began;
		return costs.host.data();
	}

	size_t gpu_bytes() const
	{
		return rows.gpu.bytes() + costs.gpu.bytes() + blocks.gpu.bytes() + points.bytes() +
		       rings.bytes() + checkpoints.bytes();
	}

  private:
	static constexpr uint32_t MOST_COSTS = 1 << 22;
	static constexpr size_t RING_BYTES = size_t{1} << 26;

	// A launch has a few times as many blocks as run at once, which evens out their ends.
	static constexpr uint32_t LAUNCH_ROUNDS = 4;

	// With fewer rows than this to a lane, more lanes gain little.
	static constexpr uint32_t FEWEST_ROWS = 8;

	// How a query's pairs are computed.
	struct Shape
	{
		bool is_banded;
		uint32_t group_lanes;
		uint32_t passes;
		uint32_t span;
		uint32_t steps; // no pass takes more
		uint32_t lane_rows;
	};

	// The blocks that are launched together. The shape has the greatest of their counts.
	struct Launch
	{
		Shape shape;
		uint32_t first_block;
		uint32_t block_count;
		double cells;
	};

	const uint32_t wave_lanes;
	const uint32_t chip_threads;
	Table<Extent> rows;
	Table<float> costs;
	Table<BlockRows> blocks;
	Buffer<float, Place::GPU> points, checkpoints;
	Buffer<Columns<float>, Place::GPU> rings;
	std::vector<BlockRows> planned;
	std::vector<Launch> launches;

	const Job *job = nullptr;
	const float *stream = nullptr;
	const uint32_t *starts = nullptr;
	uint32_t shortest_row = 0;
	uint32_t longest_row = 0;
	uint32_t used_columns = 0;
	uint32_t thread_cells = 0;

	uint32_t block_threads(const Shape &shape) const
	{
		return max_u32(shape.group_lanes, wave_lanes);
	}

	static uint32_t ring_steps(const Shape &shape)
	{
		uint32_t steps = 1;

		while (steps <= shape.steps)
			steps *= 2;
		return shape.passes > 1 ? steps : 0;
	}

	size_t ring_size(const Launch &launch) const
	{
		return size_t{launch.block_count} *
		       (block_threads(launch.shape) / launch.shape.group_lanes) * ring_steps(launch.shape);
	}

	// The rows for each group: as many as make the query's share of whole rounds of the chip.
	uint32_t span_for(const Shape &shape, double share) const
	{
		double stride = static_cast<double>(used_columns) / job->row_count;
		double groups = share * chip_threads / shape.group_lanes;
		double most_columns = thread_cells / 2.0 / shape.lane_rows / job->options.channels;
		double rounds = std::ceil(used_columns / groups / most_columns);

		return static_cast<uint32_t>(
			stride * std::ceil(job->row_count / std::max(1.0, std::floor(groups * rounds))));
	}

	// `share` is the query's part of the call's work.
	Shape shape_of(uint32_t length, double share) const
	{
		bool is_banded = job->options.radius < min_u32(length, longest_row) - 1;
		uint32_t lane_rows = is_banded ? BANDED_ROWS : SCORE_ROWS;
		Band band = band_of_any(length, shortest_row, longest_row, job->options.radius);
		Band longest = band_between(length, longest_row, job->options.radius);
		uint32_t height = is_banded ? min_u32(length, (longest.high - longest.low) / 4) : length;
		uint32_t lanes = 1;

		while (lanes < MAX_THREADS && lanes * lane_rows < height)
			lanes *= 2;
		while (lanes < MAX_THREADS && 2 * lanes * FEWEST_ROWS <= min_u32(length, 4 * height) &&
		       2.0 * lanes * job->row_count <= share * chip_threads)
			lanes *= 2;

		Shape shape = {is_banded, lanes, divide_up(length, lanes * lane_rows)};
		uint32_t width = band.high - band.low + lanes * (lane_rows + 1) + STEP_COLUMNS;

		shape.lane_rows = divide_up(length, lanes * shape.passes);
		shape.span = is_banded || shape.passes > 1 ? 0 : span_for(shape, share);
		shape.steps = divide_up(is_banded ? min_u32(longest_row, width) : shape.span + longest_row,
		                        STEP_COLUMNS);
		return shape;
	}

	void add_block(const Shape &shape, const BlockRows &block)
	{
		double columns = starts[block.end_row] - starts[block.first_row];
		double band_columns = (2.0 * job->options.radius + shape.group_lanes * BANDED_ROWS) *
		                      (block.end_row - block.first_row);
		double cells = (shape.is_banded ? std::min(columns, band_columns) : columns) *
		               block.query_length * job->options.channels;
		Launch joined = launches.empty() ? Launch{} : launches.back();

		joined.shape.passes = max_u32(joined.shape.passes, shape.passes);
		joined.shape.steps = max_u32(joined.shape.steps, shape.steps);
		joined.shape.lane_rows = max_u32(joined.shape.lane_rows, shape.lane_rows);
		joined.block_count++;
		joined.cells += cells;
		if (joined.shape.group_lanes == shape.group_lanes &&
		    joined.shape.is_banded == shape.is_banded &&
		    ring_size(joined) * sizeof(Columns<float>) <= RING_BYTES &&
		    (joined.block_count * block_threads(shape) <= chip_threads ||
		     joined.cells <= LAUNCH_ROUNDS * (thread_cells / 2.0) * chip_threads))
			launches.back() = joined;
		else
			launches.push_back({shape, static_cast<uint32_t>(planned.size()), 1, cells});
		planned.push_back(block);
	}

	void plan_query(const float *query_points, float *query_costs, uint32_t length, double share)
	{
		Shape shape = shape_of(length, share);
		uint32_t groups = block_threads(shape) / shape.group_lanes;

		for (uint32_t first = 0, end; first < job->row_count; first = end)
		{
			uint64_t end_column = starts[first] + uint64_t{groups} * shape.span;

			end = shape.span == 0
			          ? min_u32(first + groups, job->row_count)
			          : std::lower_bound(starts + first, starts + job->row_count, end_column) -
			                starts;
			add_block(shape, {query_points, query_costs, length, first, end, shape.span});
		}
	}

	// In order of length, so that like queries share a launch.
	void plan(Queue &queue, const JobQuery *queries, uint32_t count)
	{
		std::vector<uint32_t> order(count);
		uint32_t first_point = upload_points(queue, points, *job, queries, count);
		double total_points = 0;

		for (uint32_t at = 0; at < count; at++)
			total_points += queries[at].length;
		std::iota(order.begin(), order.end(), 0);
		std::sort(order.begin(), order.end(),
		          [&](uint32_t a, uint32_t b) { return queries[a].length < queries[b].length; });

		planned.clear();
		launches.clear();
		for (uint32_t at : order)
			plan_query(points.data() + (queries[at].offset - first_point),
			           costs.gpu.data() + size_t{at} * job->row_count, queries[at].length,
			           queries[at].length / total_points);
		std::copy(planned.begin(), planned.end(), blocks.host.reserve(planned.size()));
		blocks.upload(queue, planned.size());
	}

	void run_slice(Queue &queue, const Launch &launch, const WholeWork &work, Slice slice) const
	{
		with_recurrence(job->options,
		                [&](auto rule)
		                {
							using Rule = decltype(rule);

							queue.launch(launch.shape.is_banded ? whole_kernel<Rule, true>
			                                                    : whole_kernel<Rule, false>,
			                             launch.block_count, block_threads(launch.shape), rule,
			                             work, slice);
						});
		queue.wait();
	}

	// Long pairs take several launches. Returns false if the job is cancelled.
	bool run_slices(Queue &queue, Host &host, const Launch &launch)
	{
		const Shape &shape = launch.shape;
		uint32_t steps =
			divide_up(thread_cells, shape.lane_rows * STEP_COLUMNS * job->options.channels);
		uint32_t passes = max_u32(1, steps / shape.steps);
		size_t threads = size_t{launch.block_count} * block_threads(shape);
		WholeWork work = {
			stream,
			plane_size(starts[job->row_count]) / STEP_COLUMNS,
			rows.gpu.data(),
			blocks.gpu.data() + launch.first_block,
			job->options.radius,
			shape.group_lanes,
			rings.reserve(ring_size(launch)),
			ring_steps(shape),
			checkpoints.reserve(steps < shape.steps ? threads * (SCORE_ROWS + 1) : 0),
		};

		for (uint32_t pass = 0; pass < shape.passes; pass += passes)
			for (uint32_t step = 0; step < shape.steps; step += steps)
			{
				run_slice(queue, launch, work, {pass, pass + passes, step, step + steps});
				if (!host.keep_going(&host))
					return false;
			}
		return true;
	}
};

#endif
