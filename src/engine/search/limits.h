/*
 * The costs above which a subsequence search looks for no match.
 *
 * They start at the query's bound, and fall as good matches turn up in parts of the stream. That
 * makes them guesses: a part says little about the rest, and one better match can displace several.
 * So they err on the high side, and are checked against the final matches.
 */
#ifndef GPUSDTW_LIMITS_H
#define GPUSDTW_LIMITS_H

#include "engine/search/run.h"

/* A place that probably holds a match of its own, at no more than this cost. */
typedef struct Sighting
{
	float cost;
	uint32_t column;
} Sighting;

typedef struct Limits
{
	const Run *run;
	float bound;
	float highest;
	float *of_rows; /* NULL unless they are divided by row */
	float *of_stretches;
	bool are_certain; /* each sighting is sure to give a match of its own, so they are no guesses */

	Sighting *sightings;
	size_t count;
	size_t capacity;
} Limits;

/* For one of the planned queries. */
extern Limits limits_create(const Run *run, uint32_t query);
extern void limits_release(Limits *limits);

/* Gives each row a limit of its own, where only per_row bounds the matches. For a plan of one
 * query. */
extern void limits_divide_by_row(Limits *limits);

/* The limit for a match that touches the columns [from, to). */
extern float limit_between(const Limits *limits, uint32_t from, uint32_t to);

/* The same for each stretch of a walk, until the next call. NULL if every row has the highest. */
extern const float *limits_of_stretches(Limits *limits);

extern void limits_note(Limits *limits, Sighting sighting);

/* Takes the least of these blocks' minima as a sighting. */
extern void limits_note_blocks(Limits *limits, uint32_t first_block, uint32_t count,
                               const float *minima);

/* The sightings so far must come from about this share of the stream, spread evenly over it. */
extern void limits_tighten(Limits *limits, double share);

/*
 * Returns whether the run's matches from first_match on, which were found within the limits of the
 * planned queries, are all that the bounds would give. If not, it takes them back.
 */
extern bool limits_confirm(Run *run, const Limits *limits, uint32_t first_match);

#endif
