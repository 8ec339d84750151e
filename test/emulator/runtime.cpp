// The emulator's cards, memory and errors, and the faults that tests inject into them.
#include "emulator.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <string>
#include <sys/mman.h>
#include <unistd.h>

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

hipError_t
planned_failure()
{
	bool fails = faults().calls_until_failure > 0 && --faults().calls_until_failure == 0;

	if (fails && faults().failure_lasts != 0)
		is_broken = true;
	return fails || is_broken ? hipErrorInjected : hipSuccess;
}

struct Card
{
	char address[24] = "0000:01:00.0";
	char target[32] = "sm_75";
	char model[64] = "emulated GPU";
	std::atomic<bool> has_context = false;
};

// A test may list cards in a file with the library's name and ".cards", each as a line such as
// "0000:3B:00.0 sm_90 Its Model". Their contexts are then logged as they are made and destroyed.
struct Machine
{
	std::deque<Card> cards;
	bool logs_contexts = false;

	Machine()
	{
		Dl_info library;

		dladdr(&is_broken, &library);
		FILE *file = fopen((std::string(library.dli_fname) + ".cards").c_str(), "r");

		cards.emplace_back();
		if (file == nullptr)
			return;
		while (fscanf(file, "%23s %31s %63[^\n]", cards.back().address, cards.back().target,
		              cards.back().model) == 3)
			cards.emplace_back();
		cards.pop_back();
		fclose(file);
		logs_contexts = true;
	}
};

Machine &
machine()
{
	static Machine only;

	return only;
}

thread_local int current_card;

hipError_t
set_context(bool exists)
{
	Card &card = machine().cards[current_card];

	if (card.has_context.exchange(exists) != exists && machine().logs_contexts)
		fprintf(stderr, "emulator: %s a context on %s\n", exists ? "made" : "destroyed",
		        card.address);
	return hipSuccess;
}

// It is 0 for a card of AMD's.
int
compute_capability(const Card &card)
{
	return card.target[0] == 's' ? static_cast<int>(strtol(card.target + 3, nullptr, 10)) : 0;
}

} // namespace

hipError_t
emulator_use_card()
{
	return set_context(true);
}

hipError_t
emulator_call()
{
	emulator_use_card();
	return planned_failure();
}

// For a kernel that was not built, NVIDIA's runtime returns an error, and AMD's may crash.
hipError_t
emulator_find_kernel()
{
	const Card &card = machine().cards[current_card];
	const int capability = compute_capability(card);
	const std::string target(card.target, strcspn(card.target, ":"));

	if (capability == 0 && target != "gfx90a" && target != "gfx1100")
		abort();
	return capability > 0 && capability < 70 ? cudaErrorNoKernelImageForDevice : emulator_call();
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

// A card with the target "aborts" stands for one without kernels under ROCm 5.2. One that "hangs"
// stands for a driver that never answers.
hipError_t
hipGetDeviceCount(int *count)
{
	for (const Card &card : machine().cards)
		if (strcmp(card.target, "aborts") == 0)
			abort();
		else if (strcmp(card.target, "hangs") == 0)
			pause();
	*count = static_cast<int>(machine().cards.size());
	return planned_failure();
}

hipError_t
hipGetDeviceProperties(hipDeviceProp_t *properties, int device)
{
	const Card &card = machine().cards[device];
	const int capability = compute_capability(card);

	*properties = {card.model,
	               size_t{1} << 32,
	               3,
	               EMULATED_LANES,
	               capability / 10,
	               capability % 10,
	               capability == 0 ? card.target : ""};
	return planned_failure();
}

hipError_t
hipDeviceGetPCIBusId(char *address, int size, int device)
{
	snprintf(address, size, "%s", machine().cards[device].address);
	return hipSuccess;
}

hipError_t
hipSetDevice(int device)
{
	current_card = device;
	return emulator_use_card();
}

hipError_t
hipDeviceReset()
{
	return set_context(false);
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
	return emulator_use_card();
}
