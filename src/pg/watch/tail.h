/* A series' recent rows, laid out as samples: which may start a match, and which are final. */
#ifndef GPUSDTW_TAIL_H
#define GPUSDTW_TAIL_H

#include "engine/search/alerts.h"
#include "pg/search/request.h"
#include "pg/time/timeline.h"

typedef struct Tail
{
	LaidSeries laid;  /* empty if no sample comes after the bookmark */
	uint32 first;     /* the first element after the bookmark */
	uint32 final;     /* no later row can change the values of this many elements */
	bool is_complete; /* all are final, and no match can go on past them */

	Timeline *timeline;
	SampleGroup group; /* in order, with one sample for each row or each point that has readings */
	char *end_at;      /* if it is complete: the new done_at, or NULL if that stays */
} Tail;

/*
 * Uses up the rows of a series whose bookmark is at `done`, and forgets the timeline's last series.
 * Under 'sliding', the samples at the end of a series depend on whether any follow, even after a
 * gap.
 */
extern Tail tail_lay_out(Timeline *timeline, SampleGroup *group, const Time *done, bool is_sliding,
                         bool flush);

/* The first element whose time is later than this one's. */
extern uint32 tail_after(const Tail *tail, uint32 element);

/* The latest done_at that lets a match start at this element, or NULL if the old one stays. */
extern char *tail_done_at(const Tail *tail, uint32 next_start);

/* The scan's samples begin at the tail's first. They are in the current memory context. */
extern AlertScan score_tail(const Request *request, const Tail *tail, Rounding *rounding);

#endif
