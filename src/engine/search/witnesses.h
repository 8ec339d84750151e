/*
 * The limits of a window search, which are certain.
 *
 * A match rules out only the windows that overlap it. So of windows that are twice the contest's
 * greatest length apart, or in different rows, it rules out at most one. If there are k such
 * witnesses, the k-th match costs no more than the dearest of them.
 */
#ifndef GPUSDTW_WITNESSES_H
#define GPUSDTW_WITNESSES_H

#include "engine/search/rivals.h"

typedef struct Witnesses
{
	Limits limits; /* a sighting's column is its window's end, or a later one of the same block */
	const Rivals *rivals;
	size_t heard; /* the sightings that the limits have taken into account */

	/* Once the limit is 0, a later tie cannot win. */
	uint32_t losing_rank;   /* k matches come before any in a row of this rank or more */
	uint32_t *last_columns; /* unless NULL, for each row: no match that starts later is wanted */
} Witnesses;

extern Witnesses witnesses_create(const Rivals *rivals);
extern void witnesses_release(Witnesses *witnesses);

/* Whether the search wants few enough matches for its limits to fall. */
extern bool witnesses_can_tell(const Witnesses *witnesses);

/* These take multiplied costs. */
extern void witnesses_add(Witnesses *witnesses, Sighting window);
extern void witnesses_add_block(Witnesses *witnesses, ScoredBlock block, uint32_t window_length);

/* Lowers the limits by what has been added. */
extern void witnesses_hear(Witnesses *witnesses);

/* The first column from this one on where a wanted window may start, if the limit is 0. */
extern uint32_t skip_settled_columns(const Witnesses *witnesses, uint32_t column);

/* Keeps cheap ones that are far enough apart to be witnesses, in order. Returns their number. */
extern size_t thin_sightings(const Witnesses *witnesses, Sighting *sightings, size_t count);

#endif
