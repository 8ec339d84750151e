/* The search of one shard of a source with times: what is sent to it, and what comes back. */
#ifndef GPUSDTW_TIMED_SHARD_H
#define GPUSDTW_TIMED_SHARD_H

#include "pg/search/result_rows.h"

/* The aggregate takes the key, the time, the request and the reading, and then the values. */
#define TIMED_SHARD_FIXED_ARGUMENTS 4

/* The filter's values, the reading, and the request. A reading is the call's arguments about times,
 * and for timed_share_search also those that choose the table and its rows.
 */
extern ParamListInfo timed_shard_parameters(const TimedTable *table, ParamListInfo values,
                                            const Request *request, bool is_for_share);

/* Rows that hold whole series, on a shard or in a parallel reader. */
typedef struct ShardRows
{
	const Request *request;
	const bytea *reading;
	TupleDesc columns; /* the key, the time, and the rest */
	Tuplestorestate *rows;

	size_t byte_limit;     /* as in BestMatches */
	SharedCutoffs *shared; /* likewise */
	bool is_counted;       /* an earlier answer has counted this process as a reader */
} ShardRows;

/* Returns the answer: the best matches, with their positions and times. */
extern bytea *timed_shard_search(const ShardRows *state);

/* The same for a share of the keys of a table of readings, which it reads itself. */
extern bytea *timed_share_search(const ShardRows *state, Share share);

/* No match is taken until it is certain that no answer has overflowed. */
typedef struct TimedAnswers
{
	MemoryContext context;
	TimedTable *table; /* it learns what was seen of its rows, for the notices about them */
	List *list;
	size_t bytes;
	bool overflowed;
} TimedAnswers;

/* Returns that answer's matches. */
extern const BestMatches *timed_answers_keep(TimedAnswers *answers, const bytea *sent);

/* Adds their matches to `rows`, and their statistics to `best`. */
extern void timed_answers_take(const TimedAnswers *answers, BestMatches *best, ResultRows *rows);

#endif
