/* One row of a recording in chunks: the times of its samples, and their values. */
#ifndef GPUSDTW_CHUNK_H
#define GPUSDTW_CHUNK_H

#include "pg/base/series.h"
#include "pg/time/times.h"
#include "service/protocol.h"

/* A finite time, and the samples that follow it at a rate. */
typedef struct Cadence
{
	const Clock *clock;
	Datum start;
	double rate;
} Cadence;

typedef struct Chunk
{
	Cadence cadence;
	Datum array;  /* not fetched */
	ValueId id;   /* it has no database unless a GPU's cache was asked for it */
	Shape cached; /* 0 unless that cache has it */
} Chunk;

extern bool is_finite_time(const Clock *clock, Datum time);

/* Rounded to what the time's type holds. It is an error if that is out of range. */
extern Datum sample_time(Cadence cadence, uint32 index);

/* Later than the start by far less than a sample, or equal if the type is too coarse for that. */
extern Datum moment_after(Cadence cadence);

/* From the start to that time. It need not be whole, and is negative for an earlier time. */
extern double samples_until(Cadence cadence, Datum time);

typedef struct Samples
{
	uint32 from;
	uint32 to;
} Samples;

/* Of the first `length` samples, those from one time and before another. Either may be NULL. */
extern Samples samples_between(Cadence cadence, uint32 length, NullableDatum since,
                               NullableDatum until);

/* How a chunk follows an earlier one. */
typedef struct Joint
{
	bool is_gap;
	double overlap; /* its first samples that are left out; they may be more than it has */
} Joint;

extern Joint join_chunks(Clock *clock, Cadence earlier, uint32 earlier_length, Datum start);

/* Whether it is sure to end before that time, however many samples it has. It fetches nothing. */
extern bool chunk_ends_before(const Chunk *chunk, Datum time);

/* As series_open, but fetches only the array's header, which is all that `array` then has. */
extern bool open_header(Datum array, Series *series, Problem *problem);

#endif
