/* Checks of what a client sends. The service trusts no length or offset. */
#ifndef GPUSDTW_DECODE_H
#define GPUSDTW_DECODE_H

#include "service/protocol.h"

typedef struct DecodedRun
{
	Job job;            /* points into the body and the staging buffer */
	const ValueId *ids; /* or NULL */
	uint32_t total_samples;
	double cells;
} DecodedRun;

/* Each returns false if the request is malformed. */
extern bool decode_begin(const void *body, size_t size, Begin *begin);
extern bool decode_run(const void *body, size_t size, const float *staging, uint32_t staging_floats,
                       DecodedRun *run);
extern bool decode_join(const void *body, size_t size, const float *staging,
                        uint32_t staging_floats, JoinJob *job);
extern bool decode_profile(const void *body, size_t size, const float *staging,
                           uint32_t staging_floats, ProfileJob *job);

#endif
