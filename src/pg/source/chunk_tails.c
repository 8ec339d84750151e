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
	uint32 lookback;
	bool is_cut; /* later chunks are left out */
	bool has_reached_done;
	int spare_chunks;   /* that were taken with the lookback complete */
	double old_samples; /* before the chunk at the bookmark */
	Datum oldest;       /* the time of the last chunk that was taken */
} Backtrack;

typedef struct TailReader
{
	SeriesRows rows;
	const TimedTable *table;
	const Follower *follower;
	MemoryContext series_context;
	ChunkRows *wanted;
	Recording *recording;
	ChunkRows *wanted_again; /* for the periods before the bookmark */
	SeriesWalk *walk;        /* or NULL */
	ChunkRows *whole;        /* with no walk: all of the current series, backward */
	Backtrack back;
} TailReader;

static void
begin_series(TailReader *reader, NullableDatum key)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->series_context);
	Backtrack *back = &reader->back;

	back->key = key_copy(reader->table->order->type, (RowKey){key}, CurrentMemoryContext).value;
	back->done = reader->follower->find_done(reader->follower->argument, back->key);
	back->lookback = reader->follower->lookback;
	back->has_begun = true;
	MemoryContextSwitchTo(caller);
}

/* For a chunk before the bookmark's. Returns whether those taken so far had the lookback. */
static bool
counts_as_spare(TailReader *reader, const Chunk *chunk, Time start)
{
	const Grid *grid = reader->table->timeline->grid;
	Backtrack *back = &reader->back;
	uint32 lookback = back->lookback;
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

/* Returns where the next slice must start. That one has reached the end if no other is wanted. */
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
	                     .is_cut = reader->back.is_cut,
	                     .laid = &laid,
	                     .is_continued = slice.to < recording->length,
	                     .left_out = slice.to < recording->length ? 0 : recording->left_out};
	Cuts cuts = cuts_begin(recording, slice.from, length);
	size_t next = 0;

	sample_group_reserve(&group, length);
	while (cuts_next(&cuts))
		add_cut(&cuts, slice, &group, &laid);
	reader->follower->visit(reader->follower->argument, &group);
	if (group.has_enough)
		return (Slice){.to = recording->length};
	while (group.is_continued && next + 1 < group.count &&
	       !is_after(reader->table->timeline, group.samples[next + 1].time, group.done))
		next++;
	next -= Min(next, reader->back.lookback);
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
		reader->back.lookback;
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
visit_wanted(SeriesRows *rows)
{
	TailReader *reader = (TailReader *) rows;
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

		group.is_cut = reader->back.is_cut;
		reader->follower->visit(reader->follower->argument, &group);
	}
	leave_scratch(caller);
}

/* With no walk: hands over the series' chunks from the newest back, but for so many. */
static void
take_from_whole(const TailReader *reader, int64 skipped, RowTaker take, void *argument)
{
	MemoryContext caller = enter_scratch("gpusdtw chunk");
	NullableDatum key;

	chunk_rows_rewind(reader->whole);
	chunk_rows_next_series(reader->whole, &key);
	for (const NullableDatum *row;
	     (row = chunk_rows_next(reader->whole)) != NULL && (skipped-- > 0 || take(argument, row));)
		MemoryContextReset(CurrentMemoryContext);
	leave_scratch(caller);
}

typedef struct ChunkCount
{
	const TimedTable *table;
	const Period *period;
	int64 most;
	int64 count;
} ChunkCount;

/* As period_compare. A time that has no point on the grid is passed over, as a late one is. */
static int
compare_sample(const ChunkCount *counting, Cadence cadence, uint32 index)
{
	Timeline *timeline = counting->table->timeline;
	Problem problem;
	Time time;

	if (!timeline_place(timeline, sample_time(cadence, index), &time, &problem))
		return 1;
	return period_compare(timeline, time, counting->period);
}

static bool
count_later_chunk(void *argument, const NullableDatum *row)
{
	ChunkCount *counting = argument;
	bool is_later = compare_sample(counting, chunk_of_row(counting->table, row).cadence, 0) > 0;

	counting->count += is_later;
	return is_later;
}

