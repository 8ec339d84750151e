#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/snapmgr.h"

#include "pg/base/compat.h"
#include "pg/index/ranges.h"

/* The verdicts on keys are forgotten when they take more. */
#define KEY_MEMORY ((size_t) 8 << 20)

typedef struct Verdict
{
	KeyEntry entry;
	bool is_known;
	bool is_wanted;
} Verdict;

typedef struct WantedRun
{
	PackedRun run;
	uint32 rows;
} WantedRun;

static void
set_bounds(RangeReader *reader, const TimedTable *table)
{
	const RowShape *shape = &reader->selection.shape;

	if (!table->since.isnull)
		reader->since = rough_time(shape, table->since.value);
	if (!table->until.isnull)
		reader->until = rough_time(shape, table->until.value);
	if (!table->since.isnull || !table->until.isnull)
		reader->time_order = &key_order_create(key_type_of(shape->time_type), InvalidOid)->support;
}

static bool
may_have_wanted_times(const RangeReader *reader, const RangeEntry *entry)
{
	return reader->time_order == NULL ||
	       (entry->latest >= reader->since && entry->earliest <= reader->until);
}

/*
 * VACUUM withdraws a range before it sets the bit of a page that has lost rows. So an entry counts
 * only if it is read after the bits. A range whose times are unwanted needs no bits, because any
 * new row withdraws it. SERIALIZABLE must also meet the rows that have not got that far.
 */
static void
plan_ranges(RangeReader *reader)
{
	uint32 count = ranges_in(reader->length);
	RangeEntry *before = read_entries(reader->index, 0, count);
	RangeEntry *after;

	for (uint32 range = 0; range < count; range++)
	{
		RangePlan *plan = &reader->plans[range];
		PageSet *pages = &plan->entry.pages;

		CHECK_FOR_INTERRUPTS();
		*plan = (RangePlan){before[range], may_have_wanted_times(reader, &before[range])};
		*pages = common_pages(*pages, pages_of_range(reader->length, range));
		if ((plan->is_wanted || IsolationIsSerializable()) &&
		    !are_all_visible(reader->stored.heap, range, *pages))
			*pages = NO_PAGES;
	}
	after = read_entries(reader->index, 0, count);
	reader->table_pages = reader->length;
	for (uint32 range = 0; range < count; range++)
	{
		RangePlan *plan = &reader->plans[range];
		uint32 served;

		if (memcmp(&before[range], &after[range], sizeof(RangeEntry)) != 0)
			plan->entry.pages = NO_PAGES;
		served = count_pages(plan->entry.pages);
		plan->is_wanted &= served > 0;
		reader->wanted_ranges += plan->is_wanted;
		reader->wanted_pages += plan->is_wanted ? served : 0;
		reader->table_pages -= served;
	}
	pfree(before);
	pfree(after);
}

RangeRoom *
range_room_create(KeyType key_type)
{
	RangeRoom *room = palloc(sizeof(RangeRoom));

	*room = (RangeRoom){key_table_create(key_type, sizeof(Verdict)),
	                    backend_host(CurrentMemoryContext)};
	return room;
}

RangeReader *
ranges_open(Relation index, Selection selection)
{
	RangeReader *reader = palloc(sizeof(RangeReader));
	Relation heap = selection.shape.heap;

	PredicateLockRelation(heap, GetActiveSnapshot());
	*reader = (RangeReader){selection,
	                        index,
	                        shape_of_index(heap, index),
	                        RelationGetNumberOfBlocks(heap),
	                        .since = PG_INT64_MIN,
	                        .until = PG_INT64_MAX};
	reader->plans = palloc(ranges_in(reader->length) * sizeof(RangePlan));
	if (selection.table != NULL)
		set_bounds(reader, selection.table);
	plan_ranges(reader);
	return reader;
}

bool
is_in_share(Selection *selection, NullableDatum key)
{
	Share share = selection->table->share;

	return share.count <= 1 ||
	       ((uint64) hash_of_key(&selection->shape, key) * share.count) >> 32 == share.number;
}

static bool
judge_key(RangeReader *reader, NullableDatum key)
{
	const TimedTable *table = reader->selection.table;

	if (!is_in_share(&reader->selection, key))
		return false;
	return table->chosen == NULL ||
	       bsearch_arg(&key, table->chosen, table->chosen_count, sizeof(NullableDatum),
	                   key_order_compare_elements, table->order) != NULL;
}

