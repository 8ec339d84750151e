// The launches for 'window' search. The methods are the WindowMethods, except that they throw.
#ifndef GPUSDTW_WINDOW_SEARCHER_H
#define GPUSDTW_WINDOW_SEARCHER_H

#include "search/window_kernels.h"
#include "vendors/runtime.h"

class WindowSearcher
{
  public:
	explicit WindowSearcher(uint32_t processors) : most_blocks(BLOCKS_PER_PROCESSOR * processors)
	{
	}

	void forget_stream()
	{
		tallied_length = 0;
	}

	void plan(Queue &queue, const WindowScan &given, const float *stream, uint32_t stream_length)
	{
		size_t count = size_t{given.length} * given.options.channels;

		scan = given;
		scan_set_stream(&scan, stream, stream_length);
		scan.stream.tallies = tallies.reserve(pyramid_size(scan.stream.total));
		scan.points = points.reserve(count);
		scan.fences = fences.reserve(2 * count);
		scan.telling_fences = fences.data() + count;
		queue.upload(points.data(), given.points, count);
		queue.upload(fences.data(), given.fences, count);
		queue.upload(fences.data() + count, given.telling_fences, count);

		for (uint32_t shift = RUN_SHIFT; pyramid_needs_level(scan.length, shift);
		     shift += LEVEL_SHIFT)
			if (!pyramid_needs_level(tallied_length, shift))
				queue.launch(tally_stream_kernel,
				             divide_up(scan.stream.length >> shift, WINDOW_THREADS), WINDOW_THREADS,
				             scan.stream, shift);
		tallied_length = max_u32(tallied_length, scan.length);
		queue.wait();
	}

	void sweep(Queue &queue, float limit, uint32_t from, uint32_t to, float *result)
	{
		uint32_t blocks = to - from;
		uint32_t windows = blocks * BLOCK_COLUMNS;
		uint32_t *list = listed.gpu.reserve(1 + windows);
		Survivors survivors = {list + 1, list};

		scan.limit = limit;
		queue.launch(begin_slice_kernel, divide_up(blocks, WINDOW_THREADS), WINDOW_THREADS,
		             minima.gpu.reserve(blocks), blocks, survivors);
		with_recurrence(scan.options,
		                [&](auto rule)
		                {
							queue.launch(filter_kernel<decltype(rule)>,
			                             divide_up(windows, FILTER_WINDOWS), WINDOW_THREADS, rule,
			                             scan, from * BLOCK_COLUMNS, to * BLOCK_COLUMNS,
			                             minima.gpu.data(), survivors);
						});
		align(queue, windows, from * BLOCK_COLUMNS, nullptr);
		queue.download(minima.host.reserve(blocks), minima.gpu.data(), blocks);
		queue.wait();
		std::copy_n(minima.host.data(), blocks, result);
	}

	void trace(Queue &queue, const Trace *traces, size_t count, Cell *cells)
	{
		uint32_t windows = trace_cell_count(traces, count);
		uint32_t *list = listed.host.reserve(1 + windows);

		*list++ = windows;
		for (const Trace *trace = traces; trace < traces + count; trace++)
			for (uint32_t column = trace->keep; column < trace->to; column++)
				*list++ = column;
		listed.upload(queue, 1 + windows);
		align(queue, windows, 0, cells);
		queue.wait();
	}

	size_t gpu_bytes() const
	{
		return tallies.bytes() + listed.gpu.bytes() + scratch.bytes() + fences.bytes();
	}

  private:
	static constexpr uint32_t BLOCKS_PER_PROCESSOR = 8;

	// A long query gets fewer blocks, to stay within this.
	static constexpr size_t SCRATCH_FLOATS = size_t{1} << 25;

	const uint32_t most_blocks;
	WindowScan scan = {};
	uint32_t tallied_length = 0;
	Buffer<Tally, Place::GPU> tallies;
	Buffer<float, Place::GPU> points, scratch;
	Buffer<Fence, Place::GPU> fences;
	Table<uint32_t> listed; // the number of survivors, and then their columns
	Table<float> minima;

	void align(Queue &queue, uint32_t most_windows, uint32_t from, Cell *cells)
	{
		size_t block_floats = alignment_size(&scan) * WINDOW_THREADS;
		uint32_t blocks = min_u32(min_u32(most_blocks, divide_up(most_windows, WINDOW_THREADS)),
		                          max_u32(1, SCRATCH_FLOATS / block_floats));

		scratch.reserve(blocks * block_floats);
		with_recurrence(scan.options,
		                [&](auto rule)
		                {
							queue.launch(align_kernel<decltype(rule)>, blocks, WINDOW_THREADS, rule,
			                             scan, Survivors{listed.gpu.data() + 1, listed.gpu.data()},
			                             scratch.data(), from, minima.gpu.data(), cells);
						});
	}
};

#endif
