/* The profile kernels for any processor. */
#include "cpu/profile/profile_kernels.h"

#define LANES 4
#define TARGET

#include "cpu/profile/profile_vectors.h"

TARGET static inline Floats
fused(Floats a, Floats b, Floats c)
{
	for (int lane = 0; lane < LANES; lane++)
		c[lane] = fmaf(a[lane], b[lane], c[lane]);
	return c;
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

TARGET static inline Floats
clamp(Floats value, Floats low, Floats high)
{
	return choose(value < low, low, choose(value > high, high, value));
}

TARGET static inline Floats
least(Floats a, Floats b)
{
	return choose(a < b, a, b);
}

TARGET static inline bool
any_set(Ints mask)
{
	return (mask[0] | mask[1] | mask[2] | mask[3]) != 0;
}

TARGET static inline uint32_t
set_doubles(Ints mask)
{
	return (mask[0] & 1) | (mask[2] & 2);
}

#include "cpu/profile/diagonal_template.h"
#include "cpu/profile/warped_template.h"

#include "cpu/profile/sieve_template.h"

const ProfileKernels profile_kernels_portable = {sweep_tile, align_pairs, scan_part, sieve_tiles,
                                                 compare_tile};
