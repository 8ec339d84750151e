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

template <uint32_t COUNT>
INLINE Piece<COUNT>
load_piece(const float *values)
{
	Piece<COUNT> piece;

	if (Piece<COUNT>::is_aligned(reinterpret_cast<uintptr_t>(values)))
		return *reinterpret_cast<const Piece<COUNT> *>(values);
	UNROLL
	for (uint32_t at = 0; at < COUNT; at++)
		piece.at[at] = values[at];
	return piece;
}

// The ranges of the z-scores of some of a core's values, and their LB_Keogh.
template <Metric METRIC, uint32_t COUNT>
struct CoreRanges
{
	OneGroup::ScoreRange at[COUNT];
	float cost;

	INLINE CoreRanges(const WindowScan &scan, uint32_t channel, const FocusedGroup &group,
	                  size_t first)
	{
		const Piece<COUNT> values = load_piece<COUNT>(group.core + first);
		const Piece<COUNT> middles =
			load_piece<COUNT>(query_table(&scan, TABLE_GROUP_MIDDLES, channel) + first);
		const Piece<COUNT> reaches =
			load_piece<COUNT>(query_table(&scan, TABLE_GROUP_REACHES, channel) + first);
		OneGroup::Floats sum = OneGroup::splat(0);

		UNROLL
		for (uint32_t column = 0; column < COUNT; column++)
		{
			at[column] =
				OneGroup::score_range(group.lens, OneGroup::splat(values.at[column] - group.pivot));
			sum = OneGroup::add_range_cost(METRIC, at[column], middles.at[column],
			                               reaches.at[column], sum);
		}
		cost = sum.at[0];
	}
};

// If each thread read its own group's values, every load of a wave would touch 32 lines. So a team
// of threads takes its members' groups in turn, and each member reads a few values at a time.
constexpr uint32_t TEAM_THREADS = 8;
constexpr uint32_t MEMBER_VALUES = 4;

// Gives each thread the total, for its own group, of what add(group, first, sums) adds for each
// piece of the first `count` values. It passes over a group that has no core.
template <uint32_t SUMS, class Add>
INLINE Several<float, SUMS>
sum_in_teams(const FocusedGroup *groups, uint32_t count, Add add)
{
	const uint32_t member = threadIdx.x % TEAM_THREADS;
	Several<float, SUMS> own = {};

	NO_UNROLL
	for (uint32_t turn = 0; turn < TEAM_THREADS; turn++)
	{
		const FocusedGroup group = groups[threadIdx.x - member + turn];
		const uint32_t end = group.core != nullptr ? count : 0;
		Several<float, SUMS> sums = {};

		UNROLL_SOME_ON_GPU
		for (uint32_t first = member * MEMBER_VALUES; first < end;
		     first += TEAM_THREADS * MEMBER_VALUES)
			add(group, first, sums.at);
		UNROLL
		for (uint32_t at = 0; at < SUMS; at++)
		{
			UNROLL
			for (uint32_t half = TEAM_THREADS / 2; half > 0; half /= 2)
				sums.at[at] += __shfl_xor(sums.at[at], half, TEAM_THREADS);
			own.at[at] = turn == member ? sums.at[at] : own.at[at];
		}
	}
	return own;
}

// All the block's threads call this.
INLINE OneGroup::GroupLens
focus_channel(const WindowScan &scan, const FocusedGroup *groups)
{
	const uint32_t whole = scan.points / MEMBER_VALUES * MEMBER_VALUES;
	const Several<float, 2> totals =
		sum_in_teams<2>(groups, whole,
	                    [&](const FocusedGroup &group, uint32_t first, float *sums)
	                    {
							const Piece<MEMBER_VALUES> piece =
								load_piece<MEMBER_VALUES>(group.core - scan.groups.size + first);

							UNROLL
							for (float value : piece.at)
							{
								sums[0] += value - group.pivot;
								sums[1] = fmaf(value - group.pivot, value - group.pivot, sums[1]);
							}
						});
	const FocusedGroup &own = groups[threadIdx.x];

	if (own.core == nullptr)
		return {};

	const float *values = own.core - scan.groups.size;
	const auto value_at = [&](uint32_t at) { return OneGroup::splat(values[at] - own.pivot); };
	OneGroup::PowerSums sums = {OneGroup::splat(totals.at[0]), OneGroup::splat(totals.at[1])};

	for (uint32_t at = whole; at < scan.points; at++)
		sums = OneGroup::add_value(sums, value_at(at));

	OneGroup::GroupFocus focus = OneGroup::focus_first_window(&scan, sums);

	for (uint32_t at = 0; at + 1 < scan.groups.size; at++)
		focus = OneGroup::focus_next_window(&scan, focus, value_at(at), value_at(scan.points + at));
	return OneGroup::lens_of_focus(&scan, focus, OneGroup::splat(own.pivot));
}

// A group that cannot be focused is kept at once.
template <Metric METRIC>
__global__ void
__launch_bounds__(BAND_THREADS)
	focus_groups_kernel(WindowScan scan, const uint32_t *places, uint32_t count, GroupLists lists)
{
	__shared__ FocusedGroup groups[BAND_THREADS];
	const uint32_t index = blockIdx.x * BAND_THREADS + threadIdx.x;
	const uint32_t place = places[min_u32(index, count - 1)];
	const Excerpt excerpt = group_excerpt(&scan, place);
	FocusedGroup &group = groups[threadIdx.x];
	float room = index < count ? limit_of_group(&scan, place) : -1;
	float ahead = 0;

	for (uint32_t channel = scan.options.channels; channel-- > 0;)
	{
		room -= ahead;
		group.core = room >= 0 && excerpt.samples != nullptr
		                 ? excerpt.samples + size_t{channel} * excerpt.stride + scan.groups.size
		                 : nullptr;
		group.pivot = group.core != nullptr ? *group.core : 0;
		__syncthreads();

		const OneGroup::GroupLens lens = focus_channel(scan, groups);

		group.lens = lens;
		__syncthreads();
		ahead =
			sum_in_teams<1>(
				groups, scan.groups.strips * STRIP_COLUMNS,
				[&](const FocusedGroup &other, uint32_t first, float *sums)
				{ *sums += CoreRanges<METRIC, MEMBER_VALUES>(scan, channel, other, first).cost; })
				.at[0];
		if (channel > 0)
			ahead *= relative_weights(&scan)[channel];
		__syncthreads();
	}
	if (ahead > room)
		return;
	if (group.core != nullptr && is_sample(group.lens.mean_reach.at[0]))
		lists.focused[atomicAdd(&lists.counts->focused, 1)] = {
			group.lens,  group.score_edge(scan, 0, scan.groups.size),
			group.core,  place,
			group.pivot, room,
			ahead};
	else
		lists.keep(place);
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
LAUNCH_BOUNDS(BAND_THREADS, 4)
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

		const CoreRanges<METRIC, STRIP_COLUMNS> ranges(scan, 0, group,
		                                               size_t{strip} * STRIP_COLUMNS);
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
