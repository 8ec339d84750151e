/*
 * What is known, for one query, about the best match that ends at each column of the stream.
 *
 * Every cost here is a lower bound: a column starts with its block's minimum, and taking a match
 * only raises the others. A cell with a plain start is exact unless a taken column lies on its
 * path. Only blocks that were written to use memory.
 */
#ifndef GPUSDTW_LEDGER_H
#define GPUSDTW_LEDGER_H

#include "engine/search/scores.h"
#include "engine/search/trace.h"

/* It has the START_BEFORE bit, and is no column. */
#define START_UNTRACED UINT32_MAX

typedef struct PageSlot PageSlot;

typedef struct Ledger
{
	Host *host;
	Scores scores;
	PageSlot *slots; /* a hash table on the block's number */
	size_t page_count;
	size_t slot_count;
} Ledger;

/* The first cheapest cell of [from, to), which must lie in one block. */
extern Cell ledger_best(const Ledger *ledger, uint32_t from, uint32_t to, uint32_t *column);

extern void ledger_record(Ledger *ledger, uint32_t from, uint32_t to, const Cell *cells);

/*
 * A sequel is a fresh trace from just after a match, made before that match is taken. The ledger
 * holds it back until then.
 */
extern bool ledger_has_sequel(const Ledger *ledger, uint32_t from);
extern void ledger_hold_sequel(Ledger *ledger, uint32_t from, uint32_t to, const Cell *cells);

extern void ledger_take(Ledger *ledger, uint32_t from, uint32_t to);

/* The start of the run of free columns that ends at `to`, or `from` if it starts earlier. */
extern uint32_t ledger_free_since(const Ledger *ledger, uint32_t from, uint32_t to);

/* The end of the run of free columns that starts at `from`, or `to` if it ends later. */
extern uint32_t ledger_free_until(const Ledger *ledger, uint32_t from, uint32_t to);

extern void ledger_release(Ledger *ledger);

#endif
