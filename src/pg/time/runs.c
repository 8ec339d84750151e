#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "pg/time/key_table.h"
#include "pg/time/runs.h"

/* 256 MB at the default work_mem, which holds 50 million evenly spaced floats. */
#define ROW_MEMORY_FACTOR 64
#define USUAL_ROW_MEMORY ((size_t) 256 << 20)

/* Several of these fit in a worker's queue, and those of hundreds of keys in a core's cache. */
#define FULL_RUN_BYTES 4000
#define FIRST_RUN_BYTES 32

typedef struct OpenRun
{
	KeyEntry entry;
	uint8 *bytes;
	uint32 size;
	uint32 capacity;
	Stepper stepper;
} OpenRun;

struct Packer
{
	RunFormat format;
	KeyTable table;
	size_t limit;
	OpenRun timeless; /* a row with no time is a run of its own */

	OpenRun *ready;
	bool is_flushing; /* so the entries after `ready` are ready too */
};

size_t
memory_for_rows(void)
{
	size_t allowed = (size_t) work_mem * 1024;

	return Max(allowed, Min(allowed * ROW_MEMORY_FACTOR, USUAL_ROW_MEMORY));
}

Packer *
packer_create(RunFormat format)
{
	Packer *packer = palloc(sizeof(Packer));

	*packer = (Packer){format, key_table_create(format.key_type, sizeof(OpenRun)),
	                   Min(memory_for_rows(), USUAL_ROW_MEMORY) / 16};
	return packer;
}

/* Returns whether the table has outgrown its limit. */
static bool
enlarge(Packer *packer, OpenRun *run, uint32 size)
{
	MemoryContext context = packer->table.context;

	run->capacity = Max(Max(2 * run->capacity, FIRST_RUN_BYTES), size);
	run->bytes = run->bytes != NULL ? repalloc(run->bytes, run->capacity)
	                                : MemoryContextAlloc(context, run->capacity);
	return MemoryContextMemAllocated(context, false) > packer->limit;
}

/* The unused bits of a Datum need not repeat its sign. */
static int64
widen(Datum time, int16 length)
{
	if (length == sizeof(int64))
		return DatumGetInt64(time);
	return length == sizeof(int32) ? DatumGetInt32(time) : DatumGetInt16(time);
}

static uint8 *
pack_values(RunFormat format, const NullableDatum *columns, uint8 *at)
{
	for (uint32 channel = 0; channel < format.channels; channel++)
		at = pack_value(columns[channel].isnull ? NAN : DatumGetFloat8(columns[channel].value),
		                format.is_narrow, at);
	return at;
}

bool
packer_add(Packer *packer, const NullableDatum *row)
{
	RunFormat format = packer->format;
	NullableDatum time = row[1];
	OpenRun *run = time.isnull ? &packer->timeless : key_table_enter(&packer->table, row[0]);
	const struct varlena *numeric =
		format.time_length < 0 && !time.isnull ? PG_DETOAST_DATUM(time.value) : NULL;
	uint32 numeric_size = numeric != NULL ? VARSIZE(numeric) : 0;
	uint32 room = run->size + 1 + MAX_PACKED_TIME_BYTES + numeric_size +
	              format.channels * (uint32) sizeof(double);
	bool is_over_limit = room > run->capacity && enlarge(packer, run, room);
	uint8 *at = run->bytes + run->size;

	if (run->size == 0)
		*at++ = time.isnull ? TIMES_NULL : numeric != NULL ? TIMES_NUMERIC : TIMES_BY_VALUE;
	at = pack_time(
		&run->stepper,
		time.isnull || numeric != NULL ? numeric_size : widen(time.value, format.time_length), at);
	if (numeric != NULL)
		at = (uint8 *) memcpy(at, numeric, numeric_size) + numeric_size;
	run->size = pack_values(format, row + 2, at) - run->bytes;

	if (time.isnull)
		run->entry.key = row[0];
	else if (is_over_limit)
	{
		packer_flush(packer);
		return true;
	}
	else if (run->size < FULL_RUN_BYTES)
		return false;
	packer->ready = run;
	return true;
}

void
packer_flush(Packer *packer)
{
	packer->ready = (OpenRun *) packer->table.first;
	packer->is_flushing = true;
}

bool
packer_take(Packer *packer, PackedRun *run)
{
	while (packer->ready != NULL)
	{
		OpenRun *open = packer->ready;

		CHECK_FOR_INTERRUPTS();
		packer->ready = packer->is_flushing ? (OpenRun *) open->entry.next : NULL;
		*run = (PackedRun){open->entry.key, open->bytes, open->size};
		open->size = 0;
		open->stepper = (Stepper){0};
		if (run->size > 0)
			return true;
	}
	if (packer->is_flushing)
	{
		key_table_clear(&packer->table);
		packer->timeless = (OpenRun){0};
		packer->is_flushing = false;
	}
	return false;
}
