/* Scores a few chosen blocks of the stream with the dense kernel, under a sparse plan. */
#ifndef GPUSDTW_SPANS_H
#define GPUSDTW_SPANS_H

#include "engine/search/limits.h"
#include "engine/search/scores.h"
#include "engine/search/subsequence.h"

typedef struct Spans
{
	Run *run;
	const SubsequenceMethods *methods;
	Limits *limits;
	uint32_t lead_blocks; /* swept before a chosen block, for the paths that end in it */
	uint32_t most_blocks; /* of a span */
	double swept_blocks;

	uint64_t *chosen; /* a bit for each block */
	Sweep *sweeps;
	size_t sweep_count;
	size_t sweep_capacity;

	/* Every chosen block that was within the limit when it was scored. */
	ScoredBlock *scored;
	size_t scored_count;
	size_t scored_capacity;
	Scores scores;
} Spans;

extern Spans spans_create(Run *run, const SubsequenceMethods *methods, Limits *limits,
                          uint32_t query_length);
extern void spans_release(Spans *spans);

/* Chooses the blocks that the bits stand for, counted from the first. */
extern void spans_choose(Spans *spans, uint32_t first_block, uint64_t bits);
extern void spans_choose_all(Spans *spans, uint32_t first_block, uint32_t end_block);

/* Scores the chosen blocks, and leaves none chosen. */
extern void spans_score(Spans *spans);

/* Gives the limits a sighting from each span that was within them when it was last scored. */
extern void spans_sight(Spans *spans);

/* Gets sightings from an even sample of about this share of the stream. Returns the true share. */
extern double spans_sample(Spans *spans, double share);

/* Ends the scoring, and gives all that is within the limits. It lasts as long as the spans. */
extern Scores spans_scores(Spans *spans);

#endif
