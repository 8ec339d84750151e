/* A host for programs other than PostgreSQL: memory from malloc, and failures as return values. */
#ifndef GPUSDTW_HEAP_HOST_H
#define GPUSDTW_HEAP_HOST_H

#include <setjmp.h>

#include "engine/base/host.h"

typedef struct Allocation
{
	_Alignas(max_align_t) struct Allocation *previous;
	struct Allocation *next;
} Allocation;

typedef struct HeapHost
{
	Host host; /* single-threaded and never cancelled, unless the caller changes that */
	Allocation allocations;
	jmp_buf on_failure;
	Failure failure;
	char message[256];
} HeapHost;

extern void heap_host_init(HeapHost *heap);

_Noreturn extern void heap_host_fail(Host *host, Failure failure, const char *message);

/* Calls work(argument), and catches its failure. */
extern Failure heap_host_try(HeapHost *heap, void (*work)(void *), void *argument);

/* Frees all the memory that was given out. */
extern void heap_host_reset(HeapHost *heap);

#endif
