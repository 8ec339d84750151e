/*
 * What a backend and the service say to each other, over a Unix socket.
 *
 * A connection carries one batch at a time: BEGIN, any number of LOOKUPs, and RUN. Each request
 * gets one reply. Samples travel in shared memory, the staging buffer, which holds the queries'
 * points and then the rows. Hanging up cancels the job.
 *
 * A JOIN takes the place of RUN. Its points are in the staging buffer, and it gets replies until an
 * empty one. The socket holds little, so the join runs only as far as the client reads.
 *
 * A PROFILE also takes the place of RUN. Its samples are in the staging buffer.
 *
 * Both sides are of one build, since the socket's name contains the build's id.
 */
#ifndef GPUSDTW_PROTOCOL_H
#define GPUSDTW_PROTOCOL_H

#include <sys/uio.h>

#include "engine/base/host.h"
#include "engine/base/job.h"
#include "engine/join/join_job.h"
#include "engine/profile/profile_job.h"

/* In the data directory; base backups leave this folder out. */
extern const char service_socket_path[];
extern const char service_lock_path[];

#define STAGING_FLOATS (UINT32_C(1) << 22)
#define MAX_STAGING_FLOATS (UINT32_C(1) << 30)
#define MAX_JOB_QUERIES (UINT32_C(1) << 14)
#define MAX_LOOKUPS 1024
#define MAX_CORES 1024
#define MAX_REQUEST_BYTES (UINT32_C(1) << 26)

#define NAME_SIZE 128
#define PROBLEM_SIZE 1024

/* A Row's offset, when its samples are in the cache and not in the staging buffer. */
#define ROW_IN_CACHE UINT32_MAX

typedef enum RequestKind
{
	REQUEST_BEGIN,   /* Begin -> Began */
	REQUEST_LOOKUP,  /* ValueId[] -> Shape[] */
	REQUEST_RUN,     /* RunRequest, JobQuery[], Row[], ValueId[], Part[] -> RunReply, Match[] */
	REQUEST_JOIN,    /* JoinShape -> PointPair[], again and again */
	REQUEST_PROFILE, /* ProfileShape, ProfileStretch[] -> WindowPair[] */
	REQUEST_GPUS,    /* nothing -> GpuStatus[], once the GPU has been opened */
	REQUEST_PROGRESS /* nothing -> Progress[] */
} RequestKind;

typedef struct Header
{
	uint32_t kind; /* a RequestKind; in a reply, a Failure, and then the body is its message */
	uint32_t size; /* of the body */
} Header;

/* The same in a statement's leader and in its parallel workers. */
typedef struct SearchId
{
	int64_t started;
	int32_t pid;
	uint32_t role;
} SearchId;

typedef enum GpuWish
{
	GPU_UNWANTED,
	GPU_IF_READY, /* it is opened in the background */
	GPU_AWAITED
} GpuWish;

/* What a client has searched by itself after a BEGIN, for the view of progress. */
typedef struct OwnWork
{
	uint32_t rows;
	double cells;
} OwnWork;

typedef struct Begin
{
	SearchId search;
	uint32_t wish; /* a GpuWish */
	uint32_t max_cores;
	uint32_t staging_floats; /* at least */
	int32_t cache_megabytes; /* -1 for the default */
	int32_t reader;          /* the pid of this process */
	OwnWork done;            /* since its last BEGIN */
} Begin;

/* A new staging buffer's descriptor comes with this, if the last one was too small. */
typedef struct Began
{
	uint32_t staging_floats;
	uint32_t on_gpu;
	uint32_t cores;          /* that the search may use */
	uint32_t readers;        /* the processes that have connections for it */
	uint32_t cached_samples; /* the most that one job should take from the cache; 0 if it is off */
	char device[NAME_SIZE];
	char gpu_problem[PROBLEM_SIZE];
} Began;

/* Names one TOASTed value for as long as the cluster runs. Any other row has no database. */
typedef struct ValueId
{
	uint32_t database;
	uint32_t relation;
	uint32_t tablespace;
	uint32_t file_node;
	uint32_t value;
	uint32_t raw_size;
	uint32_t stored_size;
	uint32_t xmin; /* 0 unless its number might be given out again */
	uint32_t
		is_gap_free; /* whole-series searches cache only such rows, and under ids of their own */
} ValueId;

/* Both are 0 for a value that is not cached. */
typedef struct Shape
{
	uint32_t channels;
	uint32_t length;
} Shape;

typedef struct RunRequest
{
	Options options;
	uint32_t ranked;
	uint32_t query_count;
	uint32_t row_count;
	uint32_t id_count; /* 0, or one for each stored array; not 0 if there are parts */
	uint32_t point_count;
	uint32_t sample_count;
	uint32_t part_count;
} RunRequest;

typedef struct RunReply
{
	uint32_t row_out_of_range;
	uint32_t needs_ranks;
	double copy_seconds;
	double kernel_seconds;
	double skipped_cells;
	double windows;
	double aligned_windows;
} RunReply;

/* Of a card, or of a GPU library that has none. */
typedef struct GpuStatus
{
	char library[NAME_SIZE];
	char name[NAME_SIZE];
	char problem[PROBLEM_SIZE]; /* empty for the one in use */
	uint64_t memory_bytes;
	uint64_t workspace_bytes;
	uint64_t staging_bytes;
	uint64_t cache_bytes;
	uint64_t cache_rows;
} GpuStatus;

typedef struct Progress
{
	SearchId search;
	uint32_t on_gpu;
	uint32_t connections;
	uint64_t rows_done;
	double cells_done;
	double cells_running;
} Progress;

typedef struct Channel
{
	int socket;

	/* For a socket that does not block: returns when it may be ready. */
	void (*wait)(int socket, bool writing);
} Channel;

#define MAX_MESSAGE_PARTS 5

/*
 * These return false if the other side has gone. A descriptor, unless it is -1, travels with
 * the header; *descriptor is left alone if none came.
 */
extern bool channel_send(Channel channel, uint32_t kind, const struct iovec *parts, int part_count,
                         int descriptor);
extern bool channel_receive(Channel channel, void *buffer, size_t size, int *descriptor);

#endif
