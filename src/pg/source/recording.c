#include "postgres.h"

#include <math.h>

#include "access/detoast.h"
#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "pg/base/value_id.h"
#include "pg/source/recording.h"

/* A series' first chunks stay in memory. Each later one is fetched for its length, and again. */
#define MOST_HELD_BYTES ((size_t) 8 << 20)

/* It follows a series' marks, and its place is the series' tag. */
typedef struct Trailer
{
	uint64 mark_count;
	double rate;
} Trailer;

Recording *
recording_create(const TimedTable *table)
{
	Recording *recording = palloc(sizeof(Recording));
	Oid type = getBaseType(get_base_element_type(table->value.atttypid));

	*recording = (Recording){table,
	                         type != FLOAT4OID && type != INT2OID,
	                         type == FLOAT4OID,
	                         spool_create((size_t) work_mem * 1024),
	                         spool_create((size_t) work_mem * 1024),
	                         new_context("gpusdtw recording"),
	                         new_context("gpusdtw open chunk")};
	return recording;
}

void
recording_close(Recording *recording)
{
	spool_close(recording->segments);
	spool_close(recording->store);
	MemoryContextDelete(recording->context);
	MemoryContextDelete(recording->open_context);
}

void
recording_begin(Recording *recording, NullableDatum key)
{
	*recording = (Recording){recording->table,        recording->may_round, recording->has_reals,
	                         recording->segments,     recording->store,     recording->context,
	                         recording->open_context, .lookup = NO_LOOKUP};
	recording->segments->size = recording->store->size = 0;
	MemoryContextReset(recording->context);
	recording->key =
		key_copy(recording->table->order->type, (RowKey){key}, recording->context).value;
}

static _Noreturn void
refuse(const Recording *recording, const Problem *problem)
{
	report_problem(ERROR, key_describe("series", recording->table->order->type, recording->key),
	               problem);
	pg_unreachable();
}

/* Finds the chunk's shape, and keeps the way to its values. Returns its channels. */
static uint32
measure_chunk(Recording *recording, const Chunk *chunk, Segment *segment)
{
	Datum array = chunk->array;
	bool is_toasted = value_id_from_pointer(array, &segment->id);
	size_t size = toast_raw_datum_size(array);
	Series series;
	Problem problem;

	if (chunk->id.database != 0)
		segment->id = chunk->id;
	if (chunk->cached.channels > 0)
	{
		segment->is_cached = true;
		segment->stored_length = chunk->cached.length;
		return chunk->cached.channels;
	}
	if (recording->held_bytes + size <= MOST_HELD_BYTES)
	{
		MemoryContext caller = MemoryContextSwitchTo(recording->context);

		segment->held = is_toasted ? detoast_array(array) : DatumGetArrayTypePCopy(array);
		recording->held_bytes += size;
		MemoryContextSwitchTo(caller);
	}
	else if (!is_toasted)
	{
		segment->size = VARSIZE_ANY(DatumGetPointer(array));
		segment->place = spool_write(recording->store, DatumGetPointer(array), segment->size);
	}
	if (segment->held != NULL ? !series_open(PointerGetDatum(segment->held), &series, &problem)
	                          : !open_header(array, &series, &problem))
		refuse(recording, &problem);
	segment->has_nulls = ARR_HASNULL(series.array);
	segment->stored_length = series.length;
	return series.channels;
}

static void
check_like_last(const Recording *recording, const Chunk *chunk, uint32 channels)
{
	if (chunk->cadence.rate != recording->last.rate)
		refuse(recording,
		       &(Problem){ERRCODE_DATA_EXCEPTION,
		                  psprintf("has chunks at two rates, %.15g and %.15g", recording->last.rate,
		                           chunk->cadence.rate),
		                  "Pass step to put them on one grid, or since and until to choose one."});
	if (channels != recording->channels)
		refuse(recording, &(Problem){ERRCODE_ARRAY_SUBSCRIPT_ERROR,
		                             psprintf("has chunks of %u and of %u channels",
		                                      recording->channels, channels),
		                             "The dimensions are [channel][time], in that order."});
}

static void
follow_chunk(Recording *recording, Cadence cadence, uint32 length)
{
	KeyType type = cadence.clock->type;

	if (recording->last_length > 0 && !type.by_value)
		pfree(DatumGetPointer(recording->last.start));
	recording->last = cadence;
	if (!type.by_value)
		recording->last.start = key_copy_value(type, cadence.start, recording->context);
	recording->last_length = length;
}

