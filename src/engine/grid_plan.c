/* Chooses the grid's axes, from how many sampled pairs each dimension keeps close. */
#include <math.h>
#include <string.h>

#include "engine/grid_index.h"

#define SAMPLED_WORDS 64
#define WORD_BITS 64

/* Points of neighbouring cells are up to one or two cells apart. */
#define SQUARED_REACH 2.25

/* With fewer pairs than this left in the sample, a dimension's own rate counts for more. */
#define TRUSTED_PAIRS 4

/* Indexing a point takes about as long as comparing this many coordinates. */
#define WORK_PER_POINT 1000

/* A bit for each sampled pair. */
typedef struct PairSet
{
	uint64_t words[SAMPLED_WORDS];
} PairSet;

static uint32_t
count_both(const PairSet *a, const PairSet *b)
{
	uint32_t count = 0;

	for (int word = 0; word < SAMPLED_WORDS; word++)
		count += __builtin_popcountll(a->words[word] & b->words[word]);
	return count;
}

/* Fills in the pairs that are close in each dimension, and returns all that it sampled. */
static PairSet
sample_pairs(const JoinJob *job, PairSet *close)
{
	const JoinShape *shape = &job->shape;
	uint32_t count = min_u32(shape->left_count + shape->right_count, SAMPLED_WORDS * WORD_BITS);
	PairSet all = {{0}};

	memset(close, 0, shape->dimensions * sizeof(PairSet));
	for (uint64_t pair = 0; pair < count; pair++)
	{
		const double *a =
			job->left + sampled_place(2 * pair, shape->left_count) * shape->dimensions;
		const double *b =
			job->right + sampled_place(2 * pair + 1, right_count_of(shape)) * shape->dimensions;

		all.words[pair / WORD_BITS] |= UINT64_C(1) << pair % WORD_BITS;
		for (uint32_t at = 0; at < shape->dimensions; at++)
			close[at].words[pair / WORD_BITS] |=
				(uint64_t) ((a[at] - b[at]) * (a[at] - b[at]) <= SQUARED_REACH * shape->limit)
				<< pair % WORD_BITS;
	}
	return all;
}

/* Returns the dimension that keeps the least share of the pairs that are left. */
static uint32_t
most_selective(const PairSet *close, uint32_t dimensions, const PairSet *all, const PairSet *left,
               double *share)
{
	double sampled = count_both(all, all);
	double kept = count_both(left, left);
	uint32_t best = 0;

	*share = 1;
	for (uint32_t at = 0; at < dimensions; at++)
	{
		double alone = (count_both(&close[at], all) + 1) / (sampled + 1);
		double together =
			(count_both(&close[at], left) + TRUSTED_PAIRS * alone) / (kept + TRUSTED_PAIRS);

		if (together < *share)
		{
			*share = together;
			best = at;
		}
	}
	return best;
}

/* Each axis thins out the candidates, but triples the shifts, which each take in some strays. */
GridPlan
grid_plan(const JoinJob *job, Host *host)
{
	const JoinShape *shape = &job->shape;
	PairSet *close = host_allocate(host, shape->dimensions, sizeof(PairSet));
	PairSet all = sample_pairs(job, close);
	PairSet left = all;
	double candidates = right_count_of(shape);
	double strays = PACK_POINTS * (1 + fmax(1, candidates / shape->left_count));
	double least = INFINITY;
	GridPlan plan = {{0}};

	for (; plan.axis_count < min_u32(shape->dimensions, MAX_GRID_AXES); strays *= 3)
	{
		double share;
		uint32_t axis = most_selective(close, shape->dimensions, &all, &left, &share);

		candidates *= share;
		if (candidates + strays >= least)
			break;
		least = candidates + strays;
		plan.axes[plan.axis_count++] = axis;
		for (int word = 0; word < SAMPLED_WORDS; word++)
			left.words[word] &= close[axis].words[word];
		close[axis] = all;
	}
	host_release(host, close);
	plan.work = least * shape->left_count * shape->dimensions / (is_triangular(shape) ? 2 : 1) +
	            (double) WORK_PER_POINT * (shape->left_count + shape->right_count);
	return plan;
}
