/*
 * If a device fails, the join starts again on the next. A left point's pairs come in one order on
 * every device, so a tally for each is enough to skip those that were returned already.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "cpu/join/cpu_joiner.h"
#include "engine/base/clock.h"
#include "pg/base/backend_host.h"
#include "pg/base/settings.h"
#include "pg/base/statistics.h"
#include "pg/client/dispatcher.h"
#include "pg/join/join_stream.h"

#define COPY_STEP_BYTES ((size_t) 1 << 24)

struct JoinStream
{
	Work work;
	Dispatcher dispatcher;
	BackendHost memory;
	JoinJob job;
	Statistics statistics;
	Joiner *joiner; /* once the join runs in this backend */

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

static void
start(JoinStream *stream)
{
	size_t bytes = join_bytes(&stream->job.shape);
	bool is_too_large = bytes > MAX_STAGING_FLOATS * sizeof(float);
	double began = clock_seconds();

	if (is_too_large && gpusdtw_device == DEVICE_GPU)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("the points take more than the 4 GB that a join on the GPU can have"),
		        errhint("Join parts of them, or set gpusdtw.device to auto."));
	if (!is_too_large && work_stage(&stream->work, bytes / sizeof(float)))
	{
		for (size_t at = 0; at < bytes; at += COPY_STEP_BYTES)
		{
			CHECK_FOR_INTERRUPTS();
			memcpy((char *) stream->work.link->staging + at, (const char *) stream->job.left + at,
			       Min(COPY_STEP_BYTES, bytes - at));
		}
		work_send(&stream->work, &(struct iovec){&stream->job.shape, sizeof(JoinShape)}, 1);
		stream->statistics.copy_seconds += clock_seconds() - began;
	}
	stream->statistics.device[0] = '\0';
	work_note_device(&stream->work, &stream->statistics);
}

static void
start_over(Work *work)
{
	JoinStream *stream = (JoinStream *) work;

	work_hang_up(work);
	if (stream->repeats == NULL)
		stream->repeats = allocate_tallies(stream);
	memcpy(stream->repeats, stream->tallies, stream->job.shape.left_count * sizeof(uint32));
	start(stream);
}

static bool
take_piece(Work *work, void *reply, size_t size)
{
	JoinStream *stream = (JoinStream *) work;

	host_release(&stream->memory.host, stream->piece);
	stream->piece = reply;
	stream->piece_count = size / sizeof(PointPair);
	return stream->piece_count > 0;
}

static bool
make_piece(Work *work)
{
	JoinStream *stream = (JoinStream *) work;
	Host *host = &stream->memory.host;

	if (stream->joiner == NULL)
	{
		host_release(host, stream->piece);
		stream->piece = host_allocate(host, JOIN_PIECE_PAIRS, sizeof(PointPair));
		stream->joiner = cpu_joiner_create(best_kernels(), host);
		join_begin(&stream->job, stream->joiner, host);
	}
	stream->piece_count = join_next(stream->joiner, host, stream->piece, JOIN_PIECE_PAIRS);
	return stream->piece_count > 0;
}

static void
tally(const JoinShape *shape, const PointPair *pair, uint32 *tallies)
{
	tallies[pair->left] = shape->wants_counts ? pair->right : tallies[pair->left] + 1;
}

static bool
agrees_with_cpu(Work *work)
{
	JoinStream *stream = (JoinStream *) work;
	uint32 *expected = allocate_tallies(stream);

	while (make_piece(work))
		for (uint32 at = 0; at < stream->piece_count; at++)
			tally(&stream->job.shape, &stream->piece[at], expected);
	return memcmp(expected, stream->tallies, stream->job.shape.left_count * sizeof(uint32)) == 0;
}

static const WorkMethods join_methods = {REQUEST_JOIN, take_piece, start_over, make_piece,
                                         agrees_with_cpu};

JoinStream *
join_stream_begin(JoinShape shape, const double *points, double read_seconds)
{
	JoinStream *stream = palloc0(sizeof(JoinStream));
	int64 rows = (int64) shape.left_count + shape.right_count;

	stream->memory = backend_host(CurrentMemoryContext);
	stream->job = join_job_at(shape, points);
	stream->dispatcher =
		dispatcher_create(&join_methods, grid_plan(&stream->job, &stream->memory.host).work);
	stream->work = (Work){&stream->dispatcher, CurrentMemoryContext};
	stream->statistics = (Statistics){.readers = 1,
	                                  .rows = rows,
	                                  .samples = rows * shape.dimensions,
	                                  .cells = stream->dispatcher.cells,
	                                  .read_seconds = read_seconds};
	stream->tallies = allocate_tallies(stream);
	start(stream);
	return stream;
}

static bool
next_piece(JoinStream *stream)
{
	double began = clock_seconds();
	bool has_pairs = work_advance(&stream->work);

	stream->next = 0;
	stream->statistics.kernel_seconds += clock_seconds() - began;
	statistics_publish(&stream->statistics);
	if (!has_pairs)
		work_hang_up(&stream->work);
	return has_pairs;
}

const PointPair *
join_stream_next(JoinStream *stream)
{
	const JoinShape *shape = &stream->job.shape;

	while (stream->next < stream->piece_count || next_piece(stream))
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