static void
append_segment(Recording *recording, const Chunk *chunk, Segment *segment, uint32 from, uint32 to)
{
	Timeline *timeline = recording->table->timeline;

	recording->length += recording->has_open_gap && recording->length > 0;
	recording->has_open_gap = false;
	segment->mark =
		(ChunkMark){recording->length, recording->sample_count + 1,
	                clock_read(&timeline->clock, chunk->cadence.start).original, from, to - from};
	spool_write(timeline->marks, &segment->mark, sizeof(ChunkMark));
	spool_write(recording->segments, segment, sizeof(Segment));
	recording->segment_count++;
	recording->length += to - from;
	recording->sample_count += to - from;
}

/* A chunk that ends before `since` could only have made earlier samples be left out. */
void
recording_add(Recording *recording, const Chunk *chunk)
{
	const TimedTable *table = recording->table;
	Cadence cadence = chunk->cadence;
	Segment segment = {0};
	uint32 channels = measure_chunk(recording, chunk, &segment);
	uint32 length = segment.stored_length;
	Samples wanted = samples_between(cadence, length, table->since, table->until);
	Joint joint = {0};
	uint32 kept_from;

	if (length == 0 ||
	    (wanted.from == length && !(samples_until(cadence, table->since.value) < length)))
		return;
	if (recording->last_length > 0)
	{
		check_like_last(recording, chunk, channels);
		joint = join_chunks(&table->timeline->clock, recording->last, recording->last_length,
		                    cadence.start);
	}
	recording->channels = channels;
	recording->has_open_gap |= joint.is_gap;
	if (joint.overlap < length)
		follow_chunk(recording, cadence, length);
	if (wanted.from >= wanted.to)
		return;
	kept_from = (uint32) Min(Max(joint.overlap, wanted.from), wanted.to);
	recording->left_out += kept_from - wanted.from;
	if (kept_from < wanted.to)
		append_segment(recording, chunk, &segment, kept_from, wanted.to);
}

void
recording_end(Recording *recording)
{
	Spool *marks = recording->table->timeline->marks;

	recording->tag = spool_write(marks, &(Trailer){recording->segment_count, recording->last.rate},
	                             sizeof(Trailer));
}

/* Of so many records that open with a ChunkMark, the last that starts at or before the element. */
static uint64
find_mark(Spool *spool, int64 first, uint64 count, size_t size, uint64 element)
{
	uint64 low = 0;

	while (count - low > 1 && element > 0)
	{
		uint64 middle = low + (count - low) / 2;
		uint64 start;

		spool_read(spool, first + (int64) (middle * size), &start, sizeof(start));
		if (start <= element)
			low = middle;
		else
			count = middle;
	}
	return low;
}

Location
recording_locate(const Timeline *timeline, int64 tag, uint64 element)
{
	const Clock *clock = &timeline->clock;
	Trailer trailer;
	ChunkMark mark;
	int64 place;
	uint32 offset;
	Datum time;

	spool_read(timeline->marks, tag, &trailer, sizeof(trailer));
	place = tag - (int64) (trailer.mark_count * sizeof(mark));
	place += (int64) (find_mark(timeline->marks, place, trailer.mark_count, sizeof(mark), element) *
	                  sizeof(mark));
	spool_read(timeline->marks, place, &mark, sizeof(mark));
	offset = (uint32) (element - mark.element);
	time = sample_time((Cadence){clock, clock_recall(clock, mark.start), trailer.rate},
	                   mark.skip + offset);
	return (Location){mark.position + offset,
	                  key_to_text(clock->type, (NullableDatum){time, false})};
}

Cuts
cuts_begin(Recording *recording, uint64 from, uint64 length)
{
	Assert(from + length <= recording->length);
	return (Cuts){
		recording,
		find_mark(recording->segments, 0, recording->segment_count, sizeof(Segment), from),
		from + length, from};
}

bool
cuts_next(Cuts *cuts)
{
	const ChunkMark *mark = &cuts->segment.mark;

	CHECK_FOR_INTERRUPTS();
	cuts->element += cuts->length;
	if (cuts->element == cuts->end)
		return false;
	while (cuts->element >= mark->element + mark->length)
		spool_read(cuts->recording->segments, (int64) (cuts->next_segment++ * sizeof(Segment)),
		           &cuts->segment, sizeof(Segment));
	cuts->is_gap = cuts->element < mark->element;
	cuts->skip = cuts->is_gap ? 0 : mark->skip + (uint32) (cuts->element - mark->element);
	cuts->length =
		cuts->is_gap ? 1 : (uint32) (Min(mark->element + mark->length, cuts->end) - cuts->element);
	return true;
}

