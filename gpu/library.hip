// The GPU library's one export: the GPU code behind a C interface.
#include <cstdio>

#include "engine/gpu_library.h"
#include "gpu_device.h"
#include "gpu_joiner.h"

namespace
{

Chip chip;

// Returns NULL, or what went wrong.
template <class Work>
const char *
attempt(Work work) noexcept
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

template <class Gpu, auto METHOD, class Interface, class... Arguments>
bool
call_method(Interface *object, Arguments... arguments)
{
	object->error = attempt([&] { (static_cast<Gpu *>(object)->*METHOD)(arguments...); });
	return object->error == nullptr;
}

bool
probe_matrix_cores()
{
	Buffer<uint32_t, Place::HOST> is_fast;
	Queue queue(true);

	queue.launch(matrix_probe_kernel, 1, chip.wave_lanes, is_fast.reserve(1));
	queue.wait();
	return *is_fast.data() != 0;
}

const char *
open_gpu(char *name, size_t name_size, size_t *memory_size)
{
	return attempt(
		[&]
		{
			hipDeviceProp_t properties;
			int blocks = 0;

			check(hipGetDeviceProperties(&properties, 0));
			snprintf(name, name_size, "%s", properties.name);
			*memory_size = properties.totalGlobalMem;

			// This also fails if the kernels were not built for this GPU.
			check(hipOccupancyMaxActiveBlocksPerMultiprocessor(
				&blocks, score_kernel<Recurrence<METRIC_EUCLIDEAN, false>>, properties.warpSize,
				0));
			chip.processors = properties.multiProcessorCount;
			chip.wave_lanes = properties.warpSize;
			chip.resident_threads = blocks * properties.warpSize;
			chip.memory = properties.totalGlobalMem;
			chip.has_fast_matrix_cores = probe_matrix_cores();
		});
}

Device *
create_device()
{
	Device *device = nullptr;

	if (attempt([&] { device = new GpuDevice(chip); }) != nullptr)
		return nullptr;
	device->load = call_method<GpuDevice, &GpuDevice::load_rows>;
	device->plan = call_method<GpuDevice, &GpuDevice::plan_queries>;
	device->sweep = call_method<GpuDevice, &GpuDevice::run_sweeps>;
	device->minima = call_method<GpuDevice, &GpuDevice::fetch_minima>;
	device->trace = call_method<GpuDevice, &GpuDevice::run_traces>;
	device->row_scale = call_method<GpuDevice, &GpuDevice::fetch_row_scale>;
	device->plan_windows = call_method<GpuDevice, &GpuDevice::plan_window_scan>;
	device->sweep_windows = call_method<GpuDevice, &GpuDevice::run_window_sweep>;
	device->trace_windows = call_method<GpuDevice, &GpuDevice::run_window_traces>;
	device->align = call_method<GpuDevice, &GpuDevice::align_rows>;
	return device;
}

void
destroy_device(Device *device)
{
	delete static_cast<GpuDevice *>(device);
}

size_t
device_memory(const Device *device)
{
	return static_cast<const GpuDevice *>(device)->gpu_bytes();
}

Joiner *
create_joiner()
{
	Joiner *joiner = nullptr;

	if (attempt([&] { joiner = new GpuJoiner(chip); }) != nullptr)
		return nullptr;
	joiner->load = call_method<GpuJoiner, &GpuJoiner::load_points>;
	joiner->advance = call_method<GpuJoiner, &GpuJoiner::advance_join>;
	return joiner;
}

void
destroy_joiner(Joiner *joiner)
{
	delete static_cast<GpuJoiner *>(joiner);
}

bool
pin(void *memory, size_t size)
{
	return attempt([&] { check(hipHostRegister(memory, size, hipHostRegisterDefault)); }) ==
	       nullptr;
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
	static const GpuLibrary library = {
		GPU_LIBRARY_VERSION, open_gpu, create_device, destroy_device, device_memory, create_joiner,
		destroy_joiner,      pin,      allocate,      release,        is_healthy};

	return &library;
}
