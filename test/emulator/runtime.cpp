// The emulator's memory and errors, and the faults that tests inject into them.
#include "emulator.h"

#include <atomic>
#include <cstdlib>
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>

namespace
{

// In the file that EMULATOR_FAULTS names, which a test changes as the service runs.
struct Faults
{
	std::atomic<int64_t> calls_until_failure; // none is planned unless it is positive
	std::atomic<int64_t> failure_lasts;       // for the rest of the process
	std::atomic<int64_t> memory_limit;        // in bytes, or 0
	std::atomic<int64_t> spoils_copies;       // changes every sample of 50 into 51
	std::atomic<int64_t> memory_in_use;
};

Faults &
faults()
{
	static Faults none;
	static const char *path = getenv("EMULATOR_FAULTS");
	static void *shared = path == nullptr ? &none
	                                      : mmap(nullptr, sizeof(Faults), PROT_READ | PROT_WRITE,
	                                             MAP_SHARED, open(path, O_RDWR), 0);

	return *static_cast<Faults *>(shared);
}

std::atomic<bool> is_broken;
std::atomic<int64_t> memory_in_use;
thread_local hipError_t launch_error;

} // namespace

hipError_t
emulator_call()
{
	bool fails = faults().calls_until_failure > 0 && --faults().calls_until_failure == 0;

	if (fails && faults().failure_lasts != 0)
		is_broken = true;
	return fails || is_broken ? hipErrorInjected : hipSuccess;
}

void
emulator_launch(dim3 blocks, dim3 threads, const std::function<void()> &kernel)
{
	launch_error = emulator_call();
	if (launch_error == hipSuccess)
		emulator_run(blocks, threads, kernel);
}

hipError_t
emulator_copy(void *to, const void *from, size_t size)
{
	hipError_t status = emulator_call();

	if (status == hipSuccess)
		memcpy(to, from, size);
	if (faults().spoils_copies != 0 && size > 1024)
		std::replace(static_cast<float *>(to), static_cast<float *>(to) + size / sizeof(float), 50,
		             51);
	return status;
}

const char *
hipGetErrorString(hipError_t error)
{
	return error == hipErrorOutOfMemory ? "out of memory" : "injected failure";
}

hipError_t
hipGetDeviceProperties(hipDeviceProp_t *properties, int device)
{
	*properties = {"emulated GPU", size_t{1} << 32, 3, EMULATED_LANES};
	return emulator_call();
}

hipError_t
hipGetLastError()
{
	hipError_t error = launch_error;

	launch_error = hipSuccess;
	return error;
}

// New memory is full of NaNs, so that a kernel cannot get by on zeros that nothing wrote.
hipError_t
hipMalloc(void **memory, size_t size)
{
	int64_t limit = faults().memory_limit;

	if (emulator_call() != hipSuccess)
		return hipErrorInjected;
	*memory =
		limit == 0 || memory_in_use + static_cast<int64_t>(size) <= limit ? malloc(size) : nullptr;
	if (*memory == nullptr)
		return hipErrorOutOfMemory;
	memset(*memory, 0xFF, size);
	faults().memory_in_use = memory_in_use += malloc_usable_size(*memory);
	return hipSuccess;
}

hipError_t
hipFree(void *memory)
{
	faults().memory_in_use = memory_in_use -= malloc_usable_size(memory);
	free(memory);
	return hipSuccess;
}
