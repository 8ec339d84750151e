/*
 * If a device fails, the join starts again on the next. A left point's pairs come in one order on
 * every device, so a tally for each is enough to skip those that were returned already.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "cpu/cpu_joiner.h"
#include "engine/base/clock.h"
#include "pg/base/backend_host.h"
#include "pg/base/settings.h"
#include "pg/base/statistics.h"
#include "pg/client/dispatcher.h"
#include "pg/join/join_stream.h"

#define COPY_STEP_BYTES ((size_t) 1 << 24)

struct JoinStream
{
	BackendHost memory;
	JoinJob job;
	Routing routing;
	Statistics statistics;

	/* One of these is set while the join runs. */
	Link *link;
	Joiner *joiner;

	PointPair *piece;
	uint32 piece_count;
	uint32 next;

	/* For each left point: its count, or else the pairs returned; and those to skip. */
	uint32 *tallies;
	uint32 *repeats;
};

static uint32 *
allocate_tallies(const JoinStream *stream)
{
	return MemoryContextAllocExtended(stream->memory.context,
	                                  stream->job.shape.left_count * sizeof(uint32),
	                                  MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

static bool
start_in_service(JoinStream *stream)
{
	size_t bytes = join_bytes(&stream->job.shape);
	bool is_too_large = bytes > MAX_STAGING_FLOATS * sizeof(float);
	Link *link;

	if (is_too_large && gpusdtw_device == DEVICE_GPU)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("the points take more than the 4 GB that a join on the GPU can have"),
		        errhint("Join parts of them, or set gpusdtw.device to auto."));
	if (is_too_large || !is_worth_sending(&stream->routing))
		return false;
	link = routing_open_link(stream->memory.context);
	if (!routing_begin(&stream->routing, link, bytes / sizeof(float)))
	{
		link_close(link);
		return false;
	}
	for (size_t at = 0; at < bytes; at += COPY_STEP_BYTES)
	{
		CHECK_FOR_INTERRUPTS();
		memcpy((char *) link->staging + at, (const char *) stream->job.left + at,
		       Min(COPY_STEP_BYTES, bytes - at));
	}
	link_send(link, REQUEST_JOIN, &(struct iovec){&stream->job.shape, sizeof(JoinShape)}, 1);
	statistics_note_device(&stream->statistics, link->began.on_gpu, link->began.device);
	stream->link = link;
	return true;
}

static void
start_in_backend(JoinStream *stream)
{
	Host *host = &stream->memory.host;

	stream->piece = host_allocate(host, JOIN_PIECE_PAIRS, sizeof(PointPair));
	stream->joiner = cpu_joiner_create(best_kernels(), host);
	join_begin(&stream->job, stream->joiner, host);
}

static void
start(JoinStream *stream)
{
	double began = clock_seconds();

	stream->statistics.device[0] = '\0';
	statistics_note_device(&stream->statistics, false, best_kernels()->name);
	if (start_in_service(stream))
		stream->statistics.copy_seconds += clock_seconds() - began;
	else
	{
		start_in_backend(stream);
		stream->statistics.kernel_seconds += clock_seconds() - began;
	}
}

JoinStream *
join_stream_begin(JoinShape shape, const double *points, double read_seconds)
{
	JoinStream *stream = palloc0(sizeof(JoinStream));
	int64 rows = (int64) shape.left_count + shape.right_count;

	stream->memory = backend_host(CurrentMemoryContext);
	stream->job = join_job_at(shape, points);
	stream->routing = first_routing(grid_plan(&stream->job, &stream->memory.host).work);
	stream->statistics = (Statistics){.readers = 1,
	                                  .rows = rows,
	                                  .samples = rows * shape.dimensions,
	                                  .cells = stream->routing.cells,
	                                  .read_seconds = read_seconds};
	stream->tallies = allocate_tallies(stream);
	start(stream);
	return stream;
}

/* A cursor that has failed keeps its memory until it is closed, but its join should stop now. */
static bool
receive_piece(JoinStream *stream)
{
	MemoryContext caller = MemoryContextSwitchTo(stream->memory.context);
	size_t size = 0;

	host_release(&stream->memory.host, stream->piece);
	stream->piece = NULL;
	PG_TRY();
	{
		stream->piece = link_receive(stream->link, &size);
	}
	PG_CATCH();
	{
		link_close(stream->link);
		PG_RE_THROW();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	stream->piece_count = size / sizeof(PointPair);
	return stream->piece != NULL;
}

static void
start_again(JoinStream *stream)
{
	link_close(stream->link);
	give_up_on(&stream->routing, stream->link, stream->link->began.on_gpu);
	stream->link = NULL;
	if (stream->repeats == NULL)
		stream->repeats = allocate_tallies(stream);
	memcpy(stream->repeats, stream->tallies, stream->job.shape.left_count * sizeof(uint32));
	start(stream);
}

static void
tally(const JoinShape *shape, const PointPair *pair, uint32 *tallies)
{
	tallies[pair->left] = shape->wants_counts ? pair->right : tallies[pair->left] + 1;
}

static void
verify_in_backend(JoinStream *stream)
{
	uint32 *expected = allocate_tallies(stream);
	uint32 count;

	start_in_backend(stream);
	while ((count = join_next(stream->joiner, &stream->memory.host, stream->piece,
	                          JOIN_PIECE_PAIRS)) > 0)
		for (uint32 at = 0; at < count; at++)
			tally(&stream->job.shape, &stream->piece[at], expected);
	if (memcmp(expected, stream->tallies, stream->job.shape.left_count * sizeof(uint32)) != 0)
		report_wrong_gpu(stream->statistics.device);
}

static bool
take_piece(JoinStream *stream)
{
	double began = clock_seconds();

	while (stream->link != NULL && !receive_piece(stream))
		start_again(stream);
	if (stream->link == NULL)
		stream->piece_count =
			join_next(stream->joiner, &stream->memory.host, stream->piece, JOIN_PIECE_PAIRS);
	stream->next = 0;
	stream->statistics.kernel_seconds += clock_seconds() - began;
	statistics_publish(&stream->statistics);
	if (stream->piece_count == 0 && stream->link != NULL)
	{
		link_close(stream->link);
		if (gpusdtw_verify && stream->link->began.on_gpu)
			verify_in_backend(stream);
	}
	return stream->piece_count > 0;
}

const PointPair *
join_stream_next(JoinStream *stream)
{
	const JoinShape *shape = &stream->job.shape;

	while (stream->next < stream->piece_count || take_piece(stream))
	{
		const PointPair *pair = &stream->piece[stream->next++];

		if (pair->left >= shape->left_count ||
		    pair->right >= right_count_of(shape) + shape->wants_counts)
			report_wrong_gpu(stream->statistics.device);
		if (shape->wants_counts || stream->repeats == NULL || stream->repeats[pair->left] == 0)
		{
			tally(shape, pair, stream->tallies);
			return pair;
		}
		stream->repeats[pair->left]--;
	}
	return NULL;
}

const uint32 *
join_stream_counts(JoinStream *stream)
{
	while (join_stream_next(stream) != NULL)
		continue;
	return stream->tallies;
}
