#include "service/cache.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define MAX_SLAB_BYTES ((size_t) 128 << 20)
#define MIN_SLABS 16
#define DEFAULT_SHARE 4 /* of the GPU's memory */

/* TOAST numbers its values in sequence, so they spread evenly over the trees. */
#define TREES 65521

#define IDS_AHEAD 8

typedef struct Entry
{
	ValueId id; /* first, so that an id serves as a key */
	struct Entry *next_in_slab;
	struct Slab *slab;
	float *samples;
	Shape shape;
} Entry;

typedef struct Slab
{
	TAILQ_ENTRY(Slab) link; /* least recently used first */
	char *memory;
	size_t size;
	size_t used;
	size_t holds;
	uint64_t last_search;
	Entry *entries;
} Slab;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const GpuLibrary *library;
static size_t default_limit;
static size_t limit;
static size_t total_bytes;
static size_t total_rows;
static void *trees[TREES]; /* of entries, for tsearch */
static TAILQ_HEAD(, Slab) slabs = TAILQ_HEAD_INITIALIZER(slabs);
static Slab *open_slab; /* where the next row goes */

static int
compare_ids(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(ValueId));
}

static void **
tree_of(const ValueId *id)
{
	return &trees[id->value % TREES];
}

static Entry *
find(const ValueId *id)
{
	Entry **found = tfind(id, tree_of(id), compare_ids);

	return found != NULL ? *found : NULL;
}

/* Finding an entry mostly waits for memory, so this fetches a later one meanwhile. */
static Entry *
find_in_turn(const ValueId *ids, size_t at, size_t count)
{
	Entry *const *next_root = at + IDS_AHEAD < count ? *tree_of(&ids[at + IDS_AHEAD]) : NULL;

	if (next_root != NULL)
		__builtin_prefetch(*next_root);
	return find(&ids[at]);
}

static bool
hold(Holds *holds, Slab *slab)
{
	if (holds->count > 0 && holds->slabs[holds->count - 1] == slab)
		return true;
	if (holds->count == holds->capacity)
	{
		Slab **grown = reallocarray(holds->slabs, 2 * holds->capacity + 8, sizeof(Slab *));

		if (grown == NULL)
			return false;
		holds->slabs = grown;
		holds->capacity = 2 * holds->capacity + 8;
	}
	holds->slabs[holds->count++] = slab;
	slab->holds++;
	slab->last_search = holds->search;
	TAILQ_REMOVE(&slabs, slab, link);
	TAILQ_INSERT_TAIL(&slabs, slab, link);
	return true;
}

static void
empty_slab(Slab *slab)
{
	for (Entry *entry = slab->entries, *next; entry != NULL; entry = next)
	{
		next = entry->next_in_slab;
		tdelete(entry, tree_of(&entry->id), compare_ids);
		free(entry);
		total_rows--;
	}
	slab->entries = NULL;
	slab->used = 0;
}

/*
 * Evicts until the cache has at most `target` bytes, if it can. A slab of `wanted` bytes is
 * emptied and returned instead, since freeing GPU memory waits for every running kernel.
 */
static Slab *
evict(size_t target, uint64_t spared_search, size_t wanted)
{
	for (Slab *slab = TAILQ_FIRST(&slabs), *next; slab != NULL && total_bytes > target; slab = next)
	{
		next = TAILQ_NEXT(slab, link);
		if (slab->holds > 0 || (spared_search != 0 && slab->last_search == spared_search))
			continue;
		empty_slab(slab);
		if (slab->size == wanted)
			return slab;
		if (slab == open_slab)
			open_slab = NULL;
		TAILQ_REMOVE(&slabs, slab, link);
		total_bytes -= slab->size;
		library->release(slab->memory);
		free(slab);
	}
	return NULL;
}

static Slab *
new_slab(size_t size, uint64_t search)
{
	Slab *slab = size <= limit ? evict(limit - size, search, size) : NULL;

	if (slab != NULL || total_bytes + size > limit || (slab = calloc(1, sizeof(Slab))) == NULL)
		return slab;
	slab->size = size;
	slab->memory = library->allocate(size);
	if (slab->memory == NULL)
	{
		free(slab);
		return NULL;
	}
	TAILQ_INSERT_TAIL(&slabs, slab, link);
	total_bytes += size;
	return slab;
}

