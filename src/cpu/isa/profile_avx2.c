/* The profile kernels for x86-64 with AVX2 and FMA. */
#include "cpu/profile/profile_kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define LANES 8
#define TARGET __attribute__((target("avx2,fma")))

#include "cpu/profile/profile_vectors.h"

TARGET static inline Floats
fused(Floats a, Floats b, Floats c)
{
	return _mm256_fmadd_ps(a, b, c);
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

TARGET static inline Floats
clamp(Floats value, Floats low, Floats high)
{
	return _mm256_min_ps(_mm256_max_ps(value, low), high);
}

TARGET static inline Floats
least(Floats a, Floats b)
{
	return (Floats) _mm256_min_epi32((__m256i) a, (__m256i) b);
}

TARGET static inline bool
any_set(Ints mask)
{
	return _mm256_movemask_ps((__m256) mask) != 0;
}

TARGET static inline uint32_t
set_doubles(Ints mask)
{
	return _mm256_movemask_pd((__m256d) mask);
}

#include "cpu/profile/diagonal_template.h"
#include "cpu/profile/warped_template.h"

#include "cpu/profile/sieve_template.h"

const ProfileKernels profile_kernels_avx2 = {sweep_tile, align_pairs, scan_part, sieve_tiles,
                                             compare_tile};

#endif
