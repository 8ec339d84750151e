/* For one query, a lower bound on the cost of the matches that end in each block of the stream. */
#ifndef GPUSDTW_SCORES_H
#define GPUSDTW_SCORES_H

#include <math.h>
#include <stdint.h>

#include "engine/base/host.h"

typedef struct ScoredBlock
{
	uint32_t block;
	float cost;
} ScoredBlock;

typedef struct Scores
{
	const float *minima;
	uint32_t count;

	/* The block of each minimum, in order; no wanted match ends in another. NULL for all blocks. */
	const uint32_t *blocks;
} Scores;

/* In any order, and perhaps with a block several times. */
typedef struct ScoredBlocks
{
	ScoredBlock *list;
	size_t count;
	size_t capacity;
} ScoredBlocks;

static inline void
scored_blocks_add(ScoredBlocks *blocks, Host *host, ScoredBlock block)
{
	blocks->list = (ScoredBlock *) host_reserve(host, blocks->list, &blocks->capacity,
	                                            blocks->count + 1, sizeof(ScoredBlock));
	blocks->list[blocks->count++] = block;
}

/* Takes the least cost that the list has for each block, and reorders it. */
extern Scores scores_gather(Host *host, ScoredBlock *listed, size_t count, uint32_t stream_blocks);

/* The same, and releases the list. */
extern Scores scores_of_blocks(const ScoredBlocks *blocks, Host *host, uint32_t stream_blocks);
extern void scores_release(const Scores *scores, Host *host);

static inline uint32_t
scored_block(const Scores *scores, uint32_t at)
{
	return scores->blocks != NULL ? scores->blocks[at] : at;
}

/* Where the block's minimum is, or scores->count if it has none. */
static inline uint32_t
find_score(const Scores *scores, uint32_t block)
{
	uint32_t low = 0;

	if (scores->blocks == NULL)
		return block < scores->count ? block : scores->count;
	for (uint32_t high = scores->count; low < high;)
	{
		uint32_t middle = low + (high - low) / 2;

		if (scores->blocks[middle] < block)
			low = middle + 1;
		else
			high = middle;
	}
	return low < scores->count && scores->blocks[low] == block ? low : scores->count;
}

static inline float
score_of_block(const Scores *scores, uint32_t block)
{
	uint32_t at = find_score(scores, block);

	return at < scores->count ? scores->minima[at] : INFINITY;
}

#endif
