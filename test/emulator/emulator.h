// As much of HIP as the GPU code uses, on the CPU, with EMULATED_LANES lanes to a wave.
//
// A launch runs at once, a block at a time. Each thread is a coroutine that runs until it must
// wait at a shuffle or barrier, so a wave runs as far ahead of the others as the barriers allow.
#ifndef GPUSDTW_EMULATOR_H
#define GPUSDTW_EMULATOR_H

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <math.h>
#include <utility>

#define __global__ inline
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static thread_local
#define UNROLL
#define NO_UNROLL

struct dim3
{
	uint32_t x = 0;

	dim3() = default;
	explicit dim3(size_t x) : x(x)
	{
	}
};

inline thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

// Waits for the `width` threads around the caller, and returns what `source` among them gave. The
// width is a power of two.
uint64_t emulator_exchange(uint64_t value, uint32_t source, uint32_t width);
void emulator_run(dim3 blocks, dim3 threads, const std::function<void()> &kernel);
void emulator_launch(dim3 blocks, dim3 threads, const std::function<void()> &kernel);

bool __syncthreads_or(bool vote);

inline void
__syncthreads()
{
	__syncthreads_or(false);
}

template <class To, class From>
To
same_bits(From from)
{
	To to = {};

	memcpy(&to, &from, std::min(sizeof(To), sizeof(From)));
	return to;
}

constexpr uint32_t EMULATED_THREADS = 512;

// The fewest words that a step of the wavefront hands down, so no lane gets a step ahead.
constexpr uint32_t UPWARD_LEAD = 8;

// What a thread has given to its latest upward shuffles.
struct UpwardShuffles
{
	uint32_t count;
	int given[UPWARD_LEAD];
};

inline thread_local UpwardShuffles upward_shuffles[EMULATED_THREADS];

// A wave's lanes take their turns in order, so the lower lane has already given its value. A lane
// therefore waits for the others only before it would overwrite one, which saves most switches.
inline int
__shfl_up(int value, uint32_t delta)
{
	UpwardShuffles *own = &upward_shuffles[threadIdx.x];
	uint32_t slot = own->count++ % UPWARD_LEAD;

	own->given[slot] = value;
	if (threadIdx.x % EMULATED_LANES >= delta)
		value = (own - delta)->given[slot];
	if (slot == UPWARD_LEAD - 1)
		emulator_exchange(0, 0, EMULATED_LANES);
	return value;
}

template <class Number>
Number
__shfl_xor(Number value, uint32_t mask, uint32_t width)
{
	return same_bits<Number>(
		emulator_exchange(same_bits<uint64_t>(value), (threadIdx.x % width) ^ mask, width));
}

inline uint32_t
__shfl(uint32_t value, uint32_t lane)
{
	return emulator_exchange(value, lane, EMULATED_LANES);
}

// Likewise for the whole wave, but returns what each lane gave.
std::array<uint64_t, EMULATED_LANES> emulator_gather(uint64_t value);

inline bool
__any(bool vote)
{
	auto votes = emulator_gather(vote);

	return std::count(votes.begin(), votes.end(), 0) < EMULATED_LANES;
}

// NVIDIA's mma.m8n8k4 with 32 lanes, and AMD's v_mfma_f64_16x16x4f64 with 64.
inline void
emulator_multiply(double a, double b, double *sums)
{
	const uint32_t lane = threadIdx.x % EMULATED_LANES;
	const auto rows = emulator_gather(same_bits<uint64_t>(a));
	const auto columns = emulator_gather(same_bits<uint64_t>(b));

	for (uint32_t at = 0; at < EMULATED_LANES / 16; at++)
		for (uint32_t k = 0; k < 4; k++)
		{
			uint32_t row = EMULATED_LANES == 32 ? lane / 4 * 4 + k : 16 * k + 4 * at + lane / 16;
			uint32_t column =
				EMULATED_LANES == 32 ? (lane % 4 * 2 + at) * 4 + k : 16 * k + lane % 16;

			sums[at] += same_bits<double>(rows[row]) * same_bits<double>(columns[column]);
		}
}

