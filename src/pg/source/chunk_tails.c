/* The new chunks of each series, and the few before them, for a standing query. */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "pg/source/chunk_rows.h"
#include "pg/source/series_walk.h"

/* The chunk at the bookmark may overlap the one before, and that may overlap its own. */
#define EARLIER_CHUNKS 2

/* A long backlog is given in slices of about so many values, or fewer under a small work_mem. */
#define MOST_SLICE_VALUES (1 << 20)

/* One series, while its chunks are taken from the newest back. */
typedef struct Backtrack
{
	bool has_begun;
	NullableDatum key;
	const Time *done;
	bool has_reached_done;
	int spare_chunks;   /* that were taken with the lookback complete */
	double old_samples; /* before the chunk at the bookmark */
	Datum oldest;       /* the time of the last chunk that was taken */
} Backtrack;

typedef struct TailReader
{
	const TimedTable *table;
	const Follower *follower;
	MemoryContext series_context;
	ChunkRows *wanted;
	Recording *recording;
	Backtrack back;
} TailReader;

static void
begin_series(TailReader *reader, NullableDatum key)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->series_context);
	Backtrack *back = &reader->back;

	back->key = key_copy(reader->table->order->type, (RowKey){key}, CurrentMemoryContext).value;
	back->done = reader->follower->find_done(reader->follower->argument, back->key);
	back->has_begun = true;
	MemoryContextSwitchTo(caller);
}

/* For a chunk before the bookmark's. Returns whether those taken so far had the lookback. */
static bool
counts_as_spare(TailReader *reader, const Chunk *chunk, Time start)
{
	const Grid *grid = reader->table->timeline->grid;
	Backtrack *back = &reader->back;
	uint32 lookback = reader->follower->lookback;
	Series series;
	Problem problem;

	if (grid != NULL)
		return grid_steps_between(grid, start, *back->done) > lookback;
	if (back->old_samples < lookback && open_header(chunk->array, &series, &problem))
		back->old_samples += Min(series.length, samples_until(chunk->cadence, back->oldest));
	return back->old_samples >= lookback;
}

static bool
take_chunk(void *argument, const NullableDatum *row)
{
	TailReader *reader = argument;
	const TimedTable *table = reader->table;
	KeyType time_type = table->timeline->clock.type;
	Backtrack *back = &reader->back;
	Chunk chunk = chunk_of_row(table, row);
	bool is_repeated;
	Problem problem;
	Time start;

	if (!back->has_begun)
		begin_series(reader, row[SAMPLE_KEY]);
	if (row[SAMPLE_VALUE].isnull || !is_sound_row(table, row))
		return true;
	is_repeated = back->has_reached_done && samples_until(chunk.cadence, back->oldest) == 0;
	if (!is_repeated && back->spare_chunks >= EARLIER_CHUNKS)
		return false;
	chunk_rows_add(reader->wanted, row);
	if (is_repeated)
		return true;

	if (!table->since.isnull && samples_until(chunk.cadence, table->since.value) >= 0)
		back->spare_chunks += back->has_reached_done;
	else if (!timeline_place(table->timeline, chunk.cadence.start, &start, &problem) ||
	         is_after(table->timeline, start, back->done))
		return true;
	else if (back->has_reached_done)
		back->spare_chunks += counts_as_spare(reader, &chunk, start);
	back->has_reached_done = true;
	back->oldest = time_type.by_value
	                   ? chunk.cadence.start
	                   : key_copy_value(time_type, chunk.cadence.start, reader->series_context);
	return true;
}

/*
 * A bookmark is a time, so the samples' times must not fall. Where a chunk starts early, its first
 * samples stand just after the one before them. Alerts are located by their true times.
 */
static Time
rising_time(Timeline *timeline, Cadence cadence, uint32 index, const Time *before)
{
	Time time = clock_read(&timeline->clock, sample_time(cadence, index));

	if (is_after(timeline, time, before))
		return time;
	cadence.start = clock_recall(&timeline->clock, before->original);
	return clock_read(&timeline->clock, moment_after(cadence));
}

/* Some elements of a recording. The first is no gap. */
typedef struct Slice
{
	uint64 from;
	uint64 to;
	Time first_time; /* unless it is the recording's first */
} Slice;

static void
add_cut(const Cuts *cuts, Slice slice, SampleGroup *group, const LaidSeries *laid)
{
	Timeline *timeline = cuts->recording->table->timeline;
	uint32 first = (uint32) (cuts->element - slice.from);
	Cadence cadence = cuts->recording->last;

	for (size_t channel = 0; channel < laid->channels; channel++)
		if (cuts->is_gap)
			laid->values[channel * laid->length + first] = NAN;
		else
			memcpy(laid->values + channel * laid->length + first,
			       cut_exact(cuts) + channel * cuts->segment.stored_length + cuts->skip,
			       cuts->length * sizeof(double));
	cadence.start = clock_recall(&timeline->clock, cuts->segment.mark.start);
	for (uint32 at = 0; !cuts->is_gap && at < cuts->length; at++)
	{
		const Time *before = group->count > 0 ? &group->samples[group->count - 1].time : NULL;
		double *values;

		CHECK_FOR_INTERRUPTS();
		laid->elements[group->count] = first + at;
		values =
			sample_group_add(group, before == NULL && slice.from > 0
		                                ? slice.first_time
		                                : rising_time(timeline, cadence, cuts->skip + at, before));
		for (size_t channel = 0; channel < laid->channels; channel++)
			values[channel] = laid->values[channel * laid->length + first + at];
	}
}

