/* The profile kernels for 64-bit Arm. */
#include "cpu/profile/profile_kernels.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define LANES 4
#define TARGET

#include "cpu/profile/profile_vectors.h"

TARGET static inline Floats
fused(Floats a, Floats b, Floats c)
{
	return vfmaq_f32(c, a, b);
}

TARGET static inline Doubles
multiply_add(Doubles a, Doubles b, Doubles c)
{
	return vfmaq_f64(c, a, b);
}

TARGET static inline Doubles
widen(const float *values)
{
	return vcvt_f64_f32(vld1_f32(values));
}

TARGET static inline Floats
clamp(Floats value, Floats low, Floats high)
{
	return vminq_f32(vmaxq_f32(value, low), high);
}

TARGET static inline Floats
least(Floats a, Floats b)
{
	return (Floats) vminq_s32((Ints) a, (Ints) b);
}

TARGET static inline bool
any_set(Ints mask)
{
	return vmaxvq_u32((uint32x4_t) mask) != 0;
}

TARGET static inline uint32_t
set_doubles(Ints mask)
{
	return (mask[0] & 1) | (mask[2] & 2);
}

#include "cpu/profile/diagonal_template.h"
#include "cpu/profile/warped_template.h"

#include "cpu/profile/sieve_template.h"

const ProfileKernels profile_kernels_neon = {sweep_tile, align_pairs, scan_part, sieve_tiles,
                                             compare_tile};

#endif
