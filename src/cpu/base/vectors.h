/*
 * The vector types that the kernels are written in. A file for an instruction set defines LANES and
 * TARGET, includes this, defines the operations below, and then includes kernel_table.h.
 *
 * fused(a, b, c)              a * b + c, rounded once
 * least(a, b)                 the minimum, on costs
 * if_less(a, b, then, other)  a < b ? then : other, on costs
 * shift_in(vector, x)         each lane moves up by one, and lane 0 becomes x
 * gather(values, places)      values[places] in each lane
 * load_quads(rows, at)        four values from each of rows[0] + at, rows[4] + at and so on
 * store_quads(rows, at, v)    the reverse
 * interleave(a, b, low, high) within each four lanes: a0 b0 a1 b1, and a2 b2 a3 b3
 * any_set(mask)               whether a comparison held in any lane
 * lesser(a, b), greater(a, b) on any values; b if a is NaN
 * rough_inverse_root(a)       1 / sqrt(a), within 1.5 * 2^-12
 * multiply_add(a, b, c)       a * b + c for Doubles, rounded once or twice
 * widen(values)               a vector of Doubles from floats
 * set_doubles(mask)           a bit for each lane in which a comparison of Doubles held
 *
 * Costs are never negative or NaN, so they order as integers, which is faster on most processors.
 */
#include <string.h>

#define SPECIALIZED TARGET static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")
#define NO_UNROLL _Pragma("GCC unroll 1")

typedef float Floats __attribute__((vector_size(4 * LANES), may_alias));
typedef int32_t Ints __attribute__((vector_size(4 * LANES), may_alias));
typedef double Doubles __attribute__((vector_size(4 * LANES), may_alias));
typedef float LooseFloats __attribute__((vector_size(4 * LANES), may_alias, aligned(4)));
typedef double LooseDoubles __attribute__((vector_size(4 * LANES), may_alias, aligned(8)));

SPECIALIZED Floats
splat(float value)
{
	return value - (Floats){0};
}

SPECIALIZED Doubles
splat_double(double value)
{
	return value - (Doubles){0};
}

SPECIALIZED Floats
choose(Ints mask, Floats then, Floats other)
{
	return (Floats) (((Ints) then & mask) | ((Ints) other & ~mask));
}

SPECIALIZED Floats
magnitude(Floats values)
{
	return (Floats) ((Ints) values & INT32_MAX);
}

SPECIALIZED Floats
load_lanes(const float *place)
{
	return *(const LooseFloats *) place;
}

SPECIALIZED void
store_lanes(float *place, Floats values)
{
	*(LooseFloats *) place = values;
}

SPECIALIZED Ints
is_even(Floats values)
{
	return ((Ints) values & 1) == 0;
}