static Datum
array_of(const Recording *recording, const Segment *segment)
{
	void *bytes;

	if (segment->held != NULL)
		return PointerGetDatum(segment->held);
	if (segment->id.relation != 0)
		return value_id_to_pointer(&segment->id);
	bytes = palloc(segment->size);
	spool_read(recording->store, segment->place, bytes, segment->size);
	return PointerGetDatum(bytes);
}

Series *
cut_open(const Cuts *cuts)
{
	Recording *recording = cuts->recording;
	MemoryContext caller;
	Problem problem;

	if (recording->open.channels > 0 && recording->open_element == cuts->segment.mark.element)
		return &recording->open;
	MemoryContextReset(recording->open_context);
	caller = MemoryContextSwitchTo(recording->open_context);
	if (!series_open(array_of(recording, &cuts->segment), &recording->open, &problem) ||
	    recording->open.channels != recording->channels ||
	    recording->open.length != cuts->segment.stored_length)
		elog(ERROR, "a chunk has changed its shape");
	recording->open_element = cuts->segment.mark.element;
	recording->open_exact = NULL;
	MemoryContextSwitchTo(caller);
	return &recording->open;
}

const double *
cut_exact(const Cuts *cuts)
{
	Recording *recording = cuts->recording;
	const Series *series = cut_open(cuts);
	MemoryContext caller = MemoryContextSwitchTo(recording->open_context);

	if (recording->open_exact == NULL)
		recording->open_exact = exact_values(series, recording->table->faults != NULL);
	if (recording->open_exact == NULL)
		refuse(recording, &problem_of_overflow);
	MemoryContextSwitchTo(caller);
	return recording->open_exact;
}

const Series *
cut_read_chunk(const Cuts *cuts, float *values)
{
	Series *series = cut_open(cuts);
	Problem problem;

	if (!series_read(series, &(Options){.is_whole = cuts->recording->may_round}, values, &problem))
		refuse(cuts->recording, &problem);
	return series;
}

static const float *
cut_floats(const Cuts *cuts)
{
	Series *series = cut_open(cuts);

	if (series->values == NULL)
	{
		float *values =
			MemoryContextAllocHuge(cuts->recording->open_context, series->size * sizeof(float));

		cut_read_chunk(cuts, values);
		series->values = values;
	}
	return series->values;
}

static void
read_cut(const Cuts *cuts, uint32 channel, float *values)
{
	const Recording *recording = cuts->recording;
	size_t first = (size_t) channel * cuts->segment.stored_length + cuts->skip;

	if (cuts->is_gap)
		*values = NAN;
	else if (recording->rounding.is_levelled)
		round_from_level(cut_exact(cuts) + first, values, cuts->length, recording->levels[channel],
		                 recording->factors[channel]);
	else
		memcpy(values, cut_floats(cuts) + first, cuts->length * sizeof(float));
}

void
recording_read(Recording *recording, uint64 from, uint32 length, float *values)
{
	Cuts cuts = cuts_begin(recording, from, length);

	while (cuts_next(&cuts))
		for (uint32 channel = 0; channel < recording->channels; channel++)
			read_cut(&cuts, channel, values + (size_t) channel * length + (cuts.element - from));
}

static void
read_exact(void *argument, uint64 from, uint32 length, double *values)
{
	Recording *recording = argument;
	Cuts cuts = cuts_begin(recording, from, length);

	while (cuts_next(&cuts))
		for (size_t channel = 0; channel < recording->channels; channel++)
			memcpy(values + channel * length + (cuts.element - from),
			       cuts.is_gap
			           ? &(double){NAN}
			           : cut_exact(&cuts) + channel * cuts.segment.stored_length + cuts.skip,
			       cuts.length * sizeof(double));
}

ExactSeries
recording_exact(Recording *recording)
{
	return (ExactSeries){recording->channels, recording->length, NULL, read_exact, recording};
}

