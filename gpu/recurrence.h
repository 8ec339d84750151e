// One cell of the cost matrix of DTW (Sakoe and Chiba 1978). For point i of the query q and sample
// j of the stream x,
//
//     D(i, j) = d(q[i], x[j]) + min(D(i-1, j-1), D(i-1, j) + penalty, D(i, j-1) + penalty)
//
// where d is the squared or the absolute difference, summed over the channels. A Value is a float
// when scoring. When tracing it is a Cell, which also carries the column where its path began.
#ifndef GPUSDTW_RECURRENCE_H
#define GPUSDTW_RECURRENCE_H

#include <math.h>

#include "engine/search/trace.h"
#include "vendor.h"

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

template <Metric METRIC, bool PENALIZED, bool CHANNELS = false>
struct Recurrence
{
	// The channels after the first are summed apart, and added to the cell last.
	static constexpr bool HAS_CHANNELS = CHANNELS;
	static constexpr bool HAS_PENALTY = PENALIZED;

	float penalty;
	uint32_t channels;

	static INLINE float add_cost(float difference, float cost)
	{
		return METRIC == METRIC_EUCLIDEAN ? fmaf(difference, difference, cost)
		                                  : cost + fabsf(difference);
	}

	template <class Value>
	INLINE Value next(float difference, Value diagonal, Value above, Value left) const
	{
		if (PENALIZED)
		{
			cost_of(above) += penalty;
			cost_of(left) += penalty;
		}
		Value best = cheapest(diagonal, above, left);

		cost_of(best) = add_cost(difference, cost_of(best));
		return best;
	}
};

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

// Calls use(rule) with the recurrence that the options ask for.
template <class Use>
void
with_recurrence(const Options &options, Use use)
{
	if (options.metric == METRIC_EUCLIDEAN)
		with_recurrence_of<METRIC_EUCLIDEAN>(options, use);
	else
		with_recurrence_of<METRIC_MANHATTAN>(options, use);
}

#endif
