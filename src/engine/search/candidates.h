/*
 * The places where one query's next match may end, cheapest first.
 *
 * A candidate stands for the part of one row that lies in one block. Most blocks never matter,
 * so they are let into the queue only when everything cheaper is used up.
 */
#ifndef GPUSDTW_CANDIDATES_H
#define GPUSDTW_CANDIDATES_H

#include "engine/search/run.h"
#include "engine/search/scores.h"

/* The first three fields are its order, and a lower bound on that of any match it holds. */
typedef struct Candidate
{
	float cost;
	uint32_t rank;
	uint32_t end; /* within the row */
	uint32_t row;
} Candidate;

typedef struct Candidates
{
	const Run *run;
	Scores scores;
	float bound;
	uint32_t *row_matches; /* taken so far from each row; NULL unless per_row is set */
	float admitted;        /* every block that costs this or less has been queued */
	uint64_t next_intake;  /* how many blocks to let in next */
	Candidate *heap;
	size_t count;
	size_t capacity;
} Candidates;

extern Candidates candidates_create(const Run *run, Scores scores, float bound);

extern void candidates_release(Candidates *candidates);

static inline bool
row_is_full(const Candidates *candidates, uint32_t row)
{
	return candidates->row_matches != NULL &&
	       candidates->row_matches[row] == candidates->run->job->options.per_row;
}

/* Returns false when none is left within the bound. */
extern bool candidates_pop(Candidates *candidates, Candidate *best);
extern void candidates_push(Candidates *candidates, Candidate candidate);

static inline bool
candidate_precedes(Candidate a, Candidate b)
{
	if (a.cost != b.cost)
		return a.cost < b.cost;
	return a.rank != b.rank ? a.rank < b.rank : a.end < b.end;
}

#endif
