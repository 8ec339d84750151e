/* Macros and integer helpers for code that is compiled for both the CPU and the GPU. */
#ifndef GPUSDTW_ANY_DEVICE_H
#define GPUSDTW_ANY_DEVICE_H

#include <stdint.h>

#if defined(__CUDACC__) || defined(__HIPCC__)
#define ON_ANY_DEVICE __host__ __device__ static inline __attribute__((always_inline))
#else
#define ON_ANY_DEVICE static inline __attribute__((always_inline))
#endif

/* A GPU needs every loop over a run unrolled. A CPU's compiler vectorizes some of them instead. */
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define UNROLL_RUN _Pragma("unroll")
#define UNROLL_ON_GPU _Pragma("unroll")
#define UNROLL_SOME_ON_GPU _Pragma("unroll 8")
#elif defined(__cplusplus)
#define UNROLL_RUN
#define UNROLL_ON_GPU
#define UNROLL_SOME_ON_GPU
#else
#define UNROLL_RUN _Pragma("GCC unroll 16")
#define UNROLL_ON_GPU
#define UNROLL_SOME_ON_GPU
#endif

ON_ANY_DEVICE uint32_t
divide_up(uint32_t value, uint32_t divisor)
{
	return (value + divisor - 1) / divisor;
}

ON_ANY_DEVICE uint32_t
round_up(uint32_t value, uint32_t multiple)
{
	return divide_up(value, multiple) * multiple;
}

ON_ANY_DEVICE uint32_t
min_u32(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

ON_ANY_DEVICE uint32_t
max_u32(uint32_t a, uint32_t b)
{
	return a > b ? a : b;
}

/* The word must not be zero. */
ON_ANY_DEVICE uint32_t
lowest_bit(uint64_t word)
{
#ifdef __CUDA_ARCH__
	return __ffsll((long long) word) - 1;
#else
	return __builtin_ctzll(word);
#endif
}

#endif
