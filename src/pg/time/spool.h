/* Bytes that are appended and read back at random: in memory up to a limit, and then in a file. */
#ifndef GPUSDTW_SPOOL_H
#define GPUSDTW_SPOOL_H

#include "storage/buffile.h"

#include "pg/base/backend_host.h"

typedef struct Spool
{
	BackendHost memory;
	size_t limit;
	int64 size; /* setting it to 0 forgets the bytes so far */

	char *bytes;
	size_t capacity;
	BufFile *file;     /* once there is one, it has all the bytes */
	int64 file_offset; /* where it was last read or written */
} Spool;

/* It allocates in the current memory context, then and later. */
extern Spool *spool_create(size_t limit);
extern void spool_close(const Spool *spool);

/* Returns the offset of the first byte. */
extern int64 spool_write(Spool *spool, const void *bytes, size_t size);
extern void spool_read(Spool *spool, int64 offset, void *bytes, size_t size);

#endif
