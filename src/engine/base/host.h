/*
 * What the engine needs from the program that it runs in.
 *
 * Errors leave by longjmp, in a backend and in the service alike. So the host owns all the
 * memory that it gives out, and takes it back when the job is over.
 */
#ifndef GPUSDTW_HOST_H
#define GPUSDTW_HOST_H

#include <stdbool.h>
#include <stddef.h>

typedef enum Failure
{
	FAILURE_NONE,
	FAILURE_CANCELLED,
	FAILURE_MEMORY,
	FAILURE_DEVICE,
	FAILURE_TOO_MANY_MATCHES,
	FAILURE_PROTOCOL,
	FAILURE_INVARIANT
} Failure;

/* A task may call keep_going, and nothing else of its host. */
typedef void (*Task)(void *argument, size_t index);

typedef struct Host Host;
struct Host
{
	/* As realloc, but it never returns NULL. */
	void *(*resize)(Host *host, void *memory, size_t size);
	void (*release)(Host *host, void *memory);

	/* Called every few milliseconds. It cancels the job by returning false, or not at all. */
	bool (*keep_going)(Host *host);

	/* Does not return. */
	void (*fail)(Host *host, Failure failure, const char *message);

	/* Runs task(argument, 0 .. count - 1) on up to `threads` threads. Unused if that is 1. */
	void (*spread)(Host *host, Task task, void *argument, size_t count);
	unsigned threads;
};

#define QUOTED(text) #text
#define QUOTED_VALUE(macro) QUOTED(macro)

/*
 * States an invariant that exactness rests on. It is checked in every build, and fails the job
 * rather than the process, since an error is better than a wrong answer. So it belongs outside the
 * loops over cells, and a Task may not use it.
 */
#define HOST_ASSERT(host, condition)                                                               \
	((condition) ? (void) 0                                                                        \
	             : (host)->fail(host, FAILURE_INVARIANT,                                           \
	                            __FILE__ ":" QUOTED_VALUE(__LINE__) ": " #condition))

static inline void *
host_allocate(Host *host, size_t count, size_t size)
{
	return host->resize(host, NULL, count * size);
}

/* Returns the array, with room for at least `count` elements. */
static inline void *
host_reserve(Host *host, void *array, size_t *capacity, size_t count, size_t size)
{
	if (count <= *capacity)
		return array;
	*capacity = count > 2 * *capacity + 8 ? count : 2 * *capacity + 8;
	return host->resize(host, array, *capacity * size);
}

static inline void
host_release(Host *host, void *memory)
{
	if (memory != NULL)
		host->release(host, memory);
}

static inline void
host_check(Host *host)
{
	if (!host->keep_going(host))
		host->fail(host, FAILURE_CANCELLED, "the search was cancelled");
}

static inline void
host_spread(Host *host, Task task, void *argument, size_t count)
{
	if (host->threads > 1 && count > 1)
		host->spread(host, task, argument, count);
	else
		for (size_t index = 0; index < count; index++)
			task(argument, index);
}

#endif
