/*
 * The chunks of one key, joined into a series. It knows where each sample is, and reads any stretch
 * of them on demand, so its memory does not grow with its length.
 *
 * Its elements are the samples that are kept, and one NaN for each gap between chunks.
 */
#ifndef GPUSDTW_RECORDING_H
#define GPUSDTW_RECORDING_H

#include "pg/base/levels.h"
#include "pg/source/chunk.h"
#include "pg/source/timed_table.h"

/* Where the kept samples of one chunk are. These stay in the timeline, to locate matches. */
typedef struct ChunkMark
{
	uint64 element; /* of the first; this leads, so that one search serves marks and segments */
	int64 position;
	int64 start; /* the chunk's time, as a Time's original */
	uint32 skip; /* the samples before the first */
	uint32 length;
} ChunkMark;

/* The same, with the way to their values. */
typedef struct Segment
{
	ChunkMark mark;
	uint32 stored_length;
	bool has_nulls; /* known only if the type may be rounded */
	bool is_cached;
	ValueId id;      /* it has no relation unless the array is in a TOAST table */
	ArrayType *held; /* if it is in memory */
	int64 place;     /* otherwise, and with no id, where its bytes are in the store */
	uint32 size;
} Segment;

#define NO_LOOKUP PG_UINT64_MAX

typedef struct Recording
{
	const TimedTable *table;
	bool may_round; /* a float cannot hold every value of the column's type */
	bool has_reals;
	Spool *segments;
	Spool *store;
	MemoryContext context; /* of one series */
	MemoryContext open_context;

	/* The rest is for the current series. */
	NullableDatum key;
	uint32 channels;
	uint64 length;
	uint64 segment_count;
	int64 tag;
	int64 left_out; /* samples that overlap an earlier chunk */
	uint64 lookup;  /* the earliest in which a GPU's cache was asked for a chunk: see Purpose */

	Rounding rounding;
	double *levels; /* with the factors, for each channel, if it is levelled */
	double *factors;

	Cadence last; /* of the chunk that the next one follows */
	uint32 last_length;
	bool has_open_gap;
	int64 sample_count;
	size_t held_bytes;

	uint64 open_element; /* of the segment whose array is open, if `open` has channels */
	Series open;
	const double *open_exact;
} Recording;

/* It serves one series after another, and lives in the current memory context. */
extern Recording *recording_create(const TimedTable *table);
extern void recording_close(Recording *recording);

/* A series' chunks must come in order of time. */
extern void recording_begin(Recording *recording, NullableDatum key);
extern void recording_add(Recording *recording, const Chunk *chunk);
extern void recording_end(Recording *recording);

/* Decides how it is rounded, as keep_details would for one array. It reads few cached chunks. */
extern void recording_keep_shape(Recording *recording, Normalization normalization);

/* The length, or an error if no array could hold it. */
extern uint32 recording_array_length(const Recording *recording, const char *hint);

/* Writes all of one channel, and then the next. */
extern void recording_read(Recording *recording, uint64 from, uint32 length, float *values);
extern Series recording_read_whole(Recording *recording);

/* The same values, before they are rounded. */
extern ExactSeries recording_exact(Recording *recording);

/* A stretch of a recording, taken chunk by chunk. */
typedef struct Cuts
{
	Recording *recording;
	uint64 next_segment;
	uint64 end;

	/* The current cut. A gap has no segment. */
	uint64 element;
	uint32 length;
	bool is_gap;
	Segment segment;
	uint32 skip; /* in its chunk */
} Cuts;

extern Cuts cuts_begin(Recording *recording, uint64 from, uint64 length);
extern bool cuts_next(Cuts *cuts);

/* These last until another chunk is opened. They have the whole of the cut's chunk. */
extern Series *cut_open(const Cuts *cuts);
extern const double *cut_exact(const Cuts *cuts);

/* Rounds all of the cut's chunk, without taking a level off. Returns it, as read. */
extern const Series *cut_read_chunk(const Cuts *cuts, float *values);

/* For any recording that has been ended. */
extern Location recording_locate(const Timeline *timeline, int64 tag, uint64 element);

#endif
