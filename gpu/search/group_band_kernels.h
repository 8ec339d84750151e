// The second and third bounds of engine/search/group_bound.h, with a thread for each group.
#ifndef GPUSDTW_GROUP_BAND_KERNELS_H
#define GPUSDTW_GROUP_BAND_KERNELS_H

#include "search/band_strips.h"
#include "search/group_lanes.h"

// All but the room are of the first channel.
struct alignas(16) FocusedGroup
{
	OneGroup::GroupLens lens;
	OneGroup::ScoreRange first_edge;
	const float *core;
	uint32_t place;
	float pivot;
	float room;  // what the other channels leave of its limit
	float ahead; // the LB_Keogh of the columns that are not yet aligned

	INLINE OneGroup::ScoreRange score_edge(const WindowScan &scan, uint32_t first,
	                                       uint32_t end) const
	{
		return OneGroup::score_edge(lens, OneGroup::splat(pivot), core - scan.groups.size, 1, first,
		                            end);
	}
};

struct GroupLists
{
	FocusedGroup *focused;
	uint32_t *kept; // the places of those whose windows must be aligned
	SweepCounts *counts;

	INLINE void keep(uint32_t place) const
	{
		kept[atomicAdd(&counts->kept, 1)] = place;
	}
};

using StripValues = Piece<STRIP_COLUMNS>;

// A wave's threads read far apart, so each load should be as wide as it can.
INLINE StripValues
load_strip(const float *values)
{
	StripValues strip;

	if (StripValues::is_aligned(reinterpret_cast<uintptr_t>(values)))
		return *reinterpret_cast<const StripValues *>(values);
	UNROLL
	for (uint32_t at = 0; at < STRIP_COLUMNS; at++)
		strip.at[at] = values[at];
	return strip;
}

// The ranges of a strip's z-scores, and their LB_Keogh.
template <Metric METRIC>
struct StripRanges
{
	OneGroup::ScoreRange at[STRIP_COLUMNS];
	float cost;

	INLINE StripRanges(const WindowScan &scan, uint32_t channel, const FocusedGroup &group,
	                   uint32_t strip)
	{
		const size_t first = size_t{strip} * STRIP_COLUMNS;
		const StripValues values = load_strip(group.core + first);
		const StripValues middles =
			load_strip(query_table(&scan, TABLE_GROUP_MIDDLES, channel) + first);
		const StripValues reaches =
			load_strip(query_table(&scan, TABLE_GROUP_REACHES, channel) + first);
		OneGroup::Floats sum = OneGroup::splat(0);

		UNROLL
		for (uint32_t column = 0; column < STRIP_COLUMNS; column++)
		{
			at[column] =
				OneGroup::score_range(group.lens, OneGroup::splat(values.at[column] - group.pivot));
			sum = OneGroup::add_range_cost(METRIC, at[column], middles.at[column],
			                               reaches.at[column], sum);
		}
		cost = sum.at[0];
	}
};

INLINE OneGroup::GroupLens
focus_channel(const WindowScan &scan, const float *values, float pivot)
{
	const auto about_pivot = [&](float value) { return OneGroup::splat(value - pivot); };
	OneGroup::PowerSums sums = {OneGroup::splat(0), OneGroup::splat(0)};
	uint32_t at = 0;

	UNROLL_SOME_ON_GPU
	for (; at + STRIP_COLUMNS <= scan.points; at += STRIP_COLUMNS)
	{
		const StripValues strip = load_strip(values + at);

		UNROLL
		for (float value : strip.at)
			sums = OneGroup::add_value(sums, about_pivot(value));
	}
	for (; at < scan.points; at++)
		sums = OneGroup::add_value(sums, about_pivot(values[at]));

	OneGroup::GroupFocus focus = OneGroup::focus_first_window(&scan, sums);

	for (at = 0; at + 1 < scan.groups.size; at++)
		focus = OneGroup::focus_next_window(&scan, focus, about_pivot(values[at]),
		                                    about_pivot(values[scan.points + at]));
	return OneGroup::lens_of_focus(&scan, focus, OneGroup::splat(pivot));
}

