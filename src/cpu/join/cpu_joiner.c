/* A tile is one pack. Each thread takes tiles in turn, and keeps its place between calls. */
#include "cpu/join/cpu_joiner.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "cpu/base/buffer.h"
#include "engine/base/parts.h"

#define STEP_PAIRS (PACK_POINTS * PACK_POINTS)

/* Some milliseconds of work for a thread, in steps times dimensions. */
#define TURN_WORK (UINT32_C(1) << 17)

#define PART_COORDINATES 65536

typedef struct Worker
{
	TileCursor cursor;
	uint32_t counts[PACK_POINTS];
	PointPair *next; /* in its own part of the caller's array */
} Worker;

typedef struct CpuJoiner
{
	Joiner joiner;
	const Kernels *kernels;
	Host *host;
	const JoinShape *shape;
	const GridIndex *index;
	const double *left_packs;
	const double *right_packs;
	atomic_uint next_tile;
	Worker *workers;
	uint32_t worker_count;
	uint32_t worker_room;
} CpuJoiner;

typedef struct Packing
{
	const double *points;
	SortedPoints sorted;
	size_t dimensions;
	double *packs;
} Packing;

/* NaN fills up the last pack, and is within no limit. */
static void
fill_packs(void *argument, size_t from, size_t to)
{
	const Packing packing = *(const Packing *) argument;

	for (size_t at = from * PACK_POINTS; at < to * PACK_POINTS; at++)
	{
		bool is_point = at < packing.sorted.count;
		const double *point =
			packing.points + (is_point ? packing.sorted.order[at] : 0) * packing.dimensions;
		double *lane =
			packing.packs + (at - at % PACK_POINTS) * packing.dimensions + at % PACK_POINTS;

		for (size_t dimension = 0; dimension < packing.dimensions; dimension++)
			lane[dimension * PACK_POINTS] = is_point ? point[dimension] : NAN;
	}
}

static const double *
pack_points(const CpuJoiner *cpu, const double *points, SortedPoints sorted)
{
	size_t pack_size = (size_t) cpu->shape->dimensions * PACK_POINTS;
	Packing packing = {
		points, sorted, cpu->shape->dimensions,
		buffer_reserve(cpu->host, &(AlignedBuffer){0}, sorted.packs, pack_size * sizeof(double))};

	spread_parts(cpu->host, fill_packs, &packing, sorted.packs, PART_COORDINATES / pack_size);
	return packing.packs;
}

static bool
load(Joiner *joiner, const JoinJob *job, const GridIndex *index)
{
	CpuJoiner *cpu = (CpuJoiner *) joiner;

	cpu->shape = &job->shape;
	cpu->index = index;
	cpu->left_packs = pack_points(cpu, job->left, index->left);
	cpu->right_packs =
		job->shape.right_count > 0 ? pack_points(cpu, job->right, index->right) : cpu->left_packs;
	cpu->worker_count = min_u32(cpu->host->threads, JOIN_PIECE_PAIRS / STEP_PAIRS);
	cpu->workers = host_allocate(cpu->host, cpu->worker_count, sizeof(Worker));
	memset(cpu->workers, 0, cpu->worker_count * sizeof(Worker));
	return true;
}

static void
take_step(const CpuJoiner *cpu, Worker *worker)
{
	const GridIndex *index = cpu->index;
	size_t dimensions = cpu->shape->dimensions;
	uint32_t first_left = worker->cursor.first_pack * PACK_POINTS;
	uint32_t first_right = worker->cursor.pack++ * PACK_POINTS;
	uint64_t hits[PACK_POINTS];

	if (!cpu->kernels->compare_packs(cpu->shape, cpu->left_packs + first_left * dimensions,
	                                 cpu->right_packs + first_right * dimensions, hits))
		return;
	for (uint32_t lane = 0; lane < PACK_POINTS; lane++)
	{
		uint32_t wanted = wanted_hits(cpu->shape, hits[lane], first_left + lane, first_right);

		if (cpu->shape->wants_counts)
			worker->counts[lane] += __builtin_popcount(wanted);
		else
			for (; wanted != 0; wanted &= wanted - 1)
				*worker->next++ =
					(PointPair){index->left.order[first_left + lane],
				                index->right.order[first_right + __builtin_ctz(wanted)]};
	}
}

static void
end_tile(const CpuJoiner *cpu, Worker *worker)
{
	const SortedPoints *left = &cpu->index->left;
	uint32_t first = worker->cursor.first_pack * PACK_POINTS;

	if (cpu->shape->wants_counts)
		for (uint32_t lane = 0; lane < min_u32(PACK_POINTS, left->count - first); lane++)
			*worker->next++ = (PointPair){left->order[first + lane], worker->counts[lane]};
	memset(worker->counts, 0, sizeof(worker->counts));
	worker->cursor.is_active = false;
}

static void
take_turn(void *argument, size_t number)
{
	CpuJoiner *cpu = argument;
	Worker worker = cpu->workers[number];
	const PointPair *last_start = worker.next + cpu->worker_room - (size_t) STEP_PAIRS;

	for (uint32_t work = 0; work < TURN_WORK && worker.next <= last_start;
	     work += cpu->shape->dimensions + WORK_PER_SEEK)
	{
		if (!worker.cursor.is_active && cpu->next_tile < cpu->index->left.packs)
			worker.cursor = cursor_at(cpu->index, cpu->shape, cpu->next_tile++, 1);
		if (!worker.cursor.is_active)
			break;
		if (cursor_seek(cpu->index, &worker.cursor))
			take_step(cpu, &worker);
		else
			end_tile(cpu, &worker);
	}
	cpu->workers[number] = worker;
}

static bool
advance(Joiner *joiner, PointPair *pairs, uint32_t room, uint32_t *count)
{
	CpuJoiner *cpu = (CpuJoiner *) joiner;

	cpu->worker_room = room / cpu->worker_count;
	for (size_t at = 0; at < cpu->worker_count; at++)
		cpu->workers[at].next = pairs + at * cpu->worker_room;
	host_spread(cpu->host, take_turn, cpu, cpu->worker_count);

	*count = 0;
	joiner->is_done = cpu->next_tile >= cpu->index->left.packs;
	for (size_t at = 0; at < cpu->worker_count; at++)
	{
		const PointPair *first = pairs + at * cpu->worker_room;
		size_t found = cpu->workers[at].next - first;

		memmove(pairs + *count, first, found * sizeof(PointPair));
		*count += found;
		joiner->is_done &= !cpu->workers[at].cursor.is_active;
	}
	return true;
}

Joiner *
cpu_joiner_create(const Kernels *kernels, Host *host)
{
	CpuJoiner *cpu = host_allocate(host, 1, sizeof(CpuJoiner));

	*cpu = (CpuJoiner){{load, advance}, kernels, host};
	return &cpu->joiner;
}
