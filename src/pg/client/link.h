/* A connection to the service, and the staging buffer that it has been lent. */
#ifndef GPUSDTW_LINK_H
#define GPUSDTW_LINK_H

#include "lib/ilist.h"

#include "engine/base/host.h"
#include "pg/client/launcher.h"
#include "service/protocol.h"

typedef struct Link
{
	Channel channel;
	MemoryContextCallback closer;
	dlist_node node; /* among the open links */
	const void *holder;
	RequestKind purpose;
	Began began;  /* for the current batch */
	OwnWork done; /* the next BEGIN reports it */

	int staging_file;
	float *staging;
	size_t staging_bytes;
	size_t usable_bytes;

	/* Once a call has failed, so does every later one; the staging buffer can still be read. */
	Failure failure;
	char problem[PROBLEM_SIZE];
} Link;

/* Returns a link, perhaps a failed one, that closes at the latest with the memory context. */
extern Link *link_open(MemoryContext context, Patience patience, const void *holder,
                       RequestKind purpose);
extern void link_close(Link *link);
extern void link_close_all(const void *holder);
extern bool link_is_held_by_another(const void *holder, RequestKind purpose);

extern bool link_send(Link *link, RequestKind kind, const struct iovec *parts, int part_count);

/* Waits for a reply, and returns its body in the current memory context, or NULL on failure. */
extern void *link_receive(Link *link, size_t *size);

/* Starts a batch. A larger staging buffer may replace the last one. */
extern bool link_begin(Link *link, GpuWish wish, uint32 staging_floats);

/* Makes this many floats at the start of the staging buffer ready to be written. */
extern bool link_prepare(Link *link, size_t floats);

#endif
