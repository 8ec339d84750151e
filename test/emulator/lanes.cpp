// The emulator's threads, as coroutines.
#include "emulator.h"

#include <cstdlib>
#include <memory>
#include <ucontext.h>
#include <vector>

namespace
{

constexpr size_t STACK_BYTES = size_t{64} * 1024;

using Context = void *[5];

// Collectives alternate between two slots, since a thread may reach its next one before the
// others have read the last.
struct Thread
{
	Context resume;
	std::unique_ptr<char[]> stack;
	uint64_t given[2];
	uint32_t exchanges;
	uint32_t barriers;
};

struct Block
{
	std::vector<Thread> threads{EMULATED_THREADS};
	Context launcher;
	const std::function<void()> *kernel = nullptr;
	bool votes[3] = {};
};

thread_local Block block;

// swapcontext would be simpler, but makes a system call each time; and sanitizers take the C
// library's longjmp to stay on one stack.
[[gnu::noinline, gnu::no_sanitize_address]] void
resume(Context context)
{
	__builtin_longjmp(context, 1);
}

[[gnu::noinline, gnu::no_sanitize_address]] void
switch_context(Context from, Context to)
{
	if (from != to && __builtin_setjmp(from) == 0)
		resume(to);
}

void
yield_to(uint32_t next)
{
	uint32_t self = threadIdx.x;

	threadIdx.x = next;
	switch_context(block.threads[self].resume,
	               next < blockDim.x ? block.threads[next].resume : block.launcher);
}

void
thread_main()
{
	switch_context(block.threads[threadIdx.x].resume, block.launcher);
	for (;;)
	{
		(*block.kernel)();
		yield_to(threadIdx.x + 1);
	}
}

void
start_thread(uint32_t index)
{
	ucontext_t context;

	block.threads[index].stack.reset(new char[STACK_BYTES]);
	getcontext(&context);
	context.uc_stack = {};
	context.uc_stack.ss_sp = block.threads[index].stack.get();
	context.uc_stack.ss_size = STACK_BYTES;
	makecontext(&context, thread_main, 0);
	threadIdx.x = index;
	if (__builtin_setjmp(block.launcher) == 0)
		setcontext(&context);
}

} // namespace

uint64_t
emulator_exchange(uint64_t value, uint32_t source, uint32_t width)
{
	uint32_t self = threadIdx.x;
	uint32_t first = self & ~(width - 1);
	uint32_t slot = block.threads[self].exchanges++ % 2;

	block.threads[self].given[slot] = value;
	yield_to(first + ((self + 1) & (width - 1)));
	return block.threads[first + source].given[slot];
}

std::array<uint64_t, EMULATED_LANES>
emulator_gather(uint64_t value)
{
	uint32_t first = threadIdx.x - threadIdx.x % EMULATED_LANES;
	uint32_t slot = block.threads[threadIdx.x].exchanges % 2;
	std::array<uint64_t, EMULATED_LANES> values;

	emulator_exchange(value, 0, EMULATED_LANES);
	for (uint32_t lane = 0; lane < EMULATED_LANES; lane++)
		values[lane] = block.threads[first + lane].given[slot];
	return values;
}

bool
__syncthreads_or(bool vote)
{
	uint32_t slot = block.threads[threadIdx.x].barriers++ % 3;

	block.votes[slot] |= vote;
	block.votes[(slot + 1) % 3] = false;
	yield_to((threadIdx.x + 1) % blockDim.x);
	return block.votes[slot];
}

void
emulator_run(dim3 blocks, dim3 threads, const std::function<void()> &kernel)
{
	if (blocks.x == 0 || threads.x > EMULATED_THREADS || threads.x % EMULATED_LANES != 0)
		abort();
	for (uint32_t index = 0; index < threads.x; index++)
		if (block.threads[index].stack == nullptr)
			start_thread(index);

	block.kernel = &kernel;
	blockDim = threads;
	gridDim = blocks;
	for (blockIdx.x = 0; blockIdx.x < blocks.x; blockIdx.x++)
	{
		for (uint32_t index = 0; index < threads.x; index++)
		{
			block.threads[index].exchanges = block.threads[index].barriers = 0;
			upward_shuffles[index].count = 0;
		}
		block.votes[0] = false;
		threadIdx.x = 0;
		switch_context(block.launcher, block.threads[0].resume);
	}
}
