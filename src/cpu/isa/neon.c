/* The kernels for 64-bit Arm, which always has NEON. */
#include "cpu/base/kernels.h"

#ifdef __aarch64__
#include <arm_neon.h>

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
	return vfmaq_f32(c, a, b);
}

TARGET static inline Floats
least(Floats a, Floats b)
{
	return (Floats) vminq_s32((Ints) a, (Ints) b);
}

TARGET static inline Ints
if_less(Floats a, Floats b, Ints then, Ints other)
{
	return vbslq_s32(vcltq_s32((Ints) a, (Ints) b), then, other);
}

TARGET static inline Ints
shift_in(Ints vector, int32_t value)
{
	return vextq_s32(vdupq_n_s32(value), vector, LANES - 1);
}

TARGET static inline Floats
gather(const float *values, Ints places)
{
	return (Floats){values[places[0]], values[places[1]], values[places[2]], values[places[3]]};
}

TARGET static inline Floats
load_quads(const float *const *rows, size_t at)
{
	return vld1q_f32(rows[0] + at);
}

TARGET static inline void
store_quads(float *const *rows, size_t at, Floats quads)
{
	vst1q_f32(rows[0] + at, (float32x4_t) quads);
}

TARGET static inline void
interleave(Floats a, Floats b, Floats *low, Floats *high)
{
	*low = vzip1q_f32(a, b);
	*high = vzip2q_f32(a, b);
}

TARGET static inline bool
any_set(Ints mask)
{
	return vmaxvq_u32((uint32x4_t) mask) != 0;
}

TARGET static inline Floats
lesser(Floats a, Floats b)
{
	return vminnmq_f32(a, b);
}

TARGET static inline Floats
greater(Floats a, Floats b)
{
	return vmaxnmq_f32(a, b);
}

TARGET static inline Floats
rough_inverse_root(Floats a)
{
	Floats guess = vrsqrteq_f32(a);

	return guess * vrsqrtsq_f32(a * guess, guess);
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

TARGET static inline uint32_t
set_doubles(Ints mask)
{
	return (mask[0] & 1) | (mask[2] & 2);
}

#include "cpu/isa/kernel_table.h"

const Kernels kernels_neon = KERNELS("NEON");

#endif
