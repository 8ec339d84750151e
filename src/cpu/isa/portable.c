/* The kernels for any processor. Without a fused multiply-add they are exact, but slow. */
#include "cpu/base/kernels.h"

#define LANES 4
#define TARGET

#include "cpu/base/vectors.h"

static bool
supported(void)
{
	return true;
}

TARGET static inline Floats
fused(Floats a, Floats b, Floats c)
{
	return (Floats){fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]),
	                fmaf(a[3], b[3], c[3])};
}

TARGET static inline Floats
least(Floats a, Floats b)
{
	return choose(a < b, a, b);
}

TARGET static inline Ints
if_less(Floats a, Floats b, Ints then, Ints other)
{
	Ints less = a < b;

	return (then & less) | (other & ~less);
}

TARGET static inline Ints
shift_in(Ints vector, int32_t value)
{
	return (Ints){value, vector[0], vector[1], vector[2]};
}

TARGET static inline Floats
gather(const float *values, Ints places)
{
	return (Floats){values[places[0]], values[places[1]], values[places[2]], values[places[3]]};
}

TARGET static inline Floats
load_quads(const float *const *rows, size_t at)
{
	return (Floats){rows[0][at], rows[0][at + 1], rows[0][at + 2], rows[0][at + 3]};
}

TARGET static inline void
store_quads(float *const *rows, size_t at, Floats quads)
{
	for (int lane = 0; lane < LANES; lane++)
		rows[0][at + lane] = quads[lane];
}

TARGET static inline void
interleave(Floats a, Floats b, Floats *low, Floats *high)
{
	*low = (Floats){a[0], b[0], a[1], b[1]};
	*high = (Floats){a[2], b[2], a[3], b[3]};
}

TARGET static inline bool
any_set(Ints mask)
{
	return (mask[0] | mask[1] | mask[2] | mask[3]) != 0;
}

TARGET static inline Floats
lesser(Floats a, Floats b)
{
	return choose(a < b, a, b);
}

TARGET static inline Floats
greater(Floats a, Floats b)
{
	return choose(a > b, a, b);
}

TARGET static inline Floats
rough_inverse_root(Floats a)
{
	return 1 / (Floats){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])};
}

TARGET static inline Doubles
multiply_add(Doubles a, Doubles b, Doubles c)
{
	return a * b + c;
}

TARGET static inline Doubles
widen(const float *values)
{
	return (Doubles){values[0], values[1]};
}

TARGET static inline uint32_t
set_doubles(Ints mask)
{
	return (mask[0] & 1) | (mask[2] & 2);
}

#include "cpu/isa/kernel_table.h"

const Kernels kernels_portable = KERNELS("portable");
