#include "engine/candidates.h"

#include "engine/cutoff.h"

Candidates
candidates_create(const Run *run, const float *minima, float bound)
{
	/* A match brings its neighbouring blocks with it. */
	uint64_t intake = 4 * (uint64_t) run->job->options.k + 4;

	return (Candidates){
		.run = run, .minima = minima, .bound = bound, .admitted = -1, .next_intake = intake};
}

void
candidates_push(Candidates *candidates, Candidate candidate)
{
	size_t at = candidates->count;

	if (!(candidate.cost <= candidates->bound))
		return;
	candidates->heap = host_reserve(candidates->run->host, candidates->heap, &candidates->capacity,
	                                ++candidates->count, sizeof(Candidate));
	for (; at > 0 && candidate_precedes(candidate, candidates->heap[(at - 1) / 2]);
	     at = (at - 1) / 2)
		candidates->heap[at] = candidates->heap[(at - 1) / 2];
	candidates->heap[at] = candidate;
}

static Candidate
remove_best(Candidates *candidates)
{
	Candidate *heap = candidates->heap;
	Candidate best = heap[0];
	Candidate last = heap[--candidates->count];
	size_t at = 0;

	for (size_t child = 1; child < candidates->count; at = child, child = 2 * at + 1)
	{
		if (child + 1 < candidates->count && candidate_precedes(heap[child + 1], heap[child]))
			child++;
		if (!candidate_precedes(heap[child], last))
			break;
		heap[at] = heap[child];
	}
	heap[at] = last;
	return best;
}

/* The last row that starts at or before the column. */
static uint32_t
row_at(const Run *run, uint32_t column)
{
	uint32_t low = 0;

	for (uint32_t high = run->job->row_count; high - low > 1;)
	{
		uint32_t middle = low + (high - low) / 2;

		if (run->stream.row_starts[middle] <= column)
			low = middle;
		else
			high = middle;
	}
	return low;
}

static void
admit_block(Candidates *candidates, uint32_t block)
{
	const Job *job = candidates->run->job;
	const uint32_t *starts = candidates->run->stream.row_starts;
	uint32_t from = block * BLOCK_COLUMNS;

	for (uint32_t row = row_at(candidates->run, from); starts[row] < from + BLOCK_COLUMNS; row++)
	{
		uint32_t end = max_u32(from, starts[row]) - starts[row];
		uint32_t rank = job->ranked ? job->rows[row].rank : row;

		if (end < job->rows[row].length)
			candidates_push(candidates, (Candidate){candidates->minima[block], rank, end, row});
	}
}

static void
admit_blocks(Candidates *candidates)
{
	Host *host = candidates->run->host;
	const float *minima = candidates->minima;
	uint32_t blocks = candidates->run->stream.length / BLOCK_COLUMNS;
	float admitted = candidates->admitted;
	float limit = candidates->bound;

	if (candidates->next_intake < blocks)
	{
		Cutoff cutoff = {.value = limit, .k = (uint32_t) candidates->next_intake};

		for (uint32_t block = 0; block < blocks; block++)
			if (minima[block] < cutoff.value && minima[block] > admitted)
				cutoff_add(&cutoff, host, minima[block]);
		host_release(host, cutoff.costs);
		limit = cutoff.value;
		candidates->next_intake *= 8;
	}
	for (uint32_t block = 0; block < blocks; block++)
		if (minima[block] <= limit && minima[block] > admitted)
			admit_block(candidates, block);
	candidates->admitted = limit;
}

bool
candidates_pop(Candidates *candidates, Candidate *best)
{
	while (candidates->count == 0 || candidates->heap[0].cost > candidates->admitted)
	{
		if (candidates->admitted >= candidates->bound)
			return false;
		admit_blocks(candidates);
	}
	*best = remove_best(candidates);
	return true;
}
