/* Where work runs, by the settings, its size and what has failed so far. */
#ifndef GPUSDTW_DISPATCHER_H
#define GPUSDTW_DISPATCHER_H

#include "pg/client/link.h"

/* A core does about this much while the service takes a job and hands it back. */
#define SERVICE_CELLS 2e7

/* The best place that is still open. Each failure takes the work one further down. */
typedef enum Route
{
	ROUTE_GPU,
	ROUTE_SERVICE_CPU,
	ROUTE_BACKEND
} Route;

typedef struct Routing
{
	Route route;
	double cells; /* the work that is known of so far */
} Routing;

extern Routing first_routing(double cells);

/* Whether the service is a better place than this backend. */
extern bool is_worth_sending(const Routing *routing);

extern Link *routing_open_link(MemoryContext context);

/* Starts a batch, with this many floats ready to be written. If that fails, it gives up as below.
 */
extern bool routing_begin(Routing *routing, Link *link, uint32 floats);

/* For a link that has failed. It raises an error unless the work can go on elsewhere. */
extern void give_up_on(Routing *routing, const Link *link, bool was_on_gpu);

/* For an answer that fails gpusdtw.verify, or is out of range. */
extern void report_wrong_gpu(const char *device);

#endif
