/* A series' recent rows, laid out as samples: which may start a match, and which are final. */
#ifndef GPUSDTW_TAIL_H
#define GPUSDTW_TAIL_H

#include "engine/search/alerts.h"
#include "pg/search/request.h"
#include "pg/time/timeline.h"

typedef struct Tail
{
	bool has_news;    /* a row after the bookmark; if not, the rest is empty */
	Time latest;      /* of any row */
	LaidSeries laid;  /* empty if no sample comes after the bookmark */
	uint32 first;     /* the first element at which a match may start */
	uint32 final;     /* no later row can change the values of this many elements */
	bool is_complete; /* all are final, and no match can go on past them */

	Timeline *timeline;
	SampleGroup group; /* in order, with one sample for each row or each point that has readings */
	char *end_at;      /* if it is complete: the new done_at, or NULL if that stays */

	/* Only on a grid. */
	Time *rows; /* the point of each, in order, whether it is a reading or not */
	size_t row_count;
	bool has_channels_apart; /* a point's channels may come in different rows */
} Tail;

/*
 * Uses up the rows of a series whose bookmark is at `done`, and forgets the timeline's last series.
 * The width is that of 'sliding', or else 0.
 */
extern Tail tail_lay_out(Timeline *timeline, SampleGroup *group, const Time *done, uint32 width,
                         bool flush);

/* The first element after the time, or at it if that is included. It may be the tail's length. */
extern uint32 tail_find(const Tail *tail, Time time, bool is_included);

/* The last sample that is at or before the element. */
extern size_t tail_sample_at(const Tail *tail, uint32 element);

/* In any channel. */
extern bool tail_is_gap(const Tail *tail, uint32 element);

/* The first element whose time is later than this one's. */
extern uint32 tail_after(const Tail *tail, uint32 element);

/* The latest done_at that lets a match start at this element, or NULL if the old one stays. */
extern char *tail_done_at(const Tail *tail, uint32 next_start);

/*
 * The scan has the final samples from the tail's first, and none from `end` on. They are in the
 * current memory context.
 */
extern AlertScan score_tail(const Request *request, const Tail *tail, uint32 end);

#endif
