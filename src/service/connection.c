#include "service/connection.h"

#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cpu/base/cores.h"
#include "cpu/cpu_device.h"
#include "cpu/join/cpu_joiner.h"
#include "cpu/profile/cpu_profiler.h"
#include "engine/base/clock.h"
#include "engine/base/heap_host.h"
#include "engine/profile/profile.h"
#include "engine/search/engine.h"
#include "service/cache.h"
#include "service/decode.h"
#include "service/gpu.h"
#include "service/searches.h"
#include "service/staging.h"

#define MAX_LISTED_SEARCHES 4096

typedef struct Connection
{
	HeapHost heap; /* first, so that a Host is a Connection */
	Channel channel;
	Header header;
	void *body;

	/* Set by BEGIN. */
	ActiveSearch *search;
	Member member;
	Staging *staging;
	const LoadedLibrary *gpu;
	Holds holds;

	/* What a failed job leaves to be given back. */
	Turn turn;
	Joiner *gpu_joiner;
	Profiler *gpu_profiler;
	double running_cells;

	double profile_pairs; /* all of the current job's, of which running_cells are left */
} Connection;

static atomic_int open_count;

static bool
client_is_there(Host *host)
{
	struct pollfd watch = {((Connection *) host)->channel.socket, POLLRDHUP, 0};

	return poll(&watch, 1, 0) <= 0;
}

static void
spread(Host *host, Task task, void *argument, size_t count)
{
	thread_pool_spread(&((Connection *) host)->search->helpers, task, argument, count);
}

static void
require(Connection *connection, bool condition, Failure failure, const char *message)
{
	if (!condition)
		heap_host_fail(&connection->heap.host, failure, message);
}

/* A client that has gone is noticed at the next receive. */
static void
reply(const Connection *connection, const void *body, size_t size, int descriptor)
{
	channel_send(connection->channel, FAILURE_NONE, &(struct iovec){(void *) body, size}, 1,
	             descriptor);
}

static void
begin_batch(Connection *connection)
{
	Begin begin;
	Began began = {0};
	int descriptor = -1;

	require(connection, decode_begin(connection->body, connection->header.size, &begin),
	        FAILURE_PROTOCOL, "malformed request");
	if (connection->search == NULL)
		connection->search = searches_enter(&begin, &connection->member);
	require(connection, connection->search != NULL, FAILURE_MEMORY, "out of memory");
	searches_count_own_work(connection->search, begin.done);
	began.readers = connection->search->readers;
	began.cores = connection->heap.host.threads = min_u32(begin.max_cores, usable_cores());
	connection->holds.search = connection->search->serial;
	cache_release(&connection->holds);

	if (connection->staging == NULL || connection->staging->capacity < begin.staging_floats)
	{
		Staging *staging = staging_borrow(begin.staging_floats);

		require(connection, staging != NULL, FAILURE_MEMORY, "out of shared memory");
		if (connection->staging != NULL)
			staging_return(connection->staging);
		connection->staging = staging;
		descriptor = staging->descriptor;
	}
	began.staging_floats = connection->staging->capacity;

	connection->gpu = gpu_open(begin.wish, began.gpu_problem);
	began.on_gpu = connection->gpu != NULL;
	if (began.on_gpu && cache_resize(begin.cache_megabytes))
		began.cached_samples = gpu_job_samples();
	snprintf(began.device, NAME_SIZE, "%s",
	         began.on_gpu ? connection->gpu->name : best_kernels()->name);
	reply(connection, &began, sizeof(began), descriptor);
}

static void
look_up(Connection *connection)
{
	Shape shapes[MAX_LOOKUPS];
	size_t count = connection->header.size / sizeof(ValueId);

	require(connection, connection->gpu != NULL && count <= MAX_LOOKUPS, FAILURE_PROTOCOL,
	        "malformed request");
	cache_look_up(&connection->holds, connection->body, count, shapes);
	reply(connection, shapes, count * sizeof(Shape), -1);
}

static SearchDevice *
prepare_gpu(Connection *connection, DecodedRun *run, Placement *placement)
{
	Host *host = &connection->heap.host;

	staging_pin(connection->staging, connection->gpu->library);
	if (run->ids != NULL)
	{
		*placement = cache_place(&connection->holds, host, &run->job, run->ids);
		run->job.residences = placement->residences;
	}
	connection->turn = gpu_take_turn(host, run->total_samples);
	return connection->turn.device;
}