/* A chunk may start before the period, or end after it. */
static bool
count_chunk(void *argument, const NullableDatum *row)
{
	ChunkCount *counting = argument;
	const TimedTable *table = counting->table;
	Chunk chunk = chunk_of_row(table, row);
	Series series;
	Problem problem;
	Samples samples;
	int place;

	if (row[SAMPLE_VALUE].isnull || !is_sound_row(table, row) ||
	    (place = compare_sample(counting, chunk.cadence, 0)) > 0 ||
	    !open_header(chunk.array, &series, &problem) || series.length == 0)
		return true;
	samples = samples_between(chunk.cadence, series.length, table->since, table->until);
	while (samples.from < samples.to)
	{
		uint32 middle = samples.from + (samples.to - samples.from) / 2;
		int order = compare_sample(counting, chunk.cadence, middle);

		counting->count += order == 0;
		samples =
			(Samples){order <= 0 ? middle + 1 : samples.from, order < 0 ? samples.to : middle};
	}
	return place == 0 && counting->count < counting->most;
}

static int64
count_chunks(SeriesRows *rows, const Period *period, int64 most)
{
	const TailReader *reader = (TailReader *) rows;
	ChunkCount counting = {reader->table, period, most};

	if (reader->walk != NULL)
		series_walk_period(reader->walk, period, count_chunk, &counting);
	else
		take_from_whole(reader, 0, count_chunk, &counting);
	return counting.count;
}

static void
visit_period(SeriesRows *rows, const Period *period, uint32 lookback, int64 beyond)
{
	TailReader again = *(TailReader *) rows;
	Moment done = period->after;
	ChunkCount later = {again.table, period};

	again.wanted = again.wanted_again;
	again.back = (Backtrack){true, again.back.key, time_or_null(&done), lookback};
	if (again.walk != NULL)
		series_walk_from_beyond(again.walk, period, beyond, &again.back.is_cut, take_chunk, &again);
	else
	{
		take_from_whole(&again, 0, count_later_chunk, &later);
		again.back.is_cut = later.count > beyond + 1;
		take_from_whole(&again, later.count - (beyond + 1), take_chunk, &again);
	}
	visit_wanted(&again.rows);
	chunk_rows_reset(again.wanted);
}

static void
end_series(TailReader *reader)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->series_context);

	follow_series(reader->follower, &reader->rows);
	MemoryContextSwitchTo(caller);
	chunk_rows_reset(reader->wanted);
	reader->back = (Backtrack){0};
	MemoryContextReset(reader->series_context);
}

/* With no index it reads every row, but fetches no array that a walk would not. */
static void
follow_in_one_pass(TailReader *reader)
{
	ChunkRows *rows = chunk_rows_begin(reader->table, false);
	NullableDatum key;

	reader->whole = chunk_rows_begin(reader->table, true);
	chunk_rows_read(rows);
	while (chunk_rows_next_series(rows, &key))
	{
		MemoryContext caller = enter_scratch("gpusdtw chunk");

		for (const NullableDatum *row; (row = chunk_rows_next(rows)) != NULL;)
		{
			chunk_rows_add(reader->whole, row);
			MemoryContextReset(CurrentMemoryContext);
		}
		leave_scratch(caller);
		take_from_whole(reader, 0, take_chunk, reader);
		end_series(reader);
		chunk_rows_reset(reader->whole);
	}
	chunk_rows_end(reader->whole);
	chunk_rows_end(rows);
}

void
follow_chunks(const Source *source, const Follower *follower)
{
	const TimedTable *table = source->table;
	TailReader reader = {{count_chunks, visit_period, visit_wanted},
	                     table,
	                     follower,
	                     new_context("gpusdtw series"),
	                     chunk_rows_begin(table, false),
	                     recording_create(table),
	                     chunk_rows_begin(table, false)};

	reader.walk = series_walk_plan(table, take_chunk, &reader);
	if (reader.walk == NULL)
		follow_in_one_pass(&reader);
	else
	{
		MemoryContext caller = MemoryContextSwitchTo(reader.series_context);

		while (series_walk_next(reader.walk))
			end_series(&reader);
		MemoryContextSwitchTo(caller);
	}
	chunk_rows_end(reader.wanted_again);
	chunk_rows_end(reader.wanted);
	recording_close(reader.recording);
	if (!source->was_scanned)
		advise_on_max_gap(table->timeline);
}
