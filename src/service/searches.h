/* The searches in progress. A leader's connections and those of its workers share one. */
#ifndef GPUSDTW_SEARCHES_H
#define GPUSDTW_SEARCHES_H

#include <sys/queue.h>

#include "service/protocol.h"
#include "service/thread_pool.h"

/* One connection's place in a search. */
typedef struct Member
{
	LIST_ENTRY(Member) link;
	int32_t reader;
} Member;

typedef struct ActiveSearch
{
	LIST_ENTRY(ActiveSearch) link;
	uint64_t serial; /* never 0, and never used again */
	uint32_t max_cores;
	LIST_HEAD(, Member) members;
	_Atomic uint32_t readers; /* the different ones among those */
	HelperBudget helpers;
	Progress progress;
} ActiveSearch;

/* Returns NULL if there is no memory. */
extern ActiveSearch *searches_enter(const Begin *begin, Member *member);
extern void searches_leave(ActiveSearch *search, Member *member);

extern void searches_job_began(ActiveSearch *search, bool on_gpu, double cells);

/* Moves these of its running cells to those that are done. */
extern void searches_job_advanced(ActiveSearch *search, double cells);

/* rows_done is 0 if the job gave no result. */
extern void searches_job_ended(ActiveSearch *search, double cells, uint32_t rows_done);

extern void searches_count_own_work(ActiveSearch *search, OwnWork done);

/* Returns how many it wrote. */
extern size_t searches_list(Progress *list, size_t capacity);

#endif
