/* Chooses the grid's axes, from how many sampled pairs each dimension keeps close. */
#include "engine/join/grid_plan.h"

#include <math.h>
#include <string.h>

#include "engine/join/grid_axis.h"

#define SAMPLED_WORDS 64
#define WORD_BITS 64

/* Points of neighbouring cells are up to one or two cells apart. */
#define SQUARED_REACH 2.25

/* With fewer pairs than this left in the sample, a dimension's own rate counts for more. */
#define TRUSTED_PAIRS 4

/* The projection costs more than a coordinate, so it must be this much more selective. */
#define SLANT_HANDICAP 4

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

static uint64_t
is_close(const JoinShape *shape, double a, double b)
{
	return !((a - b) * (a - b) > SQUARED_REACH * shape->limit);
}

/* Fills in the pairs that are close on each axis, and returns all that it sampled. */
static PairSet
sample_pairs(const JoinJob *job, Host *host, PairSet *close)
{
	const JoinShape *shape = &job->shape;
	uint32_t count = min_u32(shape->left_count + shape->right_count, SAMPLED_WORDS * WORD_BITS);
	Axis projection = uncut_axis(shape, host, shape->dimensions);
	PairSet all = {{0}};

	memset(close, 0, (shape->dimensions + 1) * sizeof(PairSet));
	for (uint64_t pair = 0; pair < count; pair++)
	{
		const double *a =
			job->left + sampled_place(2 * pair, shape->left_count) * shape->dimensions;
		const double *b =
			job->right + sampled_place(2 * pair + 1, right_count_of(shape)) * shape->dimensions;
		size_t word = pair / WORD_BITS;
		size_t bit = pair % WORD_BITS;

		all.words[word] |= UINT64_C(1) << bit;
		for (uint32_t at = 0; at < shape->dimensions; at++)
			close[at].words[word] |= is_close(shape, a[at], b[at]) << bit;
		close[shape->dimensions].words[word] |=
			is_close(shape, axis_value(&projection, a), axis_value(&projection, b)) << bit;
	}
	return all;
}

/* Returns the axis that keeps the least share of the remaining pairs. */
static uint32_t
most_selective(const PairSet *close, uint32_t dimensions, const PairSet *all,
               const PairSet *remaining, double *share)
{
	double sampled = count_both(all, all);
	double kept = count_both(remaining, remaining);
	uint32_t best = 0;

	*share = 1;
	for (uint32_t at = 0; at <= dimensions; at++)
	{
		double alone = (count_both(&close[at], all) + 1) / (sampled + 1);
		double together =
			(count_both(&close[at], remaining) + TRUSTED_PAIRS * alone) / (kept + TRUSTED_PAIRS);

		if (together * (at == dimensions ? SLANT_HANDICAP : 1) < *share)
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
	PairSet *close = host_allocate(host, shape->dimensions + 1, sizeof(PairSet));
	PairSet all = sample_pairs(job, host, close);
	PairSet remaining = all;
	double candidates = right_count_of(shape);
	double strays = PACK_POINTS * (1 + fmax(1, candidates / shape->left_count));
	double least = INFINITY;
	GridPlan plan = {{0}};

	for (; plan.axis_count < min_u32(shape->dimensions, MAX_GRID_AXES); strays *= 3)
	{
		double share;
		uint32_t axis = most_selective(close, shape->dimensions, &all, &remaining, &share);

		candidates *= share;
		if (candidates + strays >= least)
			break;
		least = candidates + strays;
		plan.axes[plan.axis_count++] = axis;
		for (int word = 0; word < SAMPLED_WORDS; word++)
			remaining.words[word] &= close[axis].words[word];
		close[axis] = all;
	}
	host_release(host, close);
	plan.work = least * shape->left_count * shape->dimensions / (is_triangular(shape) ? 2 : 1) +
	            (double) WORK_PER_POINT * (shape->left_count + shape->right_count);
	return plan;
}