static void
run_job(Connection *connection)
{
	Host *host = &connection->heap.host;
	const Staging *staging = connection->staging;
	DecodedRun run = {0};
	Placement placement = {0};
	SearchDevice *device;
	JobMatches found;
	RunReply result;
	double began;
	bool is_void;

	require(connection,
	        staging != NULL &&
	            decode_run(connection->body, connection->header.size, staging->floats,
	                       staging->capacity, &run) &&
	            (run.ids == NULL || connection->gpu != NULL),
	        FAILURE_PROTOCOL, "malformed request");
	connection->running_cells = run.cells;
	searches_job_began(connection->search, connection->gpu != NULL, run.cells);

	device = connection->gpu != NULL ? prepare_gpu(connection, &run, &placement)
	                                 : cpu_device_create(best_kernels(), host);
	began = clock_seconds();
	found = engine_run(&run.job, device, host);
	result =
		(RunReply){found.row_out_of_range,    found.needs_ranks,
	               device->base.copy_seconds, clock_seconds() - began - device->base.copy_seconds,
	               found.skipped_cells,       found.windows,
	               found.aligned_windows};

	is_void = found.needs_ranks || found.row_out_of_range != NO_ROW;
	if (connection->turn.device != NULL)
		gpu_end_turn(&connection->turn, false);
	if (placement.job != NULL)
		cache_publish(&placement);
	searches_job_ended(connection->search, run.cells, is_void ? 0 : run.job.row_count);
	connection->running_cells = 0;

	channel_send(connection->channel, FAILURE_NONE,
	             (struct iovec[]){{&result, sizeof(result)},
	                              {found.matches, found.match_count * sizeof(Match)}},
	             2, -1);
}

static void
drop_gpu_joiner(Connection *connection)
{
	if (connection->gpu_joiner != NULL)
		connection->gpu->library->destroy_joiner(connection->gpu_joiner);
	connection->gpu_joiner = NULL;
}

/* A join takes no turn on the GPU, because a cursor may leave it waiting for any time. */
static void
run_join(Connection *connection)
{
	Host *host = &connection->heap.host;
	const Staging *staging = connection->staging;
	PointPair *pairs = host_allocate(host, JOIN_PIECE_PAIRS, sizeof(PointPair));
	JoinJob job = {{0}};
	Joiner *joiner;

	require(connection,
	        staging != NULL && decode_join(connection->body, connection->header.size,
	                                       staging->floats, staging->capacity, &job),
	        FAILURE_PROTOCOL, "malformed request");
	connection->running_cells = grid_plan(&job, host).work;
	searches_job_began(connection->search, connection->gpu != NULL, connection->running_cells);
	if (connection->gpu != NULL)
		joiner = connection->gpu_joiner = connection->gpu->library->create_joiner();
	else
		joiner = cpu_joiner_create(best_kernels(), host);
	require(connection, joiner != NULL, FAILURE_DEVICE, "could not create a stream on the GPU");

	join_begin(&job, joiner, host);
	for (uint32_t count; (count = join_next(joiner, host, pairs, JOIN_PIECE_PAIRS)) > 0;)
		reply(connection, pairs, count * sizeof(PointPair), -1);
	searches_job_ended(connection->search, connection->running_cells, job.shape.left_count);
	connection->running_cells = 0;
	reply(connection, NULL, 0, -1);
	drop_gpu_joiner(connection);
}

static void
drop_gpu_profiler(Connection *connection)
{
	if (connection->gpu_profiler != NULL)
		connection->gpu->library->destroy_profiler(connection->gpu_profiler);
	connection->gpu_profiler = NULL;
}

/* Whole numbers keep the sums of the progress view exact. */
static void
show_share(Host *host, double share)
{
	Connection *connection = (Connection *) host;
	double left = ceil((1 - share) * connection->profile_pairs);

	searches_job_advanced(connection->search, connection->running_cells - left);
	connection->running_cells = left;
}

/* A profile takes no turn on the GPU, because it may run for minutes. Its launches are short. */
static void
run_profile(Connection *connection)
{
	Host *host = &connection->heap.host;
	const Staging *staging = connection->staging;
	ProfileJob job = {{0}};
	Profiler *profiler;
	WindowPairs found;

	require(connection,
	        staging != NULL && decode_profile(connection->body, connection->header.size,
	                                          staging->floats, staging->capacity, &job),
	        FAILURE_PROTOCOL, "malformed request");
	connection->running_cells = connection->profile_pairs = profile_pair_count(&job);
	searches_job_began(connection->search, connection->gpu != NULL, connection->running_cells);
	if (connection->gpu != NULL)
		profiler = connection->gpu_profiler = connection->gpu->library->create_profiler();
	else
		profiler = cpu_profiler_create(best_kernels(), host);
	require(connection, profiler != NULL, FAILURE_DEVICE, "could not create a stream on the GPU");

	found = profile_run(&job, profiler, host, show_share);
	drop_gpu_profiler(connection);
	searches_job_ended(connection->search, connection->running_cells, job.shape.stretch_count);
	connection->running_cells = 0;
	reply(connection, found.pairs, found.count * sizeof(WindowPair), -1);
}