#define __popc __builtin_popcount
#define __ffs __builtin_ffs
#define __double_as_longlong same_bits<long long>
#define __longlong_as_double same_bits<double>
#define __float_as_int same_bits<int>
#define __int_as_float same_bits<float>

using std::max;
using std::min;

// Every cell needs these, and the C library's would each be a call.
inline float
emulator_fminf(float a, float b)
{
	return std::isnan(b) ? a : a < b ? a : b;
}

inline float
emulator_fmaxf(float a, float b)
{
	return std::isnan(b) ? a : a > b ? a : b;
}

#define fminf emulator_fminf
#define fmaxf emulator_fmaxf

inline float
rsqrtf(float value)
{
	return 1 / sqrtf(value);
}

inline uint32_t
atomicMin(uint32_t *target, uint32_t value)
{
	return std::exchange(*target, min(*target, value));
}

inline void
atomicMax(uint32_t *target, uint32_t value)
{
	*target = std::max(*target, value);
}

inline uint32_t
atomicAdd(uint32_t *target, uint32_t value)
{
	return (*target += value) - value;
}

enum hipError_t
{
	hipSuccess,
	hipErrorNotReady,
	hipErrorOutOfMemory,
	hipErrorInjected,
	cudaErrorInvalidDeviceFunction,
	cudaErrorNoKernelImageForDevice,
	cudaErrorUnsupportedPtxVersion
};

// The emulated cards that have kernels are these of AMD's, and NVIDIA's from sm_70.
// clang-format off
#define BUILT_HIP_TARGETS gfx90a:xnack-,gfx1100
// clang-format on

enum
{
	hipHostMallocDefault,
	hipHostRegisterDefault,
	hipMemcpyDeviceToHost,
	hipMemcpyHostToDevice,
	hipStreamNonBlocking
};

struct hipDeviceProp_t
{
	const char *name;
	size_t totalGlobalMem;
	int multiProcessorCount;
	int warpSize;
	int major;
	int minor;
	const char *gcnArchName;
};

using hipStream_t = int;

// Makes a context on the thread's current card, as most calls of a real runtime do.
hipError_t emulator_use_card();

// The same, but counts the call, and returns the failure that a test has planned for it.
hipError_t emulator_call();
hipError_t emulator_find_kernel();
hipError_t emulator_copy(void *to, const void *from, size_t size);

const char *hipGetErrorString(hipError_t error);
hipError_t hipGetDeviceCount(int *count);
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device);
hipError_t hipDeviceGetPCIBusId(char *address, int size, int device);
hipError_t hipSetDevice(int device);
hipError_t hipDeviceReset();
hipError_t hipGetLastError();
hipError_t hipMalloc(void **memory, size_t size);
hipError_t hipFree(void *memory);

inline hipError_t
hipHostMalloc(void **memory, size_t size, unsigned flags)
{
	return hipMalloc(memory, size);
}

inline hipError_t
hipHostFree(void *memory)
{
	return hipFree(memory);
}

#define hipLaunchKernelGGL(kernel, blocks, threads, shared, stream, ...)                           \
	emulator_launch(blocks, threads, [&] { kernel(__VA_ARGS__); })
#define hipMemcpyAsync(to, from, size, kind, stream) emulator_copy(to, from, size)
#define hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, ...)                                  \
	(*(blocks) = 2, emulator_find_kernel())

// With nothing asynchronous and one kind of memory, these can only fail.
#define hipDeviceGetStreamPriorityRange(least, greatest) (*(least) = *(greatest), emulator_call())
#define hipHostRegister(...) emulator_call()
#define hipHostUnregister(...) emulator_use_card()
#define hipStreamCreateWithPriority(...) emulator_call()
#define hipStreamDestroy(...) emulator_use_card()
#define hipStreamQuery(...) emulator_call()

#endif
