/*
 * Requests and best matches travel to and from shards as the structs stand, so both servers must
 * run one version on one kind of processor. Each message opens with a stamp that says which.
 */
#ifndef GPUSDTW_STAMP_H
#define GPUSDTW_STAMP_H

/* This layout never changes, so that any two versions can name each other. */
typedef struct Stamp
{
	uint32 format; /* it differs between byte orders and word sizes */
	char version[20];
} Stamp;

extern Stamp own_stamp(void);

/* These raise an error unless the bytes open with our own stamp. */
extern void check_coordinator_stamp(const void *bytes, size_t size);
extern void check_shard_stamp(const void *bytes, size_t size);

#endif
