#include "postgres.h"

#include "pg/time/spool.h"
#include "pg/time/times.h"

Spool *
spool_create(size_t limit)
{
	Spool *spool = palloc(sizeof(Spool));

	*spool = (Spool){backend_host(CurrentMemoryContext), limit};
	return spool;
}

void
spool_close(const Spool *spool)
{
	if (spool->file != NULL)
		BufFileClose(spool->file);
}

static void
move_to_file(Spool *spool)
{
	MemoryContext caller = MemoryContextSwitchTo(spool->memory.context);

	spool->file = BufFileCreateTemp(false);
	MemoryContextSwitchTo(caller);
	BufFileWrite(spool->file, spool->bytes, spool->size);
	spool->file_offset = spool->size;
	host_release(&spool->memory.host, spool->bytes);
}

int64
spool_write(Spool *spool, const void *bytes, size_t size)
{
	int64 offset = spool->size;

	if (size == 0)
		return offset;
	if (spool->file == NULL && offset + size > spool->limit)
		move_to_file(spool);
	spool->size += (int64) size;
	if (spool->file == NULL)
	{
		spool->bytes =
			host_reserve(&spool->memory.host, spool->bytes, &spool->capacity, spool->size, 1);
		memcpy(spool->bytes + offset, bytes, size);
		return offset;
	}
	if (spool->file_offset != offset)
		seek_to(spool->file, 0, offset);
	BufFileWrite(spool->file, unconstify(void *, bytes), size);
	spool->file_offset = spool->size;
	return offset;
}

void
spool_read(Spool *spool, int64 offset, void *bytes, size_t size)
{
	Assert(offset + (int64) size <= spool->size);
	if (spool->file == NULL)
	{
		memcpy(bytes, spool->bytes + offset, size);
		return;
	}
	read_at(spool->file, offset, bytes, size);
	spool->file_offset = offset + (int64) size;
}