/* Returns NULL if there is no room. */
static Slab *
slab_with_room(size_t size, uint64_t search)
{
	size_t usual = limit / MIN_SLABS < MAX_SLAB_BYTES ? limit / MIN_SLABS : MAX_SLAB_BYTES;

	if (open_slab != NULL && open_slab->size - open_slab->used >= size)
		return open_slab;
	if (size > usual / 4)
		return new_slab(size, search);
	open_slab = new_slab(usual, search);
	return open_slab;
}

void
cache_init(const GpuLibrary *gpu_library, size_t gpu_memory)
{
	library = gpu_library;
	default_limit = gpu_memory / DEFAULT_SHARE;
}

bool
cache_resize(int32_t megabytes)
{
	pthread_mutex_lock(&lock);
	limit = megabytes < 0 ? default_limit : (size_t) megabytes << 20;
	evict(limit, 0, 0);
	pthread_mutex_unlock(&lock);
	return megabytes != 0;
}

void
cache_clear(void)
{
	pthread_mutex_lock(&lock);
	evict(0, 0, 0);
	pthread_mutex_unlock(&lock);
}

void
cache_look_up(Holds *holds, const ValueId *ids, size_t count, Shape *shapes)
{
	pthread_mutex_lock(&lock);
	for (size_t at = 0; at < count; at++)
	{
		const Entry *entry = find_in_turn(ids, at, count);

		shapes[at] = entry != NULL && hold(holds, entry->slab) ? entry->shape : (Shape){0, 0};
	}
	pthread_mutex_unlock(&lock);
}

static void
place_new_row(Holds *holds, const Placement *placement, uint32_t row)
{
	size_t size =
		round_up(stored_array(placement->job, row)->length * placement->job->options.channels,
	             ROW_ALIGNMENT) *
		sizeof(float);
	Slab *slab = slab_with_room(size, holds->search);

	if (slab == NULL || !hold(holds, slab))
		return;
	placement->residences[row].samples = (float *) (slab->memory + slab->used);
	placement->slabs[row] = slab;
	slab->used += size;
}

Placement
cache_place(Holds *holds, Host *host, const Job *job, const ValueId *ids)
{
	Placement placement = {job, ids, host_allocate(host, stored_count(job), sizeof(Residence)),
	                       host_allocate(host, stored_count(job), sizeof(Slab *))};
	bool is_complete = true;

	pthread_mutex_lock(&lock);
	for (uint32_t row = 0; row < stored_count(job); row++)
	{
		const Entry *entry = find_in_turn(ids, row, stored_count(job));

		placement.residences[row] = (Residence){NULL, false};
		placement.slabs[row] = NULL;
		if (stored_array(job, row)->offset != ROW_IN_CACHE)
		{
			if (entry == NULL && ids[row].database != 0)
				place_new_row(holds, &placement, row);
		}
		else if (entry != NULL && entry->shape.length == stored_array(job, row)->length &&
		         entry->shape.channels == job->options.channels && hold(holds, entry->slab))
			placement.residences[row] = (Residence){entry->samples, true};
		else
			is_complete = false;
	}
	pthread_mutex_unlock(&lock);
	if (!is_complete)
		host->fail(host, FAILURE_PROTOCOL, "a row is not in the cache");
	return placement;
}

void
cache_publish(const Placement *placement)
{
	pthread_mutex_lock(&lock);
	for (uint32_t row = 0; row < stored_count(placement->job); row++)
	{
		Slab *slab = placement->slabs[row];
		Entry *entry = slab != NULL ? malloc(sizeof(Entry)) : NULL;
		Entry **listed;

		if (entry == NULL)
			continue;
		*entry =
			(Entry){placement->ids[row],
		            slab->entries,
		            slab,
		            placement->residences[row].samples,
		            {placement->job->options.channels, stored_array(placement->job, row)->length}};

		/* Another search may have brought the same row meanwhile. */
		listed = tsearch(entry, tree_of(&entry->id), compare_ids);
		if (listed == NULL || *listed != entry)
		{
			free(entry);
			continue;
		}
		slab->entries = entry;
		total_rows++;
	}
	pthread_mutex_unlock(&lock);
}

void
cache_release(Holds *holds)
{
	if (holds->slabs == NULL)
		return;
	pthread_mutex_lock(&lock);
	for (size_t at = 0; at < holds->count; at++)
		holds->slabs[at]->holds--;
	pthread_mutex_unlock(&lock);
	free(holds->slabs);
	*holds = (Holds){.search = holds->search};
}

void
cache_usage(uint64_t *bytes, uint64_t *rows)
{
	pthread_mutex_lock(&lock);
	*bytes = total_bytes;
	*rows = total_rows;
	pthread_mutex_unlock(&lock);
}
