/* The profile kernels for x86-64 with AVX-512. */
#include "cpu/profile/profile_kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define LANES 16
#define TARGET __attribute__((target("avx512f,avx512vl,avx512dq,avx512bw,fma")))

#include "cpu/profile/profile_vectors.h"

TARGET static inline Floats
fused(Floats a, Floats b, Floats c)
{
	return _mm512_fmadd_ps(a, b, c);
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

TARGET static inline Floats
clamp(Floats value, Floats low, Floats high)
{
	return _mm512_min_ps(_mm512_max_ps(value, low), high);
}

TARGET static inline Floats
least(Floats a, Floats b)
{
	return (Floats) _mm512_min_epi32((__m512i) a, (__m512i) b);
}

TARGET static inline bool
any_set(Ints mask)
{
	return _mm512_movepi32_mask((__m512i) mask) != 0;
}

TARGET static inline uint32_t
set_doubles(Ints mask)
{
	return _mm512_movepi64_mask((__m512i) mask);
}

#include "cpu/profile/diagonal_template.h"
#include "cpu/profile/warped_template.h"

#include "cpu/profile/sieve_template.h"

const ProfileKernels profile_kernels_avx512 = {sweep_tile, align_pairs, scan_part, sieve_tiles,
                                               compare_tile};

#endif
