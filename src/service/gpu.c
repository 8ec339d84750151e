#include "service/gpu.h"

#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

#include "engine/base/clock.h"
#include "service/cache.h"
#include "service/staging.h"
#include "service/thread_pool.h"

/*
 * A few large jobs keep the GPU full, and their workspaces are what takes its memory. Small jobs
 * have a line of their own, so that they never wait behind those.
 */
#define LARGE_JOB_SAMPLES (2 * STAGING_FLOATS)
#define LARGE_JOB_DEVICES 4
#define SMALL_JOB_DEVICES 32

#define CANCEL_POLL_NANOSECONDS 20000000

/* A GPU that would not open may only have been full, or recovering from a fault. */
#define REOPEN_SECONDS 5

#define NO_SUCH_GPU "gpusdtw.gpu_name names none of this machine's GPUs"

/* Old versions of it abort at the first call, unless every card's kernels have been built. */
#define HIP_CRASH                                                                                  \
	"AMD's runtime crashed or hung as it started; put the target of every card that rocminfo "     \
	"lists in HIP_TARGETS, and build again"

typedef struct Candidate
{
	const char *label;
	const char *compiler;
	const char *crash_problem; /* NULL if its runtime is trusted not to crash as it starts */
	bool has_crashed;
	char path[PATH_MAX];
	LoadedLibrary loaded;
} Candidate;

typedef struct Waiter
{
	TAILQ_ENTRY(Waiter) link;
} Waiter;

typedef struct DevicePool
{
	int free_turns;
	int idle_count;
	SearchDevice *idle[SMALL_JOB_DEVICES];
	TAILQ_HEAD(, Waiter) line;
} DevicePool;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed;
static Candidate candidates[MAX_LIBRARIES] = {{"cuda", "nvcc"}, {"hip", "hipcc", HIP_CRASH}};
static size_t candidate_count = MAX_LIBRARIES;
static const char *wanted_name;
static bool is_opening;
static bool has_tried;
static double next_try;
static const LoadedLibrary *gpu;
static size_t workspace_bytes;
static DevicePool small_jobs = {SMALL_JOB_DEVICES, .line = TAILQ_HEAD_INITIALIZER(small_jobs.line)};
static DevicePool large_jobs = {LARGE_JOB_DEVICES, .line = TAILQ_HEAD_INITIALIZER(large_jobs.line)};

void
gpu_init(const char *directory, const char *gpu_name)
{
	const char *chosen = getenv("GPUSDTW_BACKEND");
	pthread_condattr_t monotonic;

	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&changed, &monotonic);
	pthread_condattr_destroy(&monotonic);

	wanted_name = gpu_name;
	for (size_t at = 0; at < candidate_count; at++)
		snprintf(candidates[at].path, PATH_MAX, "%s/gpusdtw_%s.so", directory,
		         candidates[at].label);
	if (chosen != NULL)
	{
		candidate_count = 1;
		candidates[0].label = "custom";
		candidates[0].compiler = NULL;
		snprintf(candidates[0].path, PATH_MAX, "%s", chosen);
	}
}

/*
 * A vendor's runtime that has failed to start may never try again in the same process. So another
 * process tries first, and if only that one succeeds, the service gives way to a new one.
 */
static LoadedLibrary
open_candidate(Candidate *candidate, const char *wanted)
{
	bool has_failed = candidate->loaded.was_started;
	LoadedLibrary loaded = {0};

	if (!has_failed && candidate->crash_problem != NULL && !candidate->has_crashed)
		candidate->has_crashed =
			library_try_in_new_process(candidate->path, NO_CARD) == TRIAL_CRASHED;
	if (candidate->has_crashed)
	{
		snprintf(loaded.problem, sizeof(loaded.problem), "%s", candidate->crash_problem);
		return loaded;
	}
	if (has_failed && library_try_in_new_process(candidate->path, wanted) != TRIAL_OPENED)
		return candidate->loaded;
	loaded = library_load(candidate->path, wanted);
	if (has_failed && loaded.library == NULL)
	{
		fprintf(stderr, "gpusdtw: the service stops, because only a new one can open the GPU\n");
		_exit(EXIT_FAILURE);
	}
	return loaded;
}

