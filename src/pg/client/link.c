#include "postgres.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "utils/wait_event.h"

#include "pg/base/settings.h"
#include "pg/client/link.h"

#define PREPARE_STEP_BYTES ((size_t) 1 << 20)

/* A batch of cached rows needs room only for its queries. No page is larger than this. */
#define FIRST_STEP_BYTES ((size_t) 1 << 16)

static dlist_head open_links = DLIST_STATIC_INIT(open_links);

static bool
fail(Link *link, Failure failure, const char *problem)
{
	link->failure = failure;
	strlcpy(link->problem, problem, sizeof(link->problem));
	return false;
}

static bool
fail_unless(Link *link, bool is_connected)
{
	return is_connected || fail(link, FAILURE_DEVICE, "the service has stopped");
}

static void
wait_for_socket(int socket, bool writing)
{
	int event = writing ? WL_SOCKET_WRITEABLE : WL_SOCKET_READABLE;

	CHECK_FOR_INTERRUPTS();
	(void) WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | event, socket, -1,
	                         PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

static void
drop_staging(Link *link)
{
	if (link->staging != NULL)
		munmap(link->staging, link->staging_bytes);
	if (link->staging_file >= 0)
		close(link->staging_file);
	link->staging = NULL;
	link->staging_file = -1;
	link->staging_bytes = link->usable_bytes = 0;
}

/* The service lends the buffer again once the socket closes, so it is unmapped first. */
void
link_close(Link *link)
{
	drop_staging(link);
	if (link->channel.socket >= 0)
	{
		service_disconnect(link->channel.socket);
		dlist_delete(&link->node);
	}
	link->channel.socket = -1;
}

void
link_close_all(const void *holder)
{
	dlist_mutable_iter each;

	dlist_foreach_modify (each, &open_links)
	{
		Link *link = dlist_container(Link, node, each.cur);

		if (link->holder == holder)
			link_close(link);
	}
}

bool
link_is_held_by_another(const void *holder, RequestKind purpose)
{
	dlist_iter each;

	dlist_foreach (each, &open_links)
	{
		const Link *link = dlist_container(Link, node, each.cur);

		if (link->holder != holder && link->purpose == purpose)
			return true;
	}
	return false;
}

static void
close_with_context(void *link)
{
	link_close(link);
}

Link *
link_open(MemoryContext context, Patience patience, const void *holder, RequestKind purpose)
{
	Link *link = MemoryContextAllocZero(context, sizeof(Link));
	const char *problem;

	link->holder = holder;
	link->purpose = purpose;
	link->staging_file = -1;
	link->channel = (Channel){service_connect(patience, &problem), wait_for_socket};
	link->closer = (MemoryContextCallback){close_with_context, link};
	MemoryContextRegisterResetCallback(context, &link->closer);
	if (link->channel.socket < 0)
		fail(link, FAILURE_DEVICE, problem);
	else
		dlist_push_tail(&open_links, &link->node);
	return link;
}

bool
link_send(Link *link, RequestKind kind, const struct iovec *parts, int part_count)
{
	return link->failure == FAILURE_NONE &&
	       fail_unless(link, channel_send(link->channel, kind, parts, part_count, -1));
}

static void *
receive(Link *link, size_t *size, int *descriptor)
{
	Header header;
	char *body;

	if (link->failure != FAILURE_NONE ||
	    !fail_unless(link, channel_receive(link->channel, &header, sizeof(header), descriptor)))
		return NULL;
	body = MemoryContextAllocHuge(CurrentMemoryContext, (size_t) header.size + 1);
	body[header.size] = '\0';
	*size = header.size;
	if (fail_unless(link, channel_receive(link->channel, body, header.size, NULL)) &&
	    header.kind != FAILURE_NONE)
		fail(link, header.kind, body);
	return link->failure == FAILURE_NONE ? body : NULL;
}

void *
link_receive(Link *link, size_t *size)
{
	return receive(link, size, NULL);
}

static SearchId
current_search(void)
{
	const PGPROC *leader = MyProc->lockGroupLeader != NULL ? MyProc->lockGroupLeader : MyProc;

	return (SearchId){GetCurrentStatementStartTimestamp(), leader->pid, GetUserId()};
}

bool
link_begin(Link *link, GpuWish wish, uint32 staging_floats)
{
	Begin begin = {current_search(),   wish,      gpusdtw_max_cores, staging_floats,
	               gpusdtw_cache_size, MyProcPid, link->done};
	Began *began;
	size_t size;

	if (staging_floats * sizeof(float) > link->staging_bytes)
		drop_staging(link);
	link_send(link, REQUEST_BEGIN, &(struct iovec){&begin, sizeof(begin)}, 1);
	link->done = (OwnWork){0};
	began = receive(link, &size, &link->staging_file);
	if (began == NULL)
		return false;
	link->began = *began;
	pfree(began);
	if (link->staging != NULL)
		return true;

	size = link->began.staging_floats * sizeof(float);
	link->staging = mmap(NULL, size, PROT_NONE, MAP_SHARED, link->staging_file, 0);
	if (link->staging == MAP_FAILED)
	{
		link->staging = NULL;
		return fail(link, FAILURE_MEMORY, psprintf("could not map shared memory: %m"));
	}
	link->staging_bytes = size;
	return true;
}

/*
 * Without fallocate, a page that the kernel could not supply would be a SIGBUS. Mapping many
 * pages at once is several times as fast as faulting them in.
 */
bool
link_prepare(Link *link, size_t floats)
{
	while (link->usable_bytes < floats * sizeof(float))
	{
		off_t from = (off_t) link->usable_bytes;
		size_t step = floats * sizeof(float) <= FIRST_STEP_BYTES
		                  ? FIRST_STEP_BYTES
		                  : PREPARE_STEP_BYTES - from % PREPARE_STEP_BYTES;

		CHECK_FOR_INTERRUPTS();
		if (fallocate(link->staging_file, 0, from, (off_t) step) == 0 &&
		    mmap((char *) link->staging + from, step, PROT_READ | PROT_WRITE,
		         MAP_SHARED | MAP_FIXED | MAP_POPULATE, link->staging_file, from) != MAP_FAILED)
			link->usable_bytes += step;
		else if (errno != EINTR)
			return fail(link, FAILURE_MEMORY, psprintf("could not allocate shared memory: %m"));
	}
	return true;
}
