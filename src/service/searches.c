#include "service/searches.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, ActiveSearch) searches;
static uint64_t last_serial;

/*
 * Each connection keeps one core busy: its reader's, or its own thread's while the reader waits.
 * The member must not be listed.
 */
static void
count_connection(ActiveSearch *search, const Member *member, int change)
{
	const Member *other;

	LIST_FOREACH (other, &search->members, link)
		if (other->reader == member->reader)
			break;
	if (other == NULL)
		search->readers += change;
	search->progress.connections += change;
	search->helpers.limit = (int) search->max_cores - (int) search->progress.connections;
}

ActiveSearch *
searches_enter(const Begin *begin, Member *member)
{
	SearchId id = begin->search;
	ActiveSearch *search;

	pthread_mutex_lock(&lock);
	LIST_FOREACH (search, &searches, link)
		if (search->progress.search.pid == id.pid && search->progress.search.started == id.started)
			break;
	if (search == NULL && (search = calloc(1, sizeof(ActiveSearch))) != NULL)
	{
		search->serial = ++last_serial;
		search->max_cores = begin->max_cores;
		search->progress.search = id;
		LIST_INSERT_HEAD(&searches, search, link);
	}
	if (search != NULL)
	{
		member->reader = begin->reader;
		count_connection(search, member, 1);
		LIST_INSERT_HEAD(&search->members, member, link);
	}
	pthread_mutex_unlock(&lock);
	return search;
}

void
searches_leave(ActiveSearch *search, Member *member)
{
	pthread_mutex_lock(&lock);
	LIST_REMOVE(member, link);
	count_connection(search, member, -1);
	if (search->progress.connections == 0)
	{
		LIST_REMOVE(search, link);
		free(search);
	}
	pthread_mutex_unlock(&lock);
}

void
searches_job_began(ActiveSearch *search, bool on_gpu, double cells)
{
	pthread_mutex_lock(&lock);
	search->progress.on_gpu = on_gpu;
	search->progress.cells_running += cells;
	pthread_mutex_unlock(&lock);
}

void
searches_job_advanced(ActiveSearch *search, double cells)
{
	pthread_mutex_lock(&lock);
	search->progress.cells_running -= cells;
	search->progress.cells_done += cells;
	pthread_mutex_unlock(&lock);
}

void
searches_job_ended(ActiveSearch *search, double cells, uint32_t rows_done)
{
	pthread_mutex_lock(&lock);
	search->progress.cells_running -= cells;
	search->progress.cells_done += rows_done > 0 ? cells : 0;
	search->progress.rows_done += rows_done;
	pthread_mutex_unlock(&lock);
}

void
searches_count_own_work(ActiveSearch *search, OwnWork done)
{
	pthread_mutex_lock(&lock);
	search->progress.cells_done += done.cells;
	search->progress.rows_done += done.rows;
	pthread_mutex_unlock(&lock);
}

size_t
searches_list(Progress *list, size_t capacity)
{
	const ActiveSearch *search;
	size_t count = 0;

	pthread_mutex_lock(&lock);
	LIST_FOREACH (search, &searches, link)
		if (count < capacity)
			list[count++] = search->progress;
	pthread_mutex_unlock(&lock);
	return count;
}
