// The group bound's shared arithmetic, for a thread that holds one group or a few.
#ifndef GPUSDTW_GROUP_LANES_H
#define GPUSDTW_GROUP_LANES_H

#include "engine/search/window_methods.h"
#include "search/recurrence.h"

// An AMD processor may have shared memory for only one tile, so one block must keep it busy.
constexpr uint32_t SIEVE_THREADS = HAS_AMD_SHAPES ? 512 : 256;

template <class Element, uint32_t COUNT>
struct Several
{
	Element at[COUNT];
};

// A thread's groups are SIEVE_THREADS apart.
template <uint32_t COUNT>
struct Groupwise
{
#define LANEWISE static INLINE
#define EACH(Result, expression)                                                                   \
	Result result;                                                                                 \
	UNROLL                                                                                         \
	for (uint32_t lane = 0; lane < COUNT; lane++)                                                  \
		result.at[lane] = (expression);                                                            \
	return result

	struct Ints : Several<bool, COUNT>
	{
		INLINE Ints operator&(Ints other) const
		{
			EACH(Ints, this->at[lane] && other.at[lane]);
		}

		INLINE Ints operator|(Ints other) const
		{
			EACH(Ints, this->at[lane] || other.at[lane]);
		}
	};

	struct Floats : Several<float, COUNT>
	{
#define OPERATOR(Result, sign)                                                                     \
	INLINE Result operator sign(Floats other) const                                                \
	{                                                                                              \
		EACH(Result, this->at[lane] sign other.at[lane]);                                          \
	}
		OPERATOR(Floats, +)
		OPERATOR(Floats, -)
		OPERATOR(Floats, *)
		OPERATOR(Ints, <)
		OPERATOR(Ints, ==)
#undef OPERATOR

		INLINE Floats operator*(float factor) const
		{
			EACH(Floats, this->at[lane] * factor);
		}
	};

	LANEWISE Floats splat(float value)
	{
		EACH(Floats, value);
	}

	LANEWISE Floats load_lanes(const float *place)
	{
		EACH(Floats, place[size_t{lane} * SIEVE_THREADS]);
	}

	LANEWISE void store_lanes(float *place, Floats values)
	{
		UNROLL
		for (size_t lane = 0; lane < COUNT; lane++)
			place[lane * SIEVE_THREADS] = values.at[lane];
	}

	LANEWISE Floats fused(Floats a, Floats b, Floats c)
	{
		EACH(Floats, fmaf(a.at[lane], b.at[lane], c.at[lane]));
	}

	LANEWISE Floats magnitude(Floats a)
	{
		EACH(Floats, fabsf(a.at[lane]));
	}

	LANEWISE Floats choose(Ints mask, Floats then, Floats other)
	{
		EACH(Floats, mask.at[lane] ? then.at[lane] : other.at[lane]);
	}

	LANEWISE Floats add_cost(Metric metric, Floats difference, Floats cost)
	{
		return metric == METRIC_EUCLIDEAN ? fused(difference, difference, cost)
		                                  : cost + magnitude(difference);
	}

	LANEWISE Floats lesser(Floats a, Floats b)
	{
		EACH(Floats, fminf(a.at[lane], b.at[lane]));
	}

	LANEWISE Floats greater(Floats a, Floats b)
	{
		EACH(Floats, fmaxf(a.at[lane], b.at[lane]));
	}

	LANEWISE Floats positive_part(Floats a)
	{
		EACH(Floats, saturated(a.at[lane]));
	}

	LANEWISE Floats rough_inverse_root(Floats a)
	{
		EACH(Floats, rsqrtf(a.at[lane]));
	}

	LANEWISE Ints is_even(Floats a)
	{
		EACH(Ints, (__float_as_int(a.at[lane]) & 1) == 0);
	}

	LANEWISE bool any_set(Ints mask)
	{
		bool any = false;

		UNROLL
		for (bool is_set : mask.at)
			any |= is_set;
		return any;
	}

#undef EACH
#include "engine/search/group_template.h"
#undef LANEWISE
};

using OneGroup = Groupwise<1>;

// How far the stages of a sweep have filled their lists.
struct SweepCounts
{
	uint32_t sieved;
	uint32_t kept; // by the bounds of whole groups
	uint32_t scored;

	// Of one batch of the sieved groups.
	uint32_t focused;
	uint32_t taken; // of the focused ones, to be aligned
};

// The least cost in each block of the stream, and a list of the blocks that have one.
struct BlockMinima
{
	float *costs;
	uint32_t *scored;
	SweepCounts *counts;

	// Costs order as their bits do.
	INLINE void lower(uint32_t block, float cost) const
	{
		auto *bits = reinterpret_cast<uint32_t *>(costs + block);

		if (atomicMin(bits, __float_as_int(cost)) ==
		    static_cast<uint32_t>(__float_as_int(INFINITY)))
			scored[atomicAdd(&counts->scored, 1)] = block;
	}
};

// Values that a thread loads at once, from an address that is aligned for that.
template <uint32_t COUNT>
struct alignas(COUNT < 4 ? 4 * COUNT : 16) Piece
{
	float at[COUNT];

	static INLINE bool is_aligned(uintptr_t address)
	{
		return address % alignof(Piece) == 0;
	}
};

#endif
