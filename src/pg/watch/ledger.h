/*
 * What a standing query remembers of one series: how far it has searched, and the gaps behind that
 * which may still be filled.
 *
 * A match that has a row of a gap in it is new, whenever that row arrives. So a gap needs no record
 * of what was searched around it, but only of the nearest alerts, which the match must not overlap.
 */
#ifndef GPUSDTW_LEDGER_H
#define GPUSDTW_LEDGER_H

#include "utils/jsonb.h"

#include "pg/source/follower.h"

#define MOST_OPEN_GAPS 16

/* Each call counts the rows in a gap, as where one of several metrics is missing, up to this. */
#define MOST_ROWS_IN_GAP 1000

typedef enum OpeningKind
{
	OPENING_GAP,
	OPENING_HOLE,      /* it is bridged, but was a part of a gap, or is as long as one */
	OPENING_UNFINISHED /* rows have arrived in it, whose matches have not all settled */
} OpeningKind;

/* The holes up to a time may be bridged once these writers have ended. */
typedef struct Hold
{
	Moment seen_to;
	const char *writers; /* as in writers.h */
} Hold;

/* The times strictly between two, in which rows may still start an alert. */
typedef struct Opening
{
	OpeningKind kind;
	Moment after;
	Moment before;
	int64 rows;          /* that it had when it was last searched */
	Moment alerted_to;   /* the end of the last alert before it */
	Moment alerted_from; /* the start of the first alert after it */
	Hold hold;
} Opening;

typedef struct Ledger
{
	Timeline *timeline;
	MemoryContext context;
	Opening tail;    /* after done_at */
	List *openings;  /* the others, from the one that was least recently opened or written into */
	Moment since;    /* of the call that began the series; no match starts before it */
	bool is_changed; /* in more than done_at */
} Ledger;

/*
 * Either may be NULL. With no state, as 0.2.0 or the user leaves a row, nothing up to done_at is
 * open. The ledger lives in the current memory context.
 */
extern Ledger *ledger_parse(Timeline *timeline, const char *done_at, Jsonb *state);
extern char *ledger_print_state(Ledger *ledger);

/* These keep the text in the ledger's memory. They take and give NULL for a moment that is not set.
 */
extern Moment ledger_parse_moment(const Ledger *ledger, const char *text);
extern const char *ledger_print_moment(const Ledger *ledger, Moment *moment);

/* Whether both are set, and the first is the earlier. */
extern bool is_earlier(const Ledger *ledger, const Moment *a, const Moment *b);

/* These move the moment to the other, if that is later, or earlier. One that is not set is the
 * earliest. */
extern bool raise_moment(const Ledger *ledger, Moment *moment, Moment other);
extern void lower_moment(const Ledger *ledger, Moment *moment, Moment other);

/* Adds a copy, and may forget an older one of its kind. */
extern Opening *ledger_add(Ledger *ledger, const Opening *opening);
extern void ledger_remove(Ledger *ledger, Opening *opening);

/* Whether some of its time is in a gap or a hole already. */
extern bool ledger_overlaps(const Ledger *ledger, const Opening *opening);

extern void ledger_note_alert(Ledger *ledger, Moment start, Moment end);

#endif
