#include "engine/search/candidates.h"

#include "engine/search/cutoff.h"

#define GROUP_BLOCKS 32

Candidates
candidates_create(const Run *run, Scores scores, float bound)
{
	const Job *job = run->job;
	uint64_t wanted = min_u32(job->options.k, most_matches_in_rows(job));

	/* A match brings its neighbouring blocks with it. */
	return (Candidates){.run = run,
	                    .scores = scores,
	                    .bound = bound,
	                    .row_matches =
	                        job->options.per_row != UNBOUNDED ? create_row_counts(run) : NULL,
	                    .admitted = -1,
	                    .next_intake = 4 * wanted + 4};
}

void
candidates_release(Candidates *candidates)
{
	host_release(candidates->run->host, candidates->heap);
	host_release(candidates->run->host, candidates->row_matches);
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

/* The blocks come in order, and *first_row follows them. */
static void
admit_block(Candidates *candidates, uint32_t block, float cost, uint32_t *first_row)
{
	const Job *job = candidates->run->job;
	const uint32_t *starts = candidates->run->stream.row_starts;
	uint32_t from = block * BLOCK_COLUMNS;

	if (starts[*first_row + 1] <= from)
		*first_row = row_at(candidates->run, from);
	for (uint32_t row = *first_row; starts[row] < from + BLOCK_COLUMNS; row++)
	{
		uint32_t end = max_u32(from, starts[row]) - starts[row];
		uint32_t rank = job->ranked ? job->rows[row].rank : row;

		if (end < job->rows[row].length && !row_is_full(candidates, row))
			candidates_push(candidates, (Candidate){cost, rank, end, row});
	}
}

/* A cost that about next_intake more of these stay within. */
static float
next_limit(Candidates *candidates, const float *costs, uint32_t count)
{
	Host *host = candidates->run->host;
	Cutoff cutoff = {.value = candidates->bound, .k = (uint32_t) candidates->next_intake};

	if (candidates->next_intake >= count)
		return candidates->bound;
	for (uint32_t at = 0; at < count; at++)
		if (costs[at] < cutoff.value && costs[at] > candidates->admitted)
			cutoff_add(&cutoff, host, costs[at]);
	host_release(host, cutoff.costs);
	candidates->next_intake *= 8;
	return cutoff.value;
}

/* On a long stream it looks at groups of blocks first, and passes over most of them. */
static void
admit_blocks(Candidates *candidates)
{
	Host *host = candidates->run->host;
	const float *minima = candidates->scores.minima;
	uint32_t blocks = candidates->scores.count;
	uint32_t group_size = blocks / GROUP_BLOCKS > 8 * candidates->next_intake ? GROUP_BLOCKS : 1;
	uint32_t groups = divide_up(blocks, group_size);
	float *group_minima = group_size > 1 ? host_allocate(host, groups, sizeof(float)) : NULL;
	const float *costs = group_minima != NULL ? group_minima : minima;
	uint32_t row = 0;
	float limit;

	for (uint32_t first = 0; group_minima != NULL && first < blocks; first += GROUP_BLOCKS)
		group_minima[first / GROUP_BLOCKS] =
			least_cost(minima + first, min_u32(GROUP_BLOCKS, blocks - first));
	limit = next_limit(candidates, costs, groups);

	/* Otherwise a block would be queued twice, or one above the bound would be. */
	HOST_ASSERT(host, limit > candidates->admitted && limit <= candidates->bound);

	for (uint32_t group = 0; group < groups; group++)
	{
		if (costs[group] > limit)
			continue;
		for (uint32_t at = group * group_size; at < min_u32(blocks, (group + 1) * group_size); at++)
			if (minima[at] <= limit && minima[at] > candidates->admitted)
				admit_block(candidates, scored_block(&candidates->scores, at), minima[at], &row);
	}
	candidates->admitted = limit;
	host_release(host, group_minima);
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
	HOST_ASSERT(candidates->run->host,
	            candidates->count == 0 || !candidate_precedes(candidates->heap[0], *best));
	return true;
}
