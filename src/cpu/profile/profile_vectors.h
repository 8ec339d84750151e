/*
 * The vector types of the profile kernels. A file for an instruction set defines LANES and TARGET,
 * includes this, defines the operations below, and then includes the templates.
 *
 * fused(a, b, c)           a * b + c, rounded once
 * multiply_add(a, b, c)    the same for Doubles, rounded once or twice
 * widen(values)            a vector of Doubles from floats
 * clamp(value, low, high)  the nearest value within the range
 * least(a, b)              the minimum, on costs
 * any_set(mask)            whether a comparison held in any lane
 * set_doubles(mask)        a bit for each lane in which a comparison of Doubles held
 */

#include <string.h>

#define SPECIALIZED TARGET static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")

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
