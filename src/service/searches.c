#include "service/searches.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, ActiveSearch) searches;
static uint64_t last_serial;

/* Each connection keeps one core busy: its reader's, or its own thread's while the reader waits. */
static void
count_connection(ActiveSearch *search, int change)
{
	search->progress.connections += change;
	search->helpers.limit = (int) search->max_cores - (int) search->progress.connections;
}

ActiveSearch *
searches_enter(SearchId id, uint32_t max_cores)
{
	ActiveSearch *search;

	pthread_mutex_lock(&lock);
	LIST_FOREACH (search, &searches, link)
		if (search->progress.search.pid == id.pid && search->progress.search.started == id.started)
			break;
	if (search == NULL && (search = calloc(1, sizeof(ActiveSearch))) != NULL)
	{
		search->serial = ++last_serial;
		search->max_cores = max_cores;
		search->progress.search = id;
		LIST_INSERT_HEAD(&searches, search, link);
	}
	if (search != NULL)
		count_connection(search, 1);
	pthread_mutex_unlock(&lock);
	return search;
}

void
searches_leave(ActiveSearch *search)
{
	pthread_mutex_lock(&lock);
	count_connection(search, -1);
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
