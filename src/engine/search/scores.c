#include "engine/search/scores.h"

#include "engine/base/radix_sort.h"

/* With more than one block in so many, an array of them all is quicker to make than a sorted list.
 */
#define SPARSE_SHARE 16

static Scores
score_every_block(Host *host, const ScoredBlock *listed, size_t count, uint32_t stream_blocks)
{
	float *minima = host_allocate(host, stream_blocks, sizeof(float));

	for (uint32_t block = 0; block < stream_blocks; block++)
		minima[block] = INFINITY;
	for (const ScoredBlock *next = listed; next < listed + count; next++)
		minima[next->block] = next->cost < minima[next->block] ? next->cost : minima[next->block];
	return (Scores){minima, stream_blocks};
}

Scores
scores_gather(Host *host, ScoredBlock *listed, size_t count, uint32_t stream_blocks)
{
	float *minima;
	uint32_t *blocks;
	uint32_t kept = 0;

	if (count > stream_blocks / SPARSE_SHARE)
		return score_every_block(host, listed, count, stream_blocks);
	minima = host_allocate(host, count + 1, sizeof(float));
	blocks = host_allocate(host, count + 1, sizeof(uint32_t));
	radix_sort_records(host, listed, count, sizeof(ScoredBlock), offsetof(ScoredBlock, block));
	for (const ScoredBlock *next = listed; next < listed + count; next++)
	{
		if (kept == 0 || blocks[kept - 1] != next->block)
			minima[kept++] = INFINITY;
		blocks[kept - 1] = next->block;
		minima[kept - 1] = fminf(minima[kept - 1], next->cost);
	}
	return (Scores){minima, kept, blocks};
}

Scores
scores_of_blocks(const ScoredBlocks *blocks, Host *host, uint32_t stream_blocks)
{
	Scores scores = {0};

	if (blocks->count > 0)
		scores = scores_gather(host, blocks->list, blocks->count, stream_blocks);
	host_release(host, blocks->list);
	return scores;
}

void
scores_release(const Scores *scores, Host *host)
{
	host_release(host, (void *) scores->minima);
	host_release(host, (void *) scores->blocks);
}