static void *
open_first_usable(void *unused)
{
	LoadedLibrary results[MAX_LIBRARIES] = {0};
	const LoadedLibrary *found = NULL;

	for (size_t at = 0; at < candidate_count; at++)
	{
		Candidate *candidate = &candidates[at];
		LoadedLibrary *loaded = &results[at];

		if (candidate->compiler != NULL && access(candidate->path, F_OK) != 0)
			snprintf(loaded->problem, sizeof(loaded->problem),
			         "not installed; building it needs %s", candidate->compiler);
		else
			*loaded = open_candidate(candidate, found == NULL ? wanted_name : NO_CARD);
		if (loaded->library != NULL)
			found = loaded;
	}
	if (found != NULL)
		cache_init(found->library, found->memory_size);

	pthread_mutex_lock(&lock);
	for (size_t at = 0; at < candidate_count; at++)
		candidates[at].loaded = results[at];
	if (found != NULL)
		gpu = &candidates[found - results].loaded;
	is_opening = false;
	has_tried = true;
	next_try = clock_seconds() + REOPEN_SECONDS;
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
	return NULL;
}

/* Called with the lock held. */
static bool
wanted_card_exists(void)
{
	for (size_t at = 0; at < candidate_count; at++)
		for (uint32_t card = 0; card < candidates[at].loaded.card_count; card++)
			if (card_is_wanted(&candidates[at].loaded.cards[card].card, wanted_name))
				return true;
	return false;
}

__attribute__((format(printf, 2, 3))) static void
append(char problem[PROBLEM_SIZE], const char *format, ...)
{
	size_t length = strlen(problem);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(problem + length, PROBLEM_SIZE - length, format, arguments);
	va_end(arguments);
}

/* Called with the lock held. It has a sentence for each library. */
static void
explain_no_gpu(char problem[PROBLEM_SIZE])
{
	bool is_misnamed = strcmp(wanted_name, ANY_CARD) != 0 && !wanted_card_exists();

	snprintf(problem, PROBLEM_SIZE, "%s",
	         !has_tried    ? "the GPU is not open yet"
	         : is_misnamed ? NO_SUCH_GPU
	                       : "");
	for (size_t at = 0; has_tried && at < candidate_count; at++)
	{
		const LoadedLibrary *loaded = &candidates[at].loaded;

		append(problem, "%s%s: %s", problem[0] != '\0' ? ". " : "", candidates[at].label,
		       loaded->card_count == 0 ? loaded->problem : "");
		for (uint32_t card = 0; card < loaded->card_count; card++)
		{
			const ListedCard *listed = &loaded->cards[card];

			append(problem, "%s\"%s\"", card > 0 ? ", " : "", listed->name);
			if (listed->card.problem[0] != '\0')
				append(problem, " (%s)", listed->card.problem);
		}
	}
}

const LoadedLibrary *
gpu_open(GpuWish wish, char problem[PROBLEM_SIZE])
{
	const LoadedLibrary *found;

	if (wish == GPU_UNWANTED)
		return NULL;
	pthread_mutex_lock(&lock);
	if (gpu == NULL && !is_opening && clock_seconds() >= next_try)
		is_opening = thread_start(open_first_usable, NULL);
	while (is_opening && wish == GPU_AWAITED)
		pthread_cond_wait(&changed, &lock);
	found = gpu;
	if (found == NULL)
		explain_no_gpu(problem);
	pthread_mutex_unlock(&lock);
	return found;
}

/* A workspace takes about 8 bytes a sample, so those of the large jobs take an eighth in all. */
uint32_t
gpu_job_samples(void)
{
	size_t fitting = gpu->memory_size / 64 / LARGE_JOB_DEVICES;

	return fitting < MAX_JOB_SAMPLES / 2 ? (uint32_t) fitting : MAX_JOB_SAMPLES / 2;
}

/* Called with the lock held. Returns false if the job was cancelled first. */
static bool
wait_in_line(DevicePool *pool, Host *host)
{
	Waiter waiter;
	bool is_wanted = true;

	TAILQ_INSERT_TAIL(&pool->line, &waiter, link);
	while (is_wanted && (pool->free_turns == 0 || TAILQ_FIRST(&pool->line) != &waiter))
	{
		struct timespec deadline;

		clock_gettime(CLOCK_MONOTONIC, &deadline);
		deadline.tv_nsec += CANCEL_POLL_NANOSECONDS;
		deadline.tv_sec += deadline.tv_nsec / 1000000000;
		deadline.tv_nsec %= 1000000000;
		pthread_cond_timedwait(&changed, &lock, &deadline);
		is_wanted = host->keep_going(host);
	}
	TAILQ_REMOVE(&pool->line, &waiter, link);
	pthread_cond_broadcast(&changed);
	return is_wanted;
}

