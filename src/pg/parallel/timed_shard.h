/* The search of one shard of a source with times: what is sent to it, and what comes back. */
#ifndef GPUSDTW_TIMED_SHARD_H
#define GPUSDTW_TIMED_SHARD_H

#include "pg/search/result_rows.h"

/* The aggregate takes the key, the time, the request and the reading, and then the values. */
#define TIMED_SHARD_FIXED_ARGUMENTS 4

/* The call's arguments about times, with the settings that decide what their text means. */
extern bytea *timed_shard_reading(const TimedTable *table);

typedef struct TimedAnswer
{
	BestMatches *best;
	Location *locations; /* the start and the end of each match, from twice its tag */
} TimedAnswer;

extern TimedAnswer *timed_shard_answer(const bytea *bytes);

#endif
