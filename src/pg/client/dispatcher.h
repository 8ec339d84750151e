/*
 * Chooses where work runs: on the GPU, on the service's cores or in this backend. The choice
 * follows the settings, the size of the work and what has failed so far.
 *
 * A piece of work is staged, sent, and then advanced until it is done. If it was never sent, or if
 * the service fails under it, advancing it runs it in this backend.
 */
#ifndef GPUSDTW_DISPATCHER_H
#define GPUSDTW_DISPATCHER_H

#include "pg/base/statistics.h"
#include "pg/client/link.h"

typedef struct Work Work;

/* What differs between the kinds of work. Those that advance return whether there is more to do. */
typedef struct WorkMethods
{
	RequestKind request;

	/* The reply is in Work.replies. */
	bool (*take_reply)(Work *work, void *reply, size_t size);

	/* After a failure, it may stage and send the work again. It can be NULL. */
	void (*start_over)(Work *work);

	bool (*advance_in_backend)(Work *work);

	/* For gpusdtw.verify, once the GPU's last reply has been taken. */
	bool (*agrees_with_cpu)(Work *work);
} WorkMethods;

/* The best place that is still open. Each failure takes the work one further down. */
typedef enum Route
{
	ROUTE_GPU,
	ROUTE_SERVICE_CPU,
	ROUTE_BACKEND
} Route;

/* One call's. It must not move once it has staged work. */
typedef struct Dispatcher
{
	const WorkMethods *methods;
	MemoryContext context; /* its links close with this, at the latest */
	Route route;
	double cells;        /* the work that is known of so far; the caller adds to it */
	double wait_seconds; /* for the service's replies */
} Dispatcher;

/* The first member of the caller's own struct. */
struct Work
{
	Dispatcher *dispatcher;
	MemoryContext replies;
	Link *link; /* kept from piece to piece, until work_hang_up */
	bool is_sent;
};

extern Dispatcher dispatcher_create(const WorkMethods *methods, double cells);

/* Whether work of this size would go to a GPU, if there is one. */
extern bool is_work_for_gpu(double cells);

/* Whether another call of this process holds a link for the same kind of work. */
extern bool dispatcher_is_guest(const Dispatcher *dispatcher);

/*
 * Begins a piece in the service, with this many floats of link->staging ready to be written.
 * Returns false if this backend is the better place, or the only one left.
 */
extern bool work_stage(Work *work, uint32 floats);

/* Makes more of the same buffer ready. If that fails, what was written can still be read. */
extern bool work_extend(Work *work, uint32 floats);

extern void work_send(Work *work, const struct iovec *parts, int part_count);

/* Waits for one reply, or takes one step in this backend. Returns whether there is more to do. */
extern bool work_advance(Work *work);

/* Gives back the staging buffer, and cancels whatever still runs. */
extern void work_hang_up(Work *work);

/* Where the staged piece runs. */
extern bool work_is_on_gpu(const Work *work);
extern void work_note_device(const Work *work, Statistics *statistics);

/* For an answer that no sound device could give. */
extern void report_wrong_gpu(const char *device);

#endif