// A group that cannot be focused is kept at once.
template <Metric METRIC>
__global__ void
__launch_bounds__(BAND_THREADS)
	focus_groups_kernel(WindowScan scan, const uint32_t *places, uint32_t count, GroupLists lists)
{
	const uint32_t index = blockIdx.x * BAND_THREADS + threadIdx.x;
	FocusedGroup group = {};

	if (index >= count)
		return;
	group.place = places[index];
	group.room = limit_of_group(&scan, group.place);

	const Excerpt excerpt = group_excerpt(&scan, group.place);

	for (uint32_t channel = scan.options.channels; channel-- > 0 && excerpt.samples != nullptr;)
	{
		const float *values = excerpt.samples + size_t{channel} * excerpt.stride;

		group.room -= group.ahead;
		group.ahead = 0;
		group.core = values + scan.groups.size;
		group.pivot = *group.core;
		group.lens = focus_channel(scan, values, group.pivot);
		for (uint32_t strip = 0; strip < scan.groups.strips; strip++)
			if ((group.ahead += StripRanges<METRIC>(scan, channel, group, strip).cost) > group.room)
				return;
	}
	if (excerpt.samples != nullptr && is_sample(group.lens.mean_reach.at[0]))
	{
		group.first_edge = group.score_edge(scan, 0, scan.groups.size);
		lists.focused[atomicAdd(&lists.counts->focused, 1)] = group;
	}
	else
		lists.keep(group.place);
}

// A strip needs a band this wide, and a wider one only lowers the bound.
ON_ANY_DEVICE uint32_t
group_band_width(const WindowScan *scan)
{
	return max_u32(scan->groups.band_width, STRIP_COLUMNS - 1);
}

// Most groups are ruled out early, so a thread takes a new one after any strip. The vote keeps
// its wave together: without one, the compiler has each thread wait for all the others' groups.
template <Metric METRIC, bool PENALIZED>
__global__ void
__launch_bounds__(BAND_THREADS, 4)
	align_groups_kernel(WindowScan scan, PaddedPoints points, GroupLists lists, float *scratch)
{
	__shared__ float shared_band[SHARED_BAND_CELLS * BAND_THREADS];
	const uint32_t width = group_band_width(&scan);
	const Interleaved band = width < SHARED_BAND_CELLS ? Interleaved{shared_band + threadIdx.x}
	                                                   : own_scratch(scratch, width + 1);
	const Recurrence<METRIC, PENALIZED> rule = {scan.groups.penalty, 1};
	const uint32_t count = lists.counts->focused;
	uint32_t index = 0;
	FocusedGroup group = {};

	for (uint32_t strip = 0;;)
	{
		if (strip == 0 && index < count && (index = atomicAdd(&lists.counts->taken, 1)) < count)
		{
			group = lists.focused[index];
			OneGroup::open_band(&scan, METRIC, group.first_edge, band.first, BAND_THREADS, width);
		}
		if (!__any(index < count))
			return;
		if (index >= count)
			continue;

		const StripRanges<METRIC> ranges(scan, 0, group, strip);
		const float minimum = advance_band<STRIP_COLUMNS>(
			band, width, [&](size_t row) { return points.at(strip, row + 1); },
			[&](uint32_t column, size_t, float point, float diagonal, float above, float left)
			{
				const OneGroup::ScoreRange range = ranges.at[column];

				return rule.next(saturated(fabsf(range.middle.at[0] - point) - range.reach.at[0]),
			                     diagonal, above, left);
			});

		group.ahead -= ranges.cost;
		if (minimum + group.ahead > group.room)
			strip = 0;
		else if (++strip == scan.groups.strips)
		{
			const OneGroup::ScoreRange edge = group.score_edge(
				scan, scan.groups.size + strip * STRIP_COLUMNS, scan.points + scan.groups.size - 1);

			if (OneGroup::close_band(&scan, METRIC, edge, band.first, BAND_THREADS, width).at[0] <=
			    group.room)
				lists.keep(group.place);
			strip = 0;
		}
	}
}

#endif
