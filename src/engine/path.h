/* The warping path between a query and one of its matches. */
#ifndef GPUSDTW_PATH_H
#define GPUSDTW_PATH_H

#include "engine/host.h"
#include "engine/job.h"

/* It takes a byte for each cell. */
#define MAX_PATH_CELLS (UINT32_C(1) << 28)

/* Normalized values without gaps. Each channel is `stride` after the last. */
typedef struct Side
{
	const float *values;
	uint32_t length;
	uint32_t stride;
} Side;

/* Returns, for each point of the query, the first sample that it is aligned with. */
extern uint32_t *align_ends(Host *host, const Options *options, Side query, Side match,
                            uint32_t radius);

#endif
