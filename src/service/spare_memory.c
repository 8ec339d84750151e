#include "service/spare_memory.h"

#include <malloc.h>
#include <unistd.h>

#include "service/staging.h"
#include "service/thread_pool.h"

/* Memory goes back to the system at most twice this long after its last use. */
#define SPARE_SECONDS 20

/* This does not wait for the service to be idle, because one small client could prevent that. */
static void *
give_back(void *unused)
{
	for (;;)
	{
		sleep(SPARE_SECONDS);
		staging_free_unused(SPARE_SECONDS);
		malloc_trim(0);
	}
	return NULL;
}

bool
spare_memory_start(void)
{
	/* Each job would otherwise fault its buffers in afresh. */
	mallopt(M_MMAP_THRESHOLD, 32 << 20);
	mallopt(M_TRIM_THRESHOLD, 512 << 20);

	/* malloc_trim leaves the top of every arena but the first. */
	mallopt(M_ARENA_MAX, 1);
	return thread_start(give_back, NULL);
}
