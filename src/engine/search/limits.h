/*
 * The costs above which a pruned search looks for no match.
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
	float *of_rows; /* where only per_row bounds the matches; otherwise NULL */
	float *of_stretches;

	Sighting *sightings;
	size_t count;
	size_t capacity;
} Limits;

extern Limits limits_create(const Run *run, float bound);
extern void limits_release(Limits *limits);

/* The limit for a match that touches the columns [from, to). */
extern float limit_between(const Limits *limits, uint32_t from, uint32_t to);

/* The same for each stretch of a walk, until the next call. NULL if every row has the highest. */
extern const float *limits_of_stretches(Limits *limits);

extern void limits_note(Limits *limits, Sighting sighting);

/* The sightings so far must come from about this share of the stream, spread evenly over it. */
extern void limits_tighten(Limits *limits, double share);

/* Whether these matches, found within the limits, are also all that the bound would give. */
extern bool limits_held(const Limits *limits, const Match *matches, size_t count);

#endif
