/* The layout with a recording in chunks: an array in each row, and the time of its first sample. */
#include "postgres.h"

#include "access/detoast.h"
#include "utils/builtins.h"
#include "utils/datum.h"

#include "pg/source/chunk_rows.h"
#include "pg/source/columns.h"

/* Of the chunks that wait for a lookup, and that are not in a TOAST table. */
#define MOST_WAITING_BYTES ((size_t) 4 << 20)

/* A chunk, or else the end of its series. */
typedef struct Waiting
{
	Chunk chunk;
	NullableDatum key;
	int id; /* its number in the lookup, or -1 */
} Waiting;

/* It asks a GPU's cache for many chunks at once, because one that is there need not be fetched. */
typedef struct ChunkReader
{
	const TimedTable *table;
	Purpose purpose;
	PieceVisitor visit;
	void *argument;
	Recording *recording;
	bool has_begun;
	MemoryContext scratch;

	MemoryContext waiting_context;
	Waiting waiting[MAX_LOOKUPS];
	int waiting_count;
	size_t waiting_bytes;
	ValueId ids[MAX_LOOKUPS];
	int id_count;
	bool expects_hits;
} ChunkReader;

static void
yield_recording(const ChunkReader *reader)
{
	Recording *recording = reader->recording;
	Piece piece = {.recording = recording};

	if (recording->length == 0)
		return;
	recording_end(recording);
	recording_keep_shape(recording, reader->purpose.normalization);
	piece.key = (RowKey){recording->key, recording->tag};
	piece.series.channels = recording->channels;
	reader->visit(reader->argument, &piece);
}

static void
take_waiting(ChunkReader *reader)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->waiting_context);
	const Shape *shapes = NULL;
	uint64 lookup = 0;

	if (reader->id_count > 0 && reader->purpose.find_cached != NULL)
		shapes =
			reader->purpose.find_cached(reader->argument, reader->ids, reader->id_count, &lookup);
	reader->expects_hits = shapes != NULL;
	MemoryContextSwitchTo(reader->scratch);
	for (Waiting *next = reader->waiting; next < reader->waiting + reader->waiting_count; next++)
	{
		if (!reader->has_begun)
			recording_begin(reader->recording, next->key);
		reader->has_begun = next->chunk.array != 0;
		if (shapes != NULL && next->id >= 0)
		{
			next->chunk.id = reader->ids[next->id];
			next->chunk.cached = shapes[next->id];
			reader->expects_hits &= next->chunk.cached.channels > 0;
			reader->recording->lookup = Min(reader->recording->lookup, lookup);
		}
		if (reader->has_begun)
			recording_add(reader->recording, &next->chunk);
		else
			yield_recording(reader);
		MemoryContextReset(reader->scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(reader->waiting_context);
	reader->waiting_count = reader->id_count = 0;
	reader->waiting_bytes = 0;
}

/* The row is NULL at the end of a series. */
static void
let_wait(ChunkReader *reader, NullableDatum key, const NullableDatum *row)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->waiting_context);
	Waiting *waiting = &reader->waiting[reader->waiting_count++];
	KeyType time_type = reader->table->timeline->clock.type;

	*waiting = (Waiting){.id = -1};
	waiting->key = key_copy(reader->table->order->type, (RowKey){key}, CurrentMemoryContext).value;
	if (row != NULL)
	{
		Chunk chunk = chunk_of_row(reader->table, row);

		chunk.cadence.start = datumCopy(chunk.cadence.start, time_type.by_value, time_type.length);
		chunk.array = datumCopy(chunk.array, false, -1);
		waiting->chunk = chunk;
		reader->waiting_bytes += VARSIZE_ANY(DatumGetPointer(chunk.array));

		/* How a series is rounded depends on its NULLs, which the cache would hide. */
		if (value_id_from_pointer(chunk.array, &reader->ids[reader->id_count]))
		{
			waiting->id = reader->id_count++;
			reader->ids[waiting->id].is_gap_free = reader->recording->may_round;
		}
	}
	MemoryContextSwitchTo(caller);
	if (reader->waiting_count == MAX_LOOKUPS || reader->waiting_bytes > MOST_WAITING_BYTES ||
	    (row == NULL && !reader->expects_hits))
		take_waiting(reader);
}

static void
yield_readings(const ChunkReader *reader, ChunkRows *rows, NullableDatum key)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->scratch);
	SampleGroup group = chunk_rows_as_readings(rows, key, false);

	if (group.count > 0)
		yield_group(reader->table->timeline, reader->purpose, true, &group, reader->visit,
		            reader->argument);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(reader->scratch);
}

static void
read_chunks(const Source *source, Purpose purpose, PieceVisitor visit, void *argument)
{
	const TimedTable *table = source->table;
	ChunkReader *reader = palloc0(sizeof(ChunkReader));
	ChunkRows *rows = chunk_rows_begin(table, false);
	NullableDatum key;

	reader->table = table;
	reader->purpose = purpose;
	reader->visit = visit;
	reader->argument = argument;
	reader->recording = recording_create(table);
	reader->scratch = new_context("gpusdtw series");
	reader->waiting_context = new_context("gpusdtw waiting chunks");
	table->timeline->longest_gap = purpose.width;

	chunk_rows_read(rows);
	while (chunk_rows_next_series(rows, &key))
	{
		const NullableDatum *row;

		if (table->timeline->grid != NULL)
			yield_readings(reader, rows, key);
		else
			do
				let_wait(reader, key, row = chunk_rows_next(rows));
			while (row != NULL);
	}
	take_waiting(reader);
	chunk_rows_end(rows);
	recording_close(reader->recording);
	if (!source->was_scanned)
		advise_on_max_gap(table->timeline);
}

static Location
locate_in_chunks(const Source *source, int64 tag, uint64 element)
{
	const Timeline *timeline = source->table->timeline;

	return timeline->grid != NULL ? timeline_locate(timeline, tag, (uint32) element)
	                              : recording_locate(timeline, tag, element);
}

static const Layout chunks_layout = {
	.read = read_chunks, .follow = follow_chunks, .locate = locate_in_chunks};

Source
chunks_open(TimedTable *table)
{
	char *rate =
		table->rate_column != 0
			? column_names(table->relation, list_make1_int(table->rate_column))
			: quote_literal_cstr(DatumGetCString(DirectFunctionCall1(numeric_out, table->rate)));

	table->select = psprintf("SELECT %s, %s, %s, %s::pg_catalog.float8 FROM %s", table->key_sql,
	                         quote_identifier(NameStr(table->time.attname)),
	                         quote_identifier(NameStr(table->value.attname)), rate, table->name);
	return (Source){&chunks_layout, RelationGetRelid(table->relation), table->name,
	                table->order->type, .table = table};
}
