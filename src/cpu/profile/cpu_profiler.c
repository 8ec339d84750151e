/* Each call is cut into pieces, which the threads take in turn. They work in the table itself. */
#include "cpu/profile/cpu_profiler.h"

#include <stdatomic.h>
#include <string.h>

#include "cpu/base/buffer.h"
#include "cpu/profile/profile_kernels.h"

#define PIECES_PER_THREAD 4
#define THREAD_BREADTH 256
#define SWATH_ROWS 2048

/* A tile sets a bar for each of its rows, and a part of a scan prepares all of its window. */
#define MIN_TILE_DIAGONALS 128
#define MIN_PART_WINDOWS 64

typedef struct CpuProfiler CpuProfiler;
typedef void (*PieceTask)(CpuProfiler *cpu, uint32_t piece, ProfileThread *thread);

struct CpuProfiler
{
	Profiler profiler;
	const ProfileKernels *kernels;
	Host *host;
	const WindowTable *table;
	char *scratch; /* for each thread */

	/* The current call. */
	PieceTask task;
	uint32_t piece_count;
	atomic_uint next_piece;
	uint32_t tile_diagonals;
	Swath swath;
	WindowPair *pairs;
	uint32_t pair_count;
	NeighbourScan *scans;
	uint32_t parts; /* of each scan */
	uint32_t first_tile;

	/* What the last sieve kept. */
	AlignedBuffer tile_buffer;
	Tile *tiles;
	atomic_uint tile_count;
};

static void
take_pieces(void *argument, size_t number)
{
	CpuProfiler *cpu = argument;
	ProfileThread thread = {cpu->scratch + number * profile_scratch_bytes(cpu->table), cpu->host};

	for (uint32_t piece; !thread.is_cancelled && (piece = cpu->next_piece++) < cpu->piece_count;)
		cpu->task(cpu, piece, &thread);
}

static bool
run_pieces(CpuProfiler *cpu, PieceTask task, uint32_t count)
{
	cpu->task = task;
	cpu->piece_count = count;
	cpu->next_piece = 0;
	host_spread(cpu->host, take_pieces, cpu, min_u32(count, cpu->host->threads));
	return true;
}

static uint32_t
wanted_pieces(const CpuProfiler *cpu)
{
	return cpu->host->threads > 1 ? PIECES_PER_THREAD * cpu->host->threads : 1;
}

static bool
load(Profiler *profiler, WindowTable *table)
{
	CpuProfiler *cpu = (CpuProfiler *) profiler;

	cpu->table = table;
	cpu->scratch = buffer_reserve(cpu->host, &(AlignedBuffer){0}, cpu->host->threads,
	                              profile_scratch_bytes(table));
	profiler->breadth = THREAD_BREADTH * cpu->host->threads;
	profiler->most_cells = UINT64_MAX;
	profiler->swath_rows = SWATH_ROWS;
	return true;
}

static bool
copy_nothing(Profiler *profiler)
{
	return true;
}

static void
sweep_piece(CpuProfiler *cpu, uint32_t piece, ProfileThread *thread)
{
	Swath tile = cpu->swath;

	tile.first_diagonal += piece * cpu->tile_diagonals;
	tile.end_diagonal = min_u32(tile.end_diagonal, tile.first_diagonal + cpu->tile_diagonals);
	cpu->kernels->sweep(cpu->table, tile, thread);
}

static bool
sweep(Profiler *profiler, Swath swath, uint32_t *end_row)
{
	CpuProfiler *cpu = (CpuProfiler *) profiler;
	uint32_t diagonals = swath.end_diagonal - swath.first_diagonal;

	*end_row = swath.end_row;
	cpu->swath = swath;
	cpu->tile_diagonals = min_u32(
		round_up(divide_up(diagonals, wanted_pieces(cpu)), MIN_TILE_DIAGONALS), MAX_TILE_DIAGONALS);
	return run_pieces(cpu, sweep_piece, divide_up(diagonals, cpu->tile_diagonals));
}

static void
sieve_piece(CpuProfiler *cpu, uint32_t piece, ProfileThread *thread)
{
	Tile first = {cpu->swath.first_row, cpu->swath.first_row + cpu->swath.first_diagonal + piece};
	Tile kept[SIEVE_ROWS];
	uint32_t count = cpu->kernels->sieve(cpu->table, first, kept, thread);

	memcpy(cpu->tiles + atomic_fetch_add(&cpu->tile_count, count), kept, count * sizeof(Tile));
}

static bool
sieve(Profiler *profiler, Swath swath, uint32_t *kept)
{
	CpuProfiler *cpu = (CpuProfiler *) profiler;
	uint32_t diagonals = swath.end_diagonal - swath.first_diagonal;

	cpu->swath = swath;
	cpu->tiles = buffer_reserve(cpu->host, &cpu->tile_buffer, diagonals, SIEVE_ROWS * sizeof(Tile));
	cpu->tile_count = 0;
	run_pieces(cpu, sieve_piece, diagonals);
	*kept = cpu->tile_count;
	return true;
}

static void
compare_piece(CpuProfiler *cpu, uint32_t piece, ProfileThread *thread)
{
	cpu->kernels->compare(cpu->table, cpu->tiles[cpu->first_tile + piece], thread);
}

static bool
compare_tiles(Profiler *profiler, uint32_t first, uint32_t count)
{
	CpuProfiler *cpu = (CpuProfiler *) profiler;

	cpu->first_tile = first;
	return run_pieces(cpu, compare_piece, count);
}

static void
align_piece(CpuProfiler *cpu, uint32_t piece, ProfileThread *thread)
{
	uint32_t first = piece * MAX_PROFILE_LANES;

	cpu->kernels->align(cpu->table, cpu->pairs + first,
	                    min_u32(MAX_PROFILE_LANES, cpu->pair_count - first), thread);
}

static bool
align(Profiler *profiler, WindowPair *pairs, uint32_t count)
{
	CpuProfiler *cpu = (CpuProfiler *) profiler;

	cpu->pairs = pairs;
	cpu->pair_count = count;
	return run_pieces(cpu, align_piece, divide_up(count, MAX_PROFILE_LANES));
}

static void
scan_piece(CpuProfiler *cpu, uint32_t piece, ProfileThread *thread)
{
	NeighbourScan *scan = &cpu->scans[piece / cpu->parts];
	uint32_t size = round_up(divide_up(scan->to - scan->from, cpu->parts), MIN_PART_WINDOWS);
	uint32_t from = scan->from + piece % cpu->parts * size;

	if (from < scan->to)
		cpu->kernels->scan(cpu->table, scan, from, min_u32(from + size, scan->to), thread);
}

static bool
scan(Profiler *profiler, NeighbourScan *scans, uint32_t count)
{
	CpuProfiler *cpu = (CpuProfiler *) profiler;

	cpu->scans = scans;
	cpu->parts = divide_up(wanted_pieces(cpu), count);
	return run_pieces(cpu, scan_piece, count * cpu->parts);
}

Profiler *
cpu_profiler_create(const Kernels *kernels, Host *host)
{
	CpuProfiler *cpu = host_allocate(host, 1, sizeof(CpuProfiler));

	*cpu =
		(CpuProfiler){{load, copy_nothing, sweep, sieve, compare_tiles, copy_nothing, align, scan},
	                  kernels->profile,
	                  host};
	return &cpu->profiler;
}
