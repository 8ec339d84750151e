/* The places in a tail where rows may be missing. */
#ifndef GPUSDTW_BREAKS_H
#define GPUSDTW_BREAKS_H

#include "pg/source/follower.h"
#include "pg/watch/tail.h"

/*
 * A gap, or else a hole, which a search bridges. Without a grid, a hole is a step that is over 1.5
 * times the shortest of the 15 before it. On a grid, it is any point that lacks a reading,
 * and such a step between rows that are closer together than the points.
 */
typedef struct Break
{
	Moment after;   /* it is not set before a series' first row */
	Moment before;  /* it is not set if a channel has fallen silent */
	uint32 element; /* the first that a row there could change */
	bool is_gap;
	bool is_long;  /* a hole that is no outage only because other long steps came just before it */
	bool has_room; /* for rows; otherwise it only shows that a point may lack some */
	int64 rows;    /* between its ends, which have only the other channels */
} Break;

typedef void (*BreakVisitor)(void *argument, const Break *found);

/* Gives those that end after the time, or after the tail's first element, in order of time. */
extern void visit_breaks(const Tail *tail, Moment after, BreakVisitor visit, void *argument);

#endif
