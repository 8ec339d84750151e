/*
 * A run is some rows of one key, packed in the order in which they were read. Any process can make
 * runs, because it takes the times and values as they are, and refuses none.
 *
 * Its first byte is a RunTimes. Each row then has its time, and a float or a double for each
 * channel. The index stores runs, so this is a stored format.
 */
#ifndef GPUSDTW_RUNS_H
#define GPUSDTW_RUNS_H

#include "catalog/pg_type_d.h"

#include "pg/base/keys.h"
#include "pg/time/packed_times.h"

typedef enum RunTimes
{
	TIMES_BY_VALUE, /* each Datum, packed */
	TIMES_NUMERIC,  /* each size, packed, and then the bytes */
	TIMES_NULL
} RunTimes;

typedef struct RunFormat
{
	KeyType key_type;
	int16 time_length; /* of its type, which is -1 for a numeric */
	uint32 channels;
	bool is_narrow; /* a float holds every value exactly */
} RunFormat;

static inline bool
is_narrow_type(Oid type)
{
	return type == FLOAT4OID || type == INT2OID;
}

typedef struct PackedRun
{
	NullableDatum key;
	const uint8 *bytes;
	uint32 size;
} PackedRun;

/* What one call may hold of its source's rows. It follows work_mem only where that is unusual. */
extern size_t memory_for_rows(void);

typedef struct Packer Packer;

/* It lives in the current memory context. */
extern Packer *packer_create(RunFormat format);

/*
 * The row has a key, a time, and a float8 for each channel. Returns whether runs are ready, which
 * must all be taken before the next row.
 */
extern bool packer_add(Packer *packer, const NullableDatum *row);

/* Makes every run ready. */
extern void packer_flush(Packer *packer);

/* The run lasts until the packer's next call, and as long as the last row. */
extern bool packer_take(Packer *packer, PackedRun *run);

/* Returns the place after the value. */
static inline uint8 *
pack_value(double value, bool is_narrow, uint8 *at)
{
	if (is_narrow)
		memcpy(at, &(float){(float) value}, sizeof(float));
	else
		memcpy(at, &value, sizeof(double));
	return at + (is_narrow ? sizeof(float) : sizeof(double));
}

typedef struct RunCursor
{
	const uint8 *at; /* after the next row's packed time; NULL after the last row */
	const uint8 *end;
	Stepper stepper;
	RunTimes times;
} RunCursor;

/* For most types, it orders rows as their times do. */
static inline int64
run_rough_time(const RunCursor *cursor)
{
	return cursor->times == TIMES_BY_VALUE ? (int64) cursor->stepper.time : 0;
}

static inline RunCursor
run_open(const uint8 *bytes, uint32 size)
{
	RunCursor cursor = {.end = bytes + size, .times = bytes[0]};

	cursor.at = unpack_time(&cursor.stepper, bytes + 1);
	return cursor;
}

/* Reads the next row, and returns its time. A numeric is allocated. */
static pg_attribute_always_inline NullableDatum
run_read(RunCursor *cursor, uint32 channels, bool is_narrow, double *values)
{
	NullableDatum time = {(Datum) cursor->stepper.time, cursor->times == TIMES_NULL};
	const uint8 *at = cursor->at;

	if (unlikely(cursor->times == TIMES_NUMERIC))
	{
		size_t size = cursor->stepper.time;

		time.value = PointerGetDatum(memcpy(palloc(size), at, size));
		at += size;
	}
	for (uint32 channel = 0; channel < channels; channel++)
	{
		float narrow;

		if (is_narrow)
		{
			memcpy(&narrow, at, sizeof(float));
			values[channel] = narrow;
		}
		else
			memcpy(&values[channel], at, sizeof(double));
		at += is_narrow ? sizeof(float) : sizeof(double);
	}
	cursor->at = at < cursor->end ? unpack_time(&cursor->stepper, at) : NULL;
	return time;
}

#endif
