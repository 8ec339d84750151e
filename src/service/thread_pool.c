#include "service/thread_pool.h"

#include <pthread.h>
#include <sys/queue.h>

#include "cpu/base/cores.h"

typedef struct Spread
{
	TAILQ_ENTRY(Spread) link; /* while it has tasks that nobody has begun */
	HelperBudget *budget;
	Task task;
	void *argument;
	size_t count;
	size_t begun;
	size_t finished;
	pthread_cond_t all_finished;
} Spread;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_tasks = PTHREAD_COND_INITIALIZER;
static pthread_once_t helpers_started = PTHREAD_ONCE_INIT;
static TAILQ_HEAD(, Spread) spreads = TAILQ_HEAD_INITIALIZER(spreads);

bool
thread_start(void *(*work)(void *), void *argument)
{
	pthread_t thread;

	return pthread_create(&thread, NULL, work, argument) == 0 && pthread_detach(thread) == 0;
}

/* Called and left with the lock held. The spread goes to the back, so that searches take turns. */
static void
run_next_task(Spread *spread)
{
	size_t index = spread->begun++;

	TAILQ_REMOVE(&spreads, spread, link);
	if (spread->begun < spread->count)
		TAILQ_INSERT_TAIL(&spreads, spread, link);
	pthread_mutex_unlock(&lock);
	spread->task(spread->argument, index);
	pthread_mutex_lock(&lock);
	if (++spread->finished == spread->count)
		pthread_cond_signal(&spread->all_finished);
}

static void *
help(void *unused)
{
	pthread_mutex_lock(&lock);
	for (;;)
	{
		Spread *spread = TAILQ_FIRST(&spreads);

		while (spread != NULL && spread->budget->busy >= spread->budget->limit)
			spread = TAILQ_NEXT(spread, link);
		if (spread == NULL)
		{
			pthread_cond_wait(&has_tasks, &lock);
			continue;
		}
		spread->budget->busy++;
		run_next_task(spread);
		spread->budget->busy--;
	}
	return NULL;
}

/* Fewer helpers than cores only makes jobs slower, so a failure to start one is ignored. */
static void
start_helpers(void)
{
	for (int helper = 1; helper < usable_cores(); helper++)
		thread_start(help, NULL);
}

void
thread_pool_spread(HelperBudget *budget, Task task, void *argument, size_t count)
{
	Spread spread = {.budget = budget,
	                 .task = task,
	                 .argument = argument,
	                 .count = count,
	                 .all_finished = PTHREAD_COND_INITIALIZER};

	pthread_once(&helpers_started, start_helpers);
	pthread_mutex_lock(&lock);
	TAILQ_INSERT_TAIL(&spreads, &spread, link);
	for (size_t woken = 1; woken < count && (int) woken <= budget->limit - budget->busy; woken++)
		pthread_cond_signal(&has_tasks);
	while (spread.begun < count)
		run_next_task(&spread);
	while (spread.finished < count)
		pthread_cond_wait(&spread.all_finished, &lock);
	pthread_mutex_unlock(&lock);
	pthread_cond_destroy(&spread.all_finished);
} /* NOLINT(clang-analyzer-core.StackAddressEscape): its last task took it off the list */
