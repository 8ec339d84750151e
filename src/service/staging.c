#include "service/staging.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/base/clock.h"
#include "service/protocol.h"

#define POOL_BUFFERS 32

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Staging *idle; /* the one that was returned last comes first */
static atomic_int pooled_count;

/* The seals keep either side from shrinking the file under the other, which would crash it. */
static Staging *
create(uint32_t floats)
{
	size_t size = floats * sizeof(float);
	int descriptor = memfd_create("gpusdtw", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	Staging *staging = calloc(1, sizeof(Staging));

	if (descriptor >= 0 && staging != NULL && ftruncate(descriptor, (off_t) size) == 0 &&
	    fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
	{
		staging->descriptor = descriptor;
		staging->capacity = floats;
		staging->floats = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
		if (staging->floats != MAP_FAILED)
			return staging;
	}
	if (descriptor >= 0)
		close(descriptor);
	free(staging);
	return NULL;
}

/* Memory that cannot be unpinned stays mapped, or a later buffer could be mistaken for it. */
static void
destroy(Staging *staging)
{
	if (staging->pinned_by == NULL || staging->pinned_by->unpin(staging->floats))
		munmap(staging->floats, staging->capacity * sizeof(float));
	close(staging->descriptor);
	free(staging);
}

Staging *
staging_borrow(uint32_t floats)
{
	Staging *staging;

	if (floats > STAGING_FLOATS)
		return create(round_up(floats, STAGING_FLOATS));

	pthread_mutex_lock(&lock);
	staging = idle;
	if (staging != NULL)
		idle = staging->next_idle;
	else if ((staging = create(STAGING_FLOATS)) != NULL && pooled_count < POOL_BUFFERS)
	{
		staging->is_pooled = true;
		pooled_count++;
	}
	pthread_mutex_unlock(&lock);
	return staging;
}

void
staging_return(Staging *staging)
{
	if (staging->is_pooled)
	{
		pthread_mutex_lock(&lock);
		staging->returned_at = clock_seconds();
		staging->next_idle = idle;
		idle = staging;
		pthread_mutex_unlock(&lock);
	}
	else
		destroy(staging);
}

void
staging_free_unused(double seconds)
{
	Staging **link = &idle;
	Staging *unused;

	pthread_mutex_lock(&lock);
	while (*link != NULL && clock_seconds() - (*link)->returned_at < seconds)
		link = &(*link)->next_idle;
	unused = *link;
	*link = NULL;
	pthread_mutex_unlock(&lock);

	for (Staging *next; unused != NULL; unused = next)
	{
		next = unused->next_idle;
		destroy(unused);
		pooled_count--;
	}
}

void
staging_pin(Staging *staging, const GpuLibrary *library)
{
	if (staging->is_pooled && staging->pinned_by == NULL &&
	    library->pin(staging->floats, staging->capacity * sizeof(float)))
		staging->pinned_by = library;
}

size_t
staging_pool_bytes(void)
{
	return (size_t) pooled_count * STAGING_FLOATS * sizeof(float);
}