/* Returns where the next slice must start. */
static Slice
visit_slice(const TailReader *reader, Slice slice)
{
	Recording *recording = reader->recording;
	uint32 length = (uint32) (slice.to - slice.from);
	LaidSeries laid = {allocate_array((size_t) length * recording->channels, sizeof(double)),
	                   recording->channels,
	                   length,
	                   allocate_array(length, sizeof(uint32)),
	                   recording->tag,
	                   slice.from};
	SampleGroup group = {.key_type = reader->table->order->type,
	                     .memory = backend_host(CurrentMemoryContext),
	                     .key = reader->back.key,
	                     .channels = recording->channels,
	                     .laid = &laid,
	                     .is_continued = slice.to < recording->length,
	                     .left_out = slice.to < recording->length ? 0 : recording->left_out};
	Cuts cuts = cuts_begin(recording, slice.from, length);
	size_t next = 0;

	sample_group_reserve(&group, length);
	while (cuts_next(&cuts))
		add_cut(&cuts, slice, &group, &laid);
	reader->follower->visit(reader->follower->argument, &group);
	while (group.is_continued && next + 1 < group.count &&
	       !is_after(reader->table->timeline, group.samples[next + 1].time, group.done))
		next++;
	next -= Min(next, reader->follower->lookback);
	return (Slice){slice.from + laid.elements[next], slice.to, group.samples[next].time};
}

/* A chunk that has been searched was counted by the call that met it. */
static void
join_wanted(const TailReader *reader)
{
	Timeline *timeline = reader->table->timeline;
	Recording *recording = reader->recording;

	timeline->marks->size = 0;
	recording_begin(recording, reader->back.key);
	for (const NullableDatum *row; (row = chunk_rows_next(reader->wanted)) != NULL;)
	{
		Chunk chunk = chunk_of_row(reader->table, row);
		int64 left_out = recording->left_out;

		recording_add(recording, &chunk);
		if (!is_after(timeline, clock_read(&timeline->clock, chunk.cadence.start),
		              reader->back.done))
			recording->left_out = left_out;
		MemoryContextReset(CurrentMemoryContext);
	}
	recording_end(recording);
}

static void
visit_recording(const TailReader *reader)
{
	const Recording *recording = reader->recording;
	uint64 step =
		Min((uint64) work_mem * 1024 / sizeof(float), MOST_SLICE_VALUES) / recording->channels +
		reader->follower->lookback;
	Slice slice = {0};

	if (!reader->follower->takes_slices)
		step = recording_array_length(recording, "Choose a period with since and until.");
	while (slice.to < recording->length)
	{
		slice.to = Min(slice.to + step, recording->length);
		slice = visit_slice(reader, slice);
		MemoryContextReset(CurrentMemoryContext);
	}
}

static void
end_series(TailReader *reader)
{
	bool is_joined = reader->table->timeline->grid == NULL;
	NullableDatum key;
	MemoryContext caller = enter_scratch("gpusdtw slice");

	chunk_rows_next_series(reader->wanted, &key);
	if (is_joined)
		join_wanted(reader);
	if (is_joined && reader->recording->length > 0)
		visit_recording(reader);
	else
	{
		SampleGroup group = chunk_rows_as_readings(reader->wanted, reader->back.key, true);

		reader->follower->visit(reader->follower->argument, &group);
	}
	leave_scratch(caller);
	chunk_rows_reset(reader->wanted);
	reader->back = (Backtrack){0};
	MemoryContextReset(reader->series_context);
}

/* With no index it reads every row, but still fetches no array of an old one. */
static void
follow_in_one_pass(TailReader *reader)
{
	ChunkRows *rows = chunk_rows_begin(reader->table, true);
	MemoryContext caller;
	NullableDatum key;

	chunk_rows_read(rows);
	caller = enter_scratch("gpusdtw chunk");
	while (chunk_rows_next_series(rows, &key))
	{
		for (const NullableDatum *row;
		     (row = chunk_rows_next(rows)) != NULL && take_chunk(reader, row);)
			MemoryContextReset(CurrentMemoryContext);
		end_series(reader);
	}
	leave_scratch(caller);
	chunk_rows_end(rows);
}

void
follow_chunks(const Source *source, const Follower *follower)
{
	const TimedTable *table = source->table;
	TailReader reader = {table, follower, new_context("gpusdtw series"),
	                     chunk_rows_begin(table, false), recording_create(table)};
	SeriesWalk *walk = series_walk_plan(table, take_chunk, &reader);

	if (walk == NULL)
		follow_in_one_pass(&reader);
	else
	{
		MemoryContext caller = MemoryContextSwitchTo(reader.series_context);

		while (series_walk_next(walk))
			end_series(&reader);
		MemoryContextSwitchTo(caller);
	}
	chunk_rows_end(reader.wanted);
	recording_close(reader.recording);
	if (!source->was_scanned)
		advise_on_max_gap(table->timeline);
}
