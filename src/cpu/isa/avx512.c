/* The kernels for x86-64 with AVX-512. */
#include "cpu/base/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define LANES 16
#define TARGET __attribute__((target("avx512f,avx512vl,avx512dq,avx512bw,fma")))

#include "cpu/base/vectors.h"

static bool
supported(void)
{
	return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
	       __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
}

TARGET static inline Floats
fused(Floats a, Floats b, Floats c)
{
	return _mm512_fmadd_ps(a, b, c);
}

TARGET static inline Floats
least(Floats a, Floats b)
{
	return (Floats) _mm512_min_epi32((__m512i) a, (__m512i) b);
}

TARGET static inline Ints
if_less(Floats a, Floats b, Ints then, Ints other)
{
	return (Ints) _mm512_mask_blend_epi32(_mm512_cmplt_epi32_mask((__m512i) a, (__m512i) b),
	                                      (__m512i) other, (__m512i) then);
}

TARGET static inline Ints
shift_in(Ints vector, int32_t value)
{
	return (Ints) _mm512_alignr_epi32((__m512i) vector, _mm512_set1_epi32(value), LANES - 1);
}

TARGET static inline Floats
gather(const float *values, Ints places)
{
	return _mm512_i32gather_ps((__m512i) places, values, sizeof(float));
}

TARGET static inline Floats
load_quads(const float *const *rows, size_t at)
{
	return _mm512_insertf32x8(
		_mm512_castps256_ps512(_mm256_loadu2_m128(rows[4] + at, rows[0] + at)),
		_mm256_loadu2_m128(rows[12] + at, rows[8] + at), 1);
}

TARGET static inline void
store_quads(float *const *rows, size_t at, Floats quads)
{
	_mm256_storeu2_m128(rows[4] + at, rows[0] + at, _mm512_castps512_ps256(quads));
	_mm256_storeu2_m128(rows[12] + at, rows[8] + at, _mm512_extractf32x8_ps(quads, 1));
}

TARGET static inline void
interleave(Floats a, Floats b, Floats *low, Floats *high)
{
	*low = _mm512_unpacklo_ps(a, b);
	*high = _mm512_unpackhi_ps(a, b);
}

TARGET static inline bool
any_set(Ints mask)
{
	return _mm512_movepi32_mask((__m512i) mask) != 0;
}

TARGET static inline Floats
lesser(Floats a, Floats b)
{
	return _mm512_min_ps(a, b);
}

TARGET static inline Floats
greater(Floats a, Floats b)
{
	return _mm512_max_ps(a, b);
}

TARGET static inline Floats
rough_inverse_root(Floats a)
{
	return _mm512_rsqrt14_ps(a);
}

TARGET static inline Doubles
multiply_add(Doubles a, Doubles b, Doubles c)
{
	return _mm512_fmadd_pd(a, b, c);
}

TARGET static inline Doubles
widen(const float *values)
{
	return _mm512_cvtps_pd(_mm256_loadu_ps(values));
}

TARGET static inline uint32_t
set_doubles(Ints mask)
{
	return _mm512_movepi64_mask((__m512i) mask);
}

#include "cpu/isa/kernel_table.h"

const Kernels kernels_avx512 = KERNELS("AVX-512");

#endif
