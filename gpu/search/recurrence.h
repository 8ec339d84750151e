// One cell of the cost matrix of DTW (Sakoe and Chiba 1978). For point i of the query q and sample
// j of the stream x,
//
//     D(i, j) = d(q[i], x[j]) + min(D(i-1, j-1), D(i-1, j) + penalty, D(i, j-1) + penalty)
//
// where d is the squared or the absolute difference, summed over the channels. Under limited
// warping, their slope constraint of 1, a step in one series alone must follow a step in both:
//
//     G(i, j) = d(q[i], x[j]) + D(i-1, j-1)
//     D(i, j) = d(q[i], x[j]) + min(D(i-1, j-1), G(i-1, j) + penalty, G(i, j-1) + penalty)
//
// A Path is a float when scoring. When tracing it is a Cell, which also carries the column where it
// began. A Value is what a cell holds: a Path, or under limited warping one for D and one for G.
#ifndef GPUSDTW_RECURRENCE_H
#define GPUSDTW_RECURRENCE_H

#include <math.h>

#include "engine/search/trace.h"
#include "vendors/vendor.h"

// Costs are never negative or NaN, so they order as integers. That makes the minimum of three
// one instruction, on Hopper and on AMD.
INLINE float
cheapest(float a, float b, float c)
{
	return __int_as_float(min(min(__float_as_int(a), __float_as_int(b)), __float_as_int(c)));
}

// Keeps the first of equals.
INLINE Cell
cheapest(Cell a, Cell b, Cell c)
{
	float cost = cheapest(a.cost, b.cost, c.cost);
	uint32_t start = b.cost == cost ? b.start : c.start;

	return {cost, a.cost == cost ? a.start : start};
}

INLINE float &
cost_of(float &value)
{
	return value;
}

INLINE float &
cost_of(Cell &value)
{
	return value.cost;
}

template <class Path>
struct TwoPaths
{
	Path best;
	Path paired; // the best whose last step is in both series
};

template <class Path>
INLINE Path
best_of(Path value)
{
	return value;
}

template <class Path>
INLINE Path
best_of(TwoPaths<Path> value)
{
	return value.best;
}

template <class Value, uint32_t COUNT>
INLINE float
cheapest_of(float least, const Value (&values)[COUNT])
{
	UNROLL
	for (uint32_t at = 0; at < COUNT; at += 2)
		least = cheapest(least, best_of(values[at]), best_of(values[at + 1]));
	return least;
}

// Gives the Value that has change(path) for each path.
template <class Path, class Change>
INLINE auto
map_paths(Path value, Change change)
{
	return change(value);
}

template <class Path, class Change>
INLINE auto
map_paths(TwoPaths<Path> value, Change change)
{
	return TwoPaths<decltype(change(value.best))>{change(value.best), change(value.paired)};
}

template <class Value>
INLINE Value
with_added_cost(Value value, float cost)
{
	return map_paths(value,
	                 [&](auto path)
	                 {
						 cost_of(path) += cost;
						 return path;
					 });
}

template <Metric METRIC, bool PENALIZED, bool CHANNELS = false>
struct Recurrence
{
	// The channels after the first are summed apart, and added to the cell last.
	static constexpr bool HAS_CHANNELS = CHANNELS;
	static constexpr bool HAS_PENALTY = PENALIZED;
	static constexpr uint32_t PATHS = 1;

	template <class Path>
	using Value = Path;

	float penalty;
	uint32_t channels;

	template <class Path>
	static INLINE Value<Path> value_of(Path path)
	{
		return path;
	}

	static INLINE float add_cost(float difference, float cost)
	{
		return METRIC == METRIC_EUCLIDEAN ? fmaf(difference, difference, cost)
		                                  : cost + fabsf(difference);
	}

	template <class Path>
	INLINE Path next(float difference, Path diagonal, Path above, Path left) const
	{
		if (PENALIZED)
		{
			cost_of(above) += penalty;
			cost_of(left) += penalty;
		}
		Path best = cheapest(diagonal, above, left);

		cost_of(best) = add_cost(difference, cost_of(best));
		return best;
	}
};

template <class Free>
struct Limited : Free
{
	static constexpr uint32_t PATHS = 2;

	template <class Path>
	using Value = TwoPaths<Path>;

	template <class Path>
	static INLINE Value<Path> value_of(Path path)
	{
		return {path, path};
	}

	template <class Path>
	INLINE Value<Path> next(float difference, Value<Path> diagonal, Value<Path> above,
	                        Value<Path> left) const
	{
		Path paired = diagonal.best;

		cost_of(paired) = Free::add_cost(difference, cost_of(paired));
		return {Free::next(difference, diagonal.best, above.paired, left.paired), paired};
	}
};

// What a cell holds when scoring, and when tracing.
template <class Rule>
using Score = typename Rule::template Value<float>;

template <class Rule>
using Traced = typename Rule::template Value<Cell>;

template <Metric METRIC, class Use>
void
with_recurrence_of(const Options &options, Use use)
{
	if (options.channels > 1)
		use(Recurrence<METRIC, true, true>{options.penalty, options.channels});
	else if (options.penalty > 0)
		use(Recurrence<METRIC, true>{options.penalty, 1});
	else
		use(Recurrence<METRIC, false>{0, 1});
}

// Calls use(rule) with the free recurrence that the options ask for.
template <class Use>
void
with_recurrence(const Options &options, Use use)
{
	if (options.metric == METRIC_EUCLIDEAN)
		with_recurrence_of<METRIC_EUCLIDEAN>(options, use);
	else
		with_recurrence_of<METRIC_MANHATTAN>(options, use);
}

// The same for a subsequence search, whose warping may be limited.
template <class Use>
void
with_warping(const Options &options, Use use)
{
	if (options.warping == WARPING_LIMITED)
		with_recurrence(options, [&](auto rule) { use(Limited<decltype(rule)>{rule}); });
	else
		with_recurrence(options, use);
}

#endif
