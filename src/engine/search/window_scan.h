/*
 * What a device needs to compare a query with every window of the stream.
 *
 * A window is named by its last column. Its cost is exact: its samples are z-scored by their own
 * tally, taken in order, and aligned within the band. Before that, a filter may drop it by a lower
 * bound computed from rough z-scores; `limit` has room for the error of both.
 */
#ifndef GPUSDTW_WINDOW_SCAN_H
#define GPUSDTW_WINDOW_SCAN_H

#include "engine/base/stream.h"
#include "engine/norm/tally.h"

/* How often a lower bound, or an alignment, is checked against the limit. */
#define CHECK_INTERVAL 8

/* In place of a block's least cost: it is that of the block before. */
#define AS_BLOCK_BEFORE (-1.0F)

/* The range of the query's points that one sample of a window can be aligned with. */
typedef struct Fence
{
	uint32_t position;
	float middle;
	float reach;
} Fence;

typedef struct WindowScan
{
	Options options;
	uint32_t length;
	uint32_t radius; /* less than the length */

	/* Each has `length` for each channel. */
	const float *points;
	const Fence *fences;
	const Fence *telling_fences; /* the same, with those likely to cost most first */

	/* Finite. A window whose lower bound is above it is not wanted. */
	float limit;

	/* The device sets these. The pyramid is of the whole stream, channel after channel. */
	Pyramid stream;
	uint32_t plane;
} WindowScan;

/* A rough z-score is (sample - center) * factor + offset, and the lower bound starts at `floor`. */
typedef struct Lenses
{
	float center[RUN_LENGTH];
	float factor[RUN_LENGTH];
	float offset[RUN_LENGTH];
	float floor[RUN_LENGTH];
} Lenses;

/* Leaves the pyramid's tallies to the caller. */
ON_ANY_DEVICE void
scan_set_stream(WindowScan *scan, const float *stream, uint32_t stream_length)
{
	scan->plane = plane_size(stream_length);
	scan->stream.values = stream;
	scan->stream.first = 0;
	scan->stream.length = scan->stream.total = scan->plane * scan->options.channels;
}

/* Whether `count` windows from `column`, and the one before them, hold only equal samples. */
ON_ANY_DEVICE bool
windows_are_flat(const WindowScan *scan, uint32_t column, uint32_t count)
{
	if (column < scan->length || scan->length < RUN_LENGTH)
		return false;
	for (uint32_t channel = 0; channel < scan->options.channels; channel++)
	{
		uint32_t end = channel * scan->plane + column;
		float first = scan->stream.values[end - scan->length];
		Tally before;

		for (uint32_t at = 0; at < count; at++)
			if (scan->stream.values[end + at] != first)
				return false;
		before = pyramid_tally(&scan->stream, end - scan->length, end);
		if (before.count < scan->length || before.squares > 0)
			return false;
	}
	return true;
}

/*
 * For a sweep, which wants only each block's least cost: how many of the run's windows it needs.
 * Flat windows all cost the same, so one of them can stand for those that follow it. If that
 * leaves a block with none, this writes AS_BLOCK_BEFORE for its least cost.
 */
ON_ANY_DEVICE uint32_t
count_new_windows(const WindowScan *scan, uint32_t column, float *minimum)
{
	if (!windows_are_flat(scan, column, RUN_LENGTH))
		return RUN_LENGTH;
	if (column % BLOCK_COLUMNS > 0)
		return 0;
	if (!windows_are_flat(scan, column - BLOCK_COLUMNS, 2 * BLOCK_COLUMNS))
		return 1;
	*minimum = AS_BLOCK_BEFORE;
	return 0;
}

/*
 * For the run of windows from `column`, which must be at least RUN_LENGTH long: shorter ones have
 * no core in common, and are cheap to align anyway. A window with a gap gets an infinite floor, and
 * one whose scale a float cannot hold gets a floor that lets it through.
 */
ON_ANY_DEVICE void
focus_lenses(const WindowScan *scan, uint32_t channel, uint32_t column, Lenses *lenses)
{
	Framing framing = {scan->length, scan->length - 1};
	uint32_t position = channel * scan->plane + column;
	RunTallies run;

	tally_run(&scan->stream, framing, position, tally_core(&scan->stream, framing, position), &run);
	UNROLL_ON_GPU
	for (uint32_t at = 0; at < RUN_LENGTH; at++)
	{
		double spread = tally_spread(run_tally(&run, at));
		double mean = run.pivot + run.sums[at] * (1.0 / scan->length);
		bool is_complete = (run.counts[at] == scan->length) & (column + at + 1 >= scan->length);
		float factor = is_moderate(spread) ? (float) scan->length / sqrtf((float) spread) : 0;
		float center = is_moderate(spread) ? (float) mean : 0;

		lenses->center[at] = center;
		lenses->factor[at] = factor;
		lenses->offset[at] = (float) (center - mean) * factor;
		lenses->floor[at] = !is_complete                            ? INFINITY
		                    : (is_moderate(spread) | (spread == 0)) ? 0
		                                                            : -INFINITY;
	}
}

#endif