static void
list_gpus(Connection *connection)
{
	GpuStatus *statuses =
		host_allocate(&connection->heap.host, MAX_GPU_STATUSES, sizeof(GpuStatus));
	char problem[PROBLEM_SIZE];

	gpu_open(GPU_AWAITED, problem);
	reply(connection, statuses, gpu_describe(statuses) * sizeof(GpuStatus), -1);
}

static void
list_searches(Connection *connection)
{
	Progress *list = host_allocate(&connection->heap.host, MAX_LISTED_SEARCHES, sizeof(Progress));

	reply(connection, list, searches_list(list, MAX_LISTED_SEARCHES) * sizeof(Progress), -1);
}

static void
answer(void *argument)
{
	Connection *connection = argument;
	uint32_t size = connection->header.size;

	require(connection, size <= MAX_REQUEST_BYTES, FAILURE_PROTOCOL, "oversized request");
	connection->body = host_allocate(&connection->heap.host, size, 1);
	require(connection, channel_receive(connection->channel, connection->body, size, NULL),
	        FAILURE_CANCELLED, "the client has gone");

	switch (connection->header.kind)
	{
		case REQUEST_BEGIN:
			begin_batch(connection);
			break;
		case REQUEST_LOOKUP:
			look_up(connection);
			break;
		case REQUEST_RUN:
			run_job(connection);
			break;
		case REQUEST_JOIN:
			run_join(connection);
			break;
		case REQUEST_PROFILE:
			run_profile(connection);
			break;
		case REQUEST_GPUS:
			list_gpus(connection);
			break;
		case REQUEST_PROGRESS:
			list_searches(connection);
			break;
		default:
			require(connection, false, FAILURE_PROTOCOL, "unknown request");
	}
}

static void
report_failure(Connection *connection)
{
	HeapHost *heap = &connection->heap;
	bool is_lasting;

	if (connection->turn.device != NULL)
		gpu_end_turn(&connection->turn, heap->failure == FAILURE_DEVICE);
	drop_gpu_joiner(connection);
	drop_gpu_profiler(connection);
	if (connection->running_cells > 0)
		searches_job_ended(connection->search, connection->running_cells, 0);

	/* Before the reply, so that the check cannot race with the client's next call. */
	is_lasting = heap->failure == FAILURE_DEVICE && !gpu_is_healthy();
	channel_send(connection->channel, heap->failure,
	             &(struct iovec){heap->message, strlen(heap->message)}, 1, -1);
	if (heap->failure != FAILURE_DEVICE)
		return;

	if (is_lasting)
	{
		fprintf(stderr, "gpusdtw: the service stops after a GPU fault: %s\n", heap->message);
		_exit(EXIT_FAILURE);
	}

	/* The GPU has probably run out of memory, which jobs need more than the cache does. */
	cache_release(&connection->holds);
	cache_clear();
}

static void *
serve(void *argument)
{
	Connection *connection = argument;
	Failure failure = FAILURE_NONE;

	while (failure == FAILURE_NONE &&
	       channel_receive(connection->channel, &connection->header, sizeof(Header), NULL))
	{
		failure = heap_host_try(&connection->heap, answer, connection);
		if (failure != FAILURE_NONE)
			report_failure(connection);
		heap_host_reset(&connection->heap);
	}
	cache_release(&connection->holds);
	if (connection->search != NULL)
		searches_leave(connection->search, &connection->member);

	/* After a failure the client still reads its rows back, so the buffer is its own until then. */
	shutdown(connection->channel.socket, SHUT_WR);
	while (channel_receive(connection->channel, connection->heap.message,
	                       sizeof(connection->heap.message), NULL))
		continue;
	if (connection->staging != NULL)
		staging_return(connection->staging);

	close(connection->channel.socket);
	free(connection);
	open_count--;
	return NULL;
}

void
connection_start(int socket)
{
	Connection *connection = calloc(1, sizeof(Connection));

	open_count++;
	if (connection != NULL)
	{
		heap_host_init(&connection->heap);
		connection->heap.host.keep_going = client_is_there;
		connection->heap.host.spread = spread;
		connection->channel.socket = socket;
		if (thread_start(serve, connection))
			return;
	}
	free(connection);
	close(socket);
	open_count--;
}

bool
connections_are_open(void)
{
	return open_count > 0;
}