uint32
recording_array_length(const Recording *recording, const char *hint)
{
	if (recording->length * recording->channels > MaxArraySize)
		refuse(recording,
		       &(Problem){ERRCODE_PROGRAM_LIMIT_EXCEEDED,
		                  psprintf("has more than %d samples", (int) MaxArraySize), hint});
	return (uint32) recording->length;
}

Series
recording_read_whole(Recording *recording)
{
	Series series =
		series_allocate(&(Series){.channels = recording->channels},
	                    recording_array_length(recording, "Choose a period with since and until."));

	recording_read(recording, 0, series.length, series.values);
	series.rounding = recording->rounding;
	if (series.rounding.is_coarse)
	{
		double *exact = allocate_array(series.size, sizeof(double));

		read_exact(recording, 0, series.length, exact);
		series.exact = exact;
	}
	return series;
}

/* One channel as an array would store it: without its NULLs, or the gaps between chunks. */
typedef struct PresentValues
{
	ExactChannel exact;
	uint32 channel;
	Cuts cuts;
} PresentValues;

static void
start_over(PresentValues *present)
{
	Recording *recording = present->cuts.recording;

	present->cuts = cuts_begin(recording, 0, recording->length);
	present->exact.first = present->exact.held_count = 0;
}

/* Moves on to the next cut. It is fetched only if it has NULLs, or the value that is wanted. */
static bool
pass_cut(PresentValues *present, size_t wanted)
{
	ExactChannel *exact = &present->exact;
	const Cuts *cuts = &present->cuts;
	size_t first;
	const double *all;
	const uint8 *bitmap;
	double *kept;

	exact->first += exact->held_count;
	if (!cuts_next(&present->cuts))
		return false;
	exact->held_count = cuts->is_gap ? 0 : cuts->length;
	if (cuts->is_gap || (!cuts->segment.has_nulls && wanted >= exact->first + cuts->length))
		return true;
	first = (size_t) present->channel * cuts->segment.stored_length + cuts->skip;
	exact->held = all = cut_exact(cuts) + first;
	bitmap = ARR_NULLBITMAP(cuts->recording->open.array);
	if (!cuts->segment.has_nulls || bitmap == NULL)
		return true;
	exact->held = kept =
		MemoryContextAllocHuge(cuts->recording->open_context, cuts->length * sizeof(double));
	exact->held_count = 0;
	for (size_t at = 0; at < cuts->length; at++)
		if (!att_isnull(first + at, bitmap))
			kept[exact->held_count++] = all[at];
	return true;
}

static void
hold_present(ExactChannel *exact, size_t at)
{
	if (at < exact->first)
		start_over((PresentValues *) exact);
	while (at >= exact->first + exact->held_count)
		pass_cut((PresentValues *) exact, at);
}

/* A chunk with a lost detail is never cached, so only the others are read, with their joints. */
static bool
has_lost_detail_in_chunks(Recording *recording, size_t channel, const ExactChannel *exact)
{
	Cuts cuts = cuts_begin(recording, 0, recording->length);
	DetailScan scan = details_begin(exact);
	bool is_lost = false;

	while (!is_lost && cuts_next(&cuts))
		if (cuts.is_gap)
			is_lost = scan_gap(&scan);
		else if (cuts.segment.is_cached)
			scan.count = 0;
		else
			is_lost = scan_details(
				&scan, cut_exact(&cuts) + channel * cuts.segment.stored_length + cuts.skip,
				cuts.length);
	return is_lost || scan_gap(&scan);
}

void
recording_keep_shape(Recording *recording, Normalization normalization)
{
	if (!recording->may_round)
		return;
	recording->levels =
		MemoryContextAlloc(recording->context, recording->channels * sizeof(double));
	recording->factors =
		MemoryContextAlloc(recording->context, recording->channels * sizeof(double));
	for (uint32 channel = 0; channel < recording->channels; channel++)
	{
		PresentValues present = {{.hold = hold_present}, channel, {recording}};
		Rounding rounding;

		start_over(&present);
		while (pass_cut(&present, SIZE_MAX))
			continue;
		present.exact.count = present.exact.first;
		start_over(&present);
		rounding = choose_level(&present.exact, normalization);
		recording->rounding = add_rounding(recording->rounding, rounding);
		recording->levels[channel] = present.exact.level;
		recording->factors[channel] = present.exact.factor;
		if (!recording->rounding.is_coarse && normalization != NORMALIZATION_ZSCORE)
			recording->rounding.is_coarse =
				has_lost_detail_in_chunks(recording, channel, &present.exact);
	}
}
