/*
 * What is known, for one contest, about the windows that end in each block of the stream.
 *
 * Each rival that has a score in a block bids for it. Until its windows there are traced, that
 * score is a lower bound for them all, so only the rivals that might win a block are ever traced.
 * A window has one possible start, so taking a match just rules out those that overlap it, and
 * nothing is traced twice.
 */
#ifndef GPUSDTW_BIDS_H
#define GPUSDTW_BIDS_H

#include "engine/search/ledger.h"
#include "engine/search/rivals.h"

typedef struct Auction Auction;

typedef struct Bids
{
	const Rivals *rivals;
	const Limits *limits;
	Scores scores;      /* the least of any rival */
	Auction **auctions; /* for each of those scores; NULL until its block matters */
} Bids;

/* The rivals must have their scores. */
extern Bids bids_create(const Rivals *rivals, const Limits *limits);
extern void bids_release(const Bids *bids);

/*
 * The first of the windows that end in [from, to), by cost, end, start and rival. The columns must
 * be of one scored block and one row. The cell's start is START_UNTRACED if its cost is a bound.
 */
extern Cell bids_best(Bids *bids, uint32_t from, uint32_t to, uint32_t *column, uint32_t *rival);

/* For the rival's untraced windows that end in [from, to), of which the first ends at `from`. */
extern Trace bids_trace_for(Bids *bids, uint32_t rival, uint32_t from, uint32_t to);

/* Computes such traces, and reorders them. */
extern void bids_trace(Bids *bids, Trace *traces, size_t count);

/* Rules out every window that shares a column with [from, to), in the row that ends at row_end. */
extern void bids_take(Bids *bids, uint32_t from, uint32_t to, uint32_t row_end);

#endif
