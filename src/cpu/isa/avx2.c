/* The kernels for x86-64 with AVX2 and FMA. */
#include "cpu/base/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define LANES 8
#define TARGET __attribute__((target("avx2,fma")))

#include "cpu/base/vectors.h"

static bool
supported(void)
{
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

TARGET static inline Floats
fused(Floats a, Floats b, Floats c)
{
	return _mm256_fmadd_ps(a, b, c);
}

TARGET static inline Floats
least(Floats a, Floats b)
{
	return (Floats) _mm256_min_epi32((__m256i) a, (__m256i) b);
}

TARGET static inline Ints
if_less(Floats a, Floats b, Ints then, Ints other)
{
	/* This difference may wrap, as it does in a lane of NaNs. */
	return (Ints) _mm256_blendv_ps((Floats) other, (Floats) then,
	                               (Floats) _mm256_sub_epi32((__m256i) a, (__m256i) b));
}

TARGET static inline Ints
shift_in(Ints vector, int32_t value)
{
	__m256i shifted =
		_mm256_permutevar8x32_epi32((__m256i) vector, _mm256_setr_epi32(0, 0, 1, 2, 3, 4, 5, 6));

	return (Ints) _mm256_blend_epi32(shifted, _mm256_set1_epi32(value), 1);
}

TARGET static inline Floats
gather(const float *values, Ints places)
{
	return _mm256_i32gather_ps(values, (__m256i) places, sizeof(float));
}

TARGET static inline Floats
load_quads(const float *const *rows, size_t at)
{
	return _mm256_loadu2_m128(rows[4] + at, rows[0] + at);
}

TARGET static inline void
store_quads(float *const *rows, size_t at, Floats quads)
{
	_mm256_storeu2_m128(rows[4] + at, rows[0] + at, quads);
}

TARGET static inline void
interleave(Floats a, Floats b, Floats *low, Floats *high)
{
	*low = _mm256_unpacklo_ps(a, b);
	*high = _mm256_unpackhi_ps(a, b);
}

TARGET static inline bool
any_set(Ints mask)
{
	return _mm256_movemask_ps((__m256) mask) != 0;
}

TARGET static inline Floats
lesser(Floats a, Floats b)
{
	return _mm256_min_ps(a, b);
}

TARGET static inline Floats
greater(Floats a, Floats b)
{
	return _mm256_max_ps(a, b);
}

TARGET static inline Floats
rough_inverse_root(Floats a)
{
	return _mm256_rsqrt_ps(a);
}

TARGET static inline Doubles
multiply_add(Doubles a, Doubles b, Doubles c)
{
	return _mm256_fmadd_pd(a, b, c);
}

TARGET static inline Doubles
widen(const float *values)
{
	return _mm256_cvtps_pd(_mm_loadu_ps(values));
}

TARGET static inline uint32_t
set_doubles(Ints mask)
{
	return _mm256_movemask_pd((__m256d) mask);
}

#include "cpu/isa/kernel_table.h"

const Kernels kernels_avx2 = KERNELS("AVX2");

#endif
