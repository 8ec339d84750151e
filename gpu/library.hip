// The GPU library's one export: the GPU code behind a C interface.
#include <cctype>
#include <cstdio>
#include <type_traits>

#include "engine/gpu_library.h"
#include "gpu_device.h"
#include "join/gpu_joiner.h"
#include "profile/gpu_profiler.h"
#include "vendors/targets.h"

namespace
{

int card_in_use;
Chip chip;

// Returns NULL, or what went wrong.
template <class Work>
const char *
problem_of(Work work) noexcept
{
	try
	{
		work();
		return nullptr;
	}
	catch (const GpuError &error)
	{
		return error.message;
	}
	catch (const std::exception &)
	{
		return "out of host memory";
	}
}

// The same, on the card in use. Each thread has a current card of its own, which starts as card 0.
template <class Work>
const char *
attempt(Work work) noexcept
{
	return problem_of(
		[&]
		{
			check(hipSetDevice(card_in_use));
			work();
		});
}

// Finds the object behind the C struct that the engine holds.
GpuDevice *
owner_of(Device *device)
{
	return static_cast<GpuDevice *>(reinterpret_cast<SearchDevice *>(device));
}

GpuJoiner *
owner_of(Joiner *joiner)
{
	return static_cast<GpuJoiner *>(joiner);
}

GpuProfiler *
owner_of(Profiler *profiler)
{
	return static_cast<GpuProfiler *>(profiler);
}

// Finds the part of that object whose method this is.
template <class Owner, class Part, class... Arguments>
Part *
part_of(Owner *owner, void (Part::*)(Arguments...))
{
	if constexpr (std::is_same_v<Part, SubsequenceSearcher>)
		return &owner->subsequences;
	else if constexpr (std::is_same_v<Part, WindowSearcher>)
		return &owner->windows;
	else
		return owner;
}

// A C function that calls the method, and turns its exception into the object's `error`.
template <auto METHOD, class Interface, class... Arguments>
bool
call(Interface *object, Arguments... arguments)
{
	object->error = attempt([&] { (part_of(owner_of(object), METHOD)->*METHOD)(arguments...); });
	return object->error == nullptr;
}

// What the kernels that run on this card were compiled for.
struct Target
{
	uint32_t wave_lanes;
	bool has_matrix_cores;
};

__global__ void
target_kernel(Target *target)
{
	*target = {WAVE_LANES, HAS_MATRIX_CORES};
}

// The host is compiled once for all targets, so it has to ask.
Target
running_target()
{
	Buffer<Target, Place::HOST> target;
	Queue queue(true);

	queue.launch(target_kernel, 1, chip.wave_lanes, target.reserve(1));
	queue.wait();
	return *target.data();
}

// None of these calls makes a context, which would take hundreds of MB of the card's memory.
void
describe(int number, GpuCard *card)
{
	hipDeviceProp_t properties;

	check(hipGetDeviceProperties(&properties, number));
	snprintf(card->model, sizeof(card->model), "%.95s", properties.name);
	card->memory_size = properties.totalGlobalMem;

	// A card whose driver keeps its address back can still be used.
	problem_of([&] { check(hipDeviceGetPCIBusId(card->address, sizeof(card->address), number)); });
	for (char &digit : card->address)
		digit = static_cast<char>(tolower(digit));
	check_amd_target(properties);
}

const char *
list_cards(GpuCard cards[MAX_CARDS], uint32_t *count)
{
	int found = 0;

	*count = 0;
	if (const char *problem = problem_of([&] { check(hipGetDeviceCount(&found)); }))
		return problem;
	*count = std::min(found, MAX_CARDS);
	for (int at = 0; at < static_cast<int>(*count); at++)
	{
		cards[at] = {};
		if (const char *problem = problem_of([&] { describe(at, &cards[at]); }))
			snprintf(cards[at].problem, sizeof(cards[at].problem), "%s", problem);
	}
	return found > 0 ? nullptr : "no GPU was found";
}

void
measure_chip(const hipDeviceProp_t &properties)
{
	int blocks = 0;

	check(hipOccupancyMaxActiveBlocksPerMultiprocessor(
		&blocks, score_kernel<Recurrence<METRIC_EUCLIDEAN, false>>, properties.warpSize, 0));
	chip.processors = properties.multiProcessorCount;
	chip.wave_lanes = properties.warpSize;
	chip.resident_threads = blocks * properties.warpSize;
	chip.memory = properties.totalGlobalMem;

	const Target target = running_target();

	if (target.wave_lanes != chip.wave_lanes)
		throw GpuError("the GPU library was built for waves of another size");
	chip.has_fast_matrix_cores = target.has_matrix_cores && matrix_cores_are_fast(properties);
}

const char *
open_card(uint32_t number)
{
	card_in_use = static_cast<int>(number);
	return attempt(
		[]
		{
			hipDeviceProp_t properties = {};

			try
			{
				check(hipGetDeviceProperties(&properties, card_in_use));
				measure_chip(properties);
			}
			catch (const GpuError &error)
			{
				// A card that is passed over gets the memory of its context back.
				problem_of([] { check(hipDeviceReset()); });
				throw with_nvidia_target(error, properties);
			}
		});
}

SearchDevice *
create_device()
{
	SearchDevice *device = nullptr;

	if (attempt([&] { device = new GpuDevice(chip); }) != nullptr)
		return nullptr;
	device->base.load = call<&GpuDevice::load_rows>;
	device->subsequence.plan = call<&SubsequenceSearcher::plan_queries>;
	device->subsequence.plan_sparse = call<&SubsequenceSearcher::plan_sparse_query>;
	device->subsequence.walk = call<&SubsequenceSearcher::walk_stretches>;
	device->subsequence.sweep = call<&SubsequenceSearcher::run_sweeps>;
	device->subsequence.minima = call<&SubsequenceSearcher::fetch_minima>;
	device->subsequence.trace = call<&SubsequenceSearcher::run_traces>;
	device->windows.plan = call<&WindowSearcher::plan_scan>;
	device->windows.set_limits = call<&WindowSearcher::set_limits>;
	device->windows.scout = call<&WindowSearcher::scout_tiles>;
	device->windows.sweep = call<&WindowSearcher::sweep_tiles>;
	device->windows.trace = call<&WindowSearcher::trace_windows>;
	device->whole.align = call<&GpuDevice::align_rows>;
	return device;
}

void
destroy_device(SearchDevice *device)
{
	attempt([&] { delete static_cast<GpuDevice *>(device); });
}

size_t
device_memory(const SearchDevice *device)
{
	return static_cast<const GpuDevice *>(device)->gpu_bytes();
}

Joiner *
create_joiner()
{
	Joiner *joiner = nullptr;

	if (attempt([&] { joiner = new GpuJoiner(chip); }) != nullptr)
		return nullptr;
	joiner->load = call<&GpuJoiner::load_points>;
	joiner->advance = call<&GpuJoiner::advance_join>;
	return joiner;
}

void
destroy_joiner(Joiner *joiner)
{
	attempt([&] { delete static_cast<GpuJoiner *>(joiner); });
}

Profiler *
create_profiler()
{
	Profiler *profiler = nullptr;

	if (attempt([&] { profiler = new GpuProfiler(chip); }) != nullptr)
		return nullptr;
	profiler->load = call<&GpuProfiler::load_table>;
	profiler->refresh = call<&GpuProfiler::refresh_table>;
	profiler->sweep = call<&GpuProfiler::sweep_swath>;
	profiler->sieve = call<&GpuProfiler::sieve_swath>;
	profiler->compare_tiles = call<&GpuProfiler::compare_kept_tiles>;
	profiler->collect = call<&GpuProfiler::collect_nearest>;
	profiler->align = call<&GpuProfiler::align_pairs>;
	profiler->scan = call<&GpuProfiler::run_scans>;
	return profiler;
}

void
destroy_profiler(Profiler *profiler)
{
	attempt([&] { delete static_cast<GpuProfiler *>(profiler); });
}

bool
pin(void *memory, size_t size)
{
	return attempt([&] { check(hipHostRegister(memory, size, hipHostRegisterDefault)); }) ==
	       nullptr;
}

bool
unpin(void *memory)
{
	return attempt([&] { check(hipHostUnregister(memory)); }) == nullptr;
}

void *
allocate(size_t size)
{
	void *memory = nullptr;

	return attempt([&] { check(hipMalloc(&memory, size)); }) == nullptr ? memory : nullptr;
}

void
release(void *memory)
{
	attempt([&] { check(hipFree(memory)); });
}

bool
is_healthy()
{
	return attempt([] { Queue(true).wait(); }) == nullptr;
}

} // namespace

// A function, because hipcc would also put a constant table on the GPU.
extern "C" __attribute__((visibility("default"))) const GpuLibrary *
gpusdtw_library()
{
	static const GpuLibrary library = {GPU_LIBRARY_VERSION,
	                                   list_cards,
	                                   open_card,
	                                   create_device,
	                                   destroy_device,
	                                   device_memory,
	                                   create_joiner,
	                                   destroy_joiner,
	                                   create_profiler,
	                                   destroy_profiler,
	                                   pin,
	                                   unpin,
	                                   allocate,
	                                   release,
	                                   is_healthy};

	return &library;
}