static bool
wants_key(RangeReader *reader, NullableDatum key)
{
	const TimedTable *table = reader->selection.table;
	KeyTable *verdicts = &reader->selection.room->verdicts;
	Verdict *verdict;
	bool is_wanted;

	if (table == NULL || (table->chosen == NULL && table->share.count <= 1))
		return true;
	verdict = key_table_enter(verdicts, key);
	if (verdict->is_known)
		return verdict->is_wanted;
	is_wanted = verdict->is_wanted = judge_key(reader, key);
	verdict->is_known = true;
	if (MemoryContextMemAllocated(verdicts->context, false) > KEY_MEMORY)
		key_table_clear(verdicts);
	return is_wanted;
}

static inline bool
wants_time(const RangeReader *reader, NullableDatum time)
{
	const TimedTable *table = reader->selection.table;
	SortSupport order = reader->time_order;

	return order == NULL ||
	       (!time.isnull &&
	        (table->since.isnull ||
	         order->comparator(time.value, table->since.value, order) >= 0) &&
	        (table->until.isnull || order->comparator(time.value, table->until.value, order) < 0));
}

static void
read_span(RangeReader *reader, BlockNumber first, uint32 count)
{
	const RowShape *shape = &reader->selection.shape;
	const RowSink *sink = &reader->selection.sink;
	MemoryContext caller = enter_scratch("gpusdtw pages");
	MemoryContext scratch = CurrentMemoryContext;
	MemoryContext row_context = new_context("gpusdtw row");
	ItemPointerData bounds[2];
	TupleTableSlot *slot;
	TableScanDesc scan;

	ItemPointerSet(&bounds[0], first, FirstOffsetNumber);
	ItemPointerSet(&bounds[1], first + count - 1, MaxOffsetNumber);
	slot = table_slot_create(shape->heap, NULL);
	scan = begin_tid_range_scan(shape->heap, GetActiveSnapshot(), &bounds[0], &bounds[1]);
	while (table_scan_getnextslot_tidrange(scan, ForwardScanDirection, slot))
	{
		NullableDatum row[MAX_ROW_COLUMNS];

		MemoryContextSwitchTo(row_context);
		read_key_and_time(shape, slot, row);
		if (wants_time(reader, row[SAMPLE_TIME]) && wants_key(reader, row[SAMPLE_KEY]))
		{
			read_values(shape, slot, row);
			sink->take_row(sink->argument, row);
		}
		MemoryContextSwitchTo(scratch);
		if (!row_context->isReset)
			MemoryContextReset(row_context);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	leave_scratch(caller);
}

void
read_table_pages(RangeReader *reader, uint32 range, PageSet pages)
{
	for (uint32 first = 0, left = count_pages(pages); left > 0; first++)
	{
		uint32 count = 0;

		while (count < left && has_page(&pages, first + count))
			count++;
		if (count > 0)
			read_span(reader, range * RANGE_PAGES + first, count);
		first += count;
		left -= count;
	}
}

/* Leaves the run with only the wanted channels, and with only the wanted times if it has others. */
static void
convert_run(const RangeReader *reader, bool has_other_times, WantedRun *wanted)
{
	RunFormat from = reader->stored.format;
	RunFormat to = reader->selection.shape.format;
	RunCursor cursor = run_open(wanted->run.bytes, wanted->run.size);
	uint8 *bytes = palloc(wanted->run.size +
	                      wanted->rows * (MAX_PACKED_TIME_BYTES + to.channels * sizeof(double)));
	uint8 *at = bytes;
	int places[INDEX_MAX_KEYS];
	Stepper stepper = {0};

	for (int channel = 0; channel < (int) to.channels; channel++)
		places[channel] =
			place_of(reader->stored.values, list_nth_int(reader->selection.shape.values, channel));
	*at++ = cursor.times;
	for (wanted->rows = 0; cursor.at != NULL;)
	{
		uint64 packed = cursor.stepper.time;
		double values[INDEX_MAX_KEYS];
		NullableDatum time = run_read(&cursor, from.channels, from.is_narrow, values);

		if (has_other_times && !wants_time(reader, time))
			continue;
		at = pack_time(&stepper, (int64) packed, at);
		if (cursor.times == TIMES_NUMERIC)
			at = (uint8 *) memcpy(at, DatumGetPointer(time.value), packed) + packed;
		for (uint32 channel = 0; channel < to.channels; channel++)
			at = pack_value(values[places[channel]], to.is_narrow, at);
		wanted->rows++;
	}
	wanted->run = (PackedRun){wanted->run.key, bytes, at - bytes};
}

/* Reads the pages that hold those bytes, except the ones before `*next`. */
static bool
fetch_bytes(RangeReader *reader, uint32 range, uint32 start, uint32 end, uint32 *next)
{
	const RangeEntry *entry = &reader->plans[range].entry;

	if (start > end || end > entry->size)
		report_damage(reader->index, psprintf("Range %u overruns its extent.", range));
	for (*next = Max(*next, start / PAYLOAD_BYTES); *next < pages_for(end); (*next)++)
		if (!read_extent_page(reader->index, range, entry, *next, reader->strategy,
		                      reader->selection.room->extent))
			return false;
	return true;
}

static bool
fetch_runs(RangeReader *reader, uint32 range, List **runs)
{
	const uint8 *extent = reader->selection.room->extent;
	uint32 next = 0;
	uint32 list_end;

	if (!fetch_bytes(reader, range, 0, sizeof(list_end), &next))
		return false;
	memcpy(&list_end, extent, sizeof(list_end));
	if (!fetch_bytes(reader, range, 0, list_end, &next))
		return false;
	for (const uint8 *at = extent + sizeof(list_end), *bytes = extent + list_end;
	     at < extent + list_end;)
	{
		WantedRun wanted = {{.bytes = bytes}};

		at = unpack_key(&reader->stored, &reader->selection.shape, at, &wanted.run.key);
		wanted.rows = unpack_count(&at);
		wanted.run.size = unpack_count(&at);
		bytes += wanted.run.size;
		if (!wants_key(reader, wanted.run.key))
			continue;
		if (!fetch_bytes(reader, range, wanted.run.bytes - extent, bytes - extent, &next))
			return false;
		*runs = lappend(*runs, memcpy(palloc(sizeof(wanted)), &wanted, sizeof(wanted)));
	}
	return true;
}

bool
read_packed_range(RangeReader *reader, uint32 range)
{
	MemoryContext caller = enter_scratch("gpusdtw range");
	const RangeEntry *entry = &reader->plans[range].entry;
	const RowSink *sink = &reader->selection.sink;
	bool is_alike = equal(reader->stored.values, reader->selection.shape.values);
	bool is_inside = entry->earliest > reader->since && entry->latest < reader->until;
	RangeRoom *room = reader->selection.room;
	List *runs = NIL;
	ListCell *cell;
	bool is_fetched;

	room->extent = host_reserve(&room->memory.host, room->extent, &room->capacity, entry->size, 1);
	is_fetched = fetch_runs(reader, range, &runs);
	foreach (cell, is_fetched ? runs : NIL)
	{
		WantedRun *wanted = lfirst(cell);
		bool has_other_times =
			reader->time_order != NULL && (!is_inside || wanted->run.bytes[0] == TIMES_NULL);

		if (has_other_times || !is_alike)
			convert_run(reader, has_other_times, wanted);
		if (wanted->rows > 0)
			sink->take_run(sink->argument, wanted->run);
		reader->index_rows += wanted->rows;
	}
	leave_scratch(caller);
	return is_fetched;
}

void
ranges_read(RangeReader *reader)
{
	pgstat_count_index_scan(reader->index);

	/* As a scan of a large table does, it leaves the other pages in shared buffers. */
	if (RelationGetNumberOfBlocks(reader->index) > (BlockNumber) NBuffers &&
	    reader->wanted_pages > (BlockNumber) NBuffers && reader->selection.table->chosen == NULL)
		reader->strategy = GetAccessStrategy(BAS_BULKREAD);
	for (uint32 range = 0; range < ranges_in(reader->length); range++)
	{
		const RangePlan *plan = &reader->plans[range];
		PageSet rest = pages_of_range(reader->length, range);

		CHECK_FOR_INTERRUPTS();
		if (!plan->is_wanted || read_packed_range(reader, range))
			rest = pages_except(rest, plan->entry.pages);
		read_table_pages(reader, range, rest);
	}
	pgstat_count_index_tuples(reader->index, reader->index_rows);
}