static void
release_turn(const Turn *turn, size_t memory)
{
	pthread_mutex_lock(&lock);
	if (turn->device != NULL)
		turn->pool->idle[turn->pool->idle_count++] = turn->device;
	turn->pool->free_turns++;
	workspace_bytes += memory - turn->memory;
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
}

Turn
gpu_take_turn(Host *host, uint32_t samples)
{
	Turn turn = {.pool = samples > LARGE_JOB_SAMPLES ? &large_jobs : &small_jobs};
	bool has_turn;
	bool is_shared;

	pthread_mutex_lock(&lock);
	has_turn = wait_in_line(turn.pool, host);
	is_shared =
		small_jobs.free_turns + large_jobs.free_turns < SMALL_JOB_DEVICES + LARGE_JOB_DEVICES;
	turn.pool->free_turns -= has_turn;
	if (has_turn && turn.pool->idle_count > 0)
		turn.device = turn.pool->idle[--turn.pool->idle_count];
	pthread_mutex_unlock(&lock);

	if (!has_turn)
		host->fail(host, FAILURE_CANCELLED, "the search was cancelled");
	if (turn.device != NULL)
		turn.memory = gpu->library->device_memory(turn.device);
	else if ((turn.device = gpu->library->create_device()) == NULL)
	{
		release_turn(&turn, 0);
		host->fail(host, FAILURE_DEVICE, "could not create a stream on the GPU");
		return turn;
	}
	turn.device->base.is_shared = is_shared;
	return turn;
}

void
gpu_end_turn(Turn *turn, bool device_failed)
{
	size_t memory = gpu->library->device_memory(turn->device);
	size_t usual_samples = turn->pool == &large_jobs ? gpu_job_samples() : LARGE_JOB_SAMPLES;

	/* An outsized job does not leave its workspace behind. */
	if (device_failed || memory > 32 * usual_samples)
	{
		gpu->library->destroy_device(turn->device);
		turn->device = NULL;
		memory = 0;
	}
	release_turn(turn, memory);
	turn->device = NULL;
}

bool
gpu_is_healthy(void)
{
	return gpu->library->is_healthy();
}

/* Called with the lock held. */
static void
describe_card(const LoadedLibrary *loaded, uint32_t card, GpuStatus *status)
{
	const ListedCard *listed = &loaded->cards[card];

	snprintf(status->name, NAME_SIZE, "%s", listed->name);
	status->memory_bytes = listed->card.memory_size;
	if (loaded == gpu && card == loaded->open_card)
	{
		status->workspace_bytes = workspace_bytes;
		status->staging_bytes = staging_pool_bytes();
		cache_usage(&status->cache_bytes, &status->cache_rows);
	}
	else if (listed->card.problem[0] != '\0')
		append(status->problem, "%s", listed->card.problem);
	else if (gpu != NULL)
		append(status->problem, "another GPU is in use");
	else
		append(status->problem, "%s",
		       wanted_card_exists() ? "gpusdtw.gpu_name names another GPU" : NO_SUCH_GPU);
}

size_t
gpu_describe(GpuStatus statuses[MAX_GPU_STATUSES])
{
	size_t count = 0;

	pthread_mutex_lock(&lock);
	for (size_t at = 0; has_tried && at < candidate_count; at++)
	{
		const LoadedLibrary *loaded = &candidates[at].loaded;

		for (uint32_t card = 0; card < max_u32(loaded->card_count, 1); card++)
		{
			GpuStatus *status = &statuses[count++];

			*status = (GpuStatus){{0}};
			snprintf(status->library, NAME_SIZE, "%s", candidates[at].label);
			if (loaded->card_count == 0)
				append(status->problem, "%s", loaded->problem);
			else
				describe_card(loaded, card, status);
		}
	}
	pthread_mutex_unlock(&lock);
	return count;
}
