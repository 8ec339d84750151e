#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "pg/base/series.h"
#include "pg/base/settings.h"
#include "pg/base/value_id.h"
#include "pg/search/batch.h"

/* Beside searching a row this long, printing its key costs nothing. */
#define LONG_ROW_SAMPLES 4096

Batch
batch_create(MemoryContext context, KeyType key_type, uint32 channels)
{
	return (Batch){
		.lasting = context,
		.scratch = AllocSetContextCreate(context, "gpusdtw batch", ALLOCSET_DEFAULT_SIZES),
		.key_type = key_type,
		.channels = channels,
		.room = PRIVATE_BATCH_SAMPLES,
	};
}

void
batch_reset(Batch *batch)
{
	MemoryContextReset(batch->scratch);
	batch->row_count = batch->sample_count = batch->cached_samples = 0;
	batch->has_ids = batch->is_ranked = batch->is_staged = false;
	batch->samples = batch->private_samples;
	batch->room = PRIVATE_BATCH_SAMPLES;
	batch->cache_room = 0;
}

void
batch_move(Batch *batch, float *staging, uint32 room, uint32 cache_room)
{
	Assert(!batch->is_staged && batch->sample_count <= room);
	if (batch->sample_count > 0)
		memcpy(staging, batch->samples, batch->sample_count * sizeof(float));
	batch->samples = staging;
	batch->is_staged = true;
	batch->room = room;
	batch->cache_room = cache_room;
}

void
batch_reserve_private(Batch *batch, uint32 size)
{
	BackendHost memory = backend_host(batch->lasting);

	batch->private_samples =
		host_reserve(&memory.host, batch->private_samples, &batch->private_capacity,
	                 (size_t) batch->sample_count + size, sizeof(float));
	batch->samples = batch->private_samples;
}

static void
grow_rows(Batch *batch)
{
	BackendHost memory = backend_host(batch->lasting);
	Host *host = &memory.host;
	size_t capacity = 2 * (size_t) batch->row_capacity + 1;

	batch->rows = host->resize(host, batch->rows, capacity * sizeof(Row));
	batch->keys = host->resize(host, batch->keys, capacity * sizeof(RowKey));
	if (batch->ids != NULL)
		batch->ids = host->resize(host, batch->ids, capacity * sizeof(ValueId));
	batch->row_capacity = capacity;
}

static void
list_row(Batch *batch, RowKey key, Row row, const ValueId *id)
{
	if (batch->row_count == batch->row_capacity)
		grow_rows(batch);
	if (id != NULL && !batch->has_ids)
	{
		if (batch->ids == NULL)
			batch->ids = MemoryContextAlloc(batch->lasting, batch->row_capacity * sizeof(ValueId));
		memset(batch->ids, 0, batch->row_count * sizeof(ValueId));
		batch->has_ids = true;
	}
	if (batch->has_ids)
		batch->ids[batch->row_count] = id != NULL ? *id : (ValueId){0};
	batch->keys[batch->row_count] = key_copy(batch->key_type, key, batch->scratch);
	batch->rows[batch->row_count++] = row;
}

float *
batch_add(Batch *batch, RowKey key, uint32 length, const ValueId *id)
{
	float *place = batch->samples + batch->sample_count;

	Assert(!batch->is_staged || batch->sample_count + length * batch->channels <= batch->room);
	list_row(batch, key, (Row){batch->sample_count, length}, id);
	batch->sample_count += length * batch->channels;
	return place;
}

void
batch_forget_last_id(Batch *batch)
{
	if (batch->has_ids)
		batch->ids[batch->row_count - 1] = (ValueId){0};
}

void
batch_add_cached(Batch *batch, RowKey key, uint32 length, const ValueId *id)
{
	list_row(batch, key, (Row){ROW_IN_CACHE, length}, id);
	batch->cached_samples += length * batch->channels;
}

void
batch_copy_row(Batch *batch, const Batch *from, uint32 row)
{
	const Row *original = &from->rows[row];
	uint32 size = original->length * batch->channels;
	Datum pointer;
	Series series;
	Problem problem;
	float *place;

	batch_reserve_private(batch, size);
	place = batch_add(batch, from->keys[row], original->length, NULL);
	if (original->offset != ROW_IN_CACHE)
	{
		memcpy(place, from->samples + original->offset, size * sizeof(float));
		return;
	}
	pointer = value_id_to_pointer(&from->ids[row]);
	if (!series_open(pointer, &series, &problem) || series.size != size ||
	    !series_read(&series, &(Options){0}, place, &problem))
		elog(ERROR, "a cached row differs from the stored one");
	series_close(&series, pointer);
}

static char *
key_text(Batch *batch, uint32 row, KeyPrinter *printer)
{
	RowKey *key = &batch->keys[row];

	CHECK_FOR_INTERRUPTS();
	if (key->text == NULL)
		key->text = key_print(printer, key->value);
	return key->text;
}

static int
compare_rows(const void *a, const void *b, void *keys)
{
	return key_compare(((const RowKey *) keys)[*(const uint32 *) a].text,
	                   ((const RowKey *) keys)[*(const uint32 *) b].text);
}

/* Numbers the rows in the order of their keys. */
static void
rank_rows(Batch *batch)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->scratch);
	uint32 *order = palloc(batch->row_count * sizeof(uint32));
	KeyPrinter printer = {batch->key_type};
	uint32 rank = 0;

	for (uint32 row = 0; row < batch->row_count; row++)
	{
		order[row] = row;
		key_text(batch, row, &printer);
	}
	key_printer_end(&printer);
	qsort_interruptible(order, batch->row_count, sizeof(uint32), compare_rows, batch->keys);
	for (uint32 at = 0; at < batch->row_count; at++)
	{
		rank += at > 0 && compare_rows(&order[at - 1], &order[at], batch->keys) != 0;
		batch->rows[order[at]].rank = rank;
	}
	batch->is_ranked = true;
	MemoryContextSwitchTo(caller);
}

/* The least rank whose key sorts after this one. */
static uint32
rank_after(Batch *batch, const char *key)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->scratch);
	KeyPrinter printer = {batch->key_type};
	uint32 rank = 0;

	for (uint32 row = 0; row < batch->row_count; row++)
		if (key_compare(key_text(batch, row, &printer), key) <= 0)
			rank = Max(rank, batch->rows[row].rank + 1);
	key_printer_end(&printer);
	MemoryContextSwitchTo(caller);
	return rank;
}

/* Once a query has k matches that cost nothing, only a row with an earlier key can beat them. */
static void
mark_losing_rows(Batch *batch, BestMatches *best)
{
	size_t k = best->options.k;
	bool any_perfect = false;

	for (uint32 query = 0; query < best->query_count; query++)
		any_perfect |= best->cutoffs[query].value == 0 && best->cutoffs[query].count == k;
	if (!any_perfect)
		return;
	best_matches_sort(best);
	for (size_t at = k - 1; at < best->count; at++)
	{
		const KeyedMatch *last = &best->list[at];

		if (last->cost == 0 && best->list[at - (k - 1)].query == last->query)
			batch->queries[last->query].losing_rank = rank_after(batch, last->key);
	}
}

void
batch_seal(Batch *batch, const Request *request, BestMatches *best)
{
	uint32 samples = batch->sample_count + batch->cached_samples;

	batch->queries = MemoryContextAlloc(batch->scratch, request->query_count * sizeof(JobQuery));
	for (uint32 at = 0; at < request->query_count; at++)
	{
		batch->queries[at] = request_queries(request)[at];
		Assert(best->cutoffs[at].value <= batch->queries[at].bound);
		batch->queries[at].bound = best->cutoffs[at].value;
		batch->queries[at].losing_rank = UNBOUNDED;
	}
	if (batch->row_count == 1)
		batch->is_ranked = true;
	else if (best->has_ties || gpusdtw_verify || samples / batch->row_count >= LONG_ROW_SAMPLES)
		rank_rows(batch);
	if (batch->is_ranked && request->options.normalization == NORMALIZATION_WINDOW)
		mark_losing_rows(batch, best);
}

void
batch_break_ties(Batch *batch, BestMatches *best)
{
	Assert(!batch->is_ranked);
	best->has_ties = true;
	rank_rows(batch);
}

static void
count_rows(const Batch *batch, const Request *request, const JobMatches *found,
           Statistics *statistics)
{
	const Options *options = &request->options;
	uint32 samples = batch->sample_count + batch->cached_samples;
	double cells = (double) samples * request->point_count / batch->channels;

	statistics->rows += batch->row_count;
	statistics->samples += samples;
	statistics->cells += cells;
	if (!options->is_whole && options->normalization != NORMALIZATION_WINDOW)
		statistics->prunable_cells += cells / batch->channels;
	statistics->skipped_cells += found->skipped_cells;
	for (uint32 row = 0; batch->cached_samples > 0 && row < batch->row_count; row++)
		statistics->cache_hits += batch->rows[row].offset == ROW_IN_CACHE;
}

void
batch_report(Batch *batch, const Request *request, const JobMatches *found, BestMatches *best)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->scratch);
	KeyPrinter printer = {batch->key_type};

	Assert(!found->needs_ranks);
	if (found->row_out_of_range != NO_ROW)
	{
		Problem problem = problem_of_magnitude();
		NullableDatum key = batch->keys[found->row_out_of_range].value;

		report_problem(ERROR, key_describe("series", batch->key_type, key), &problem);
	}
	for (uint32 at = 0; at < found->match_count; at++)
	{
		const Match *match = &found->matches[at];

		if (match->cost <= best->cutoffs[match->query].value)
			best_matches_add(best, (KeyedMatch){match->query, match->cost, match->start, match->end,
			                                    batch->keys[match->row].tag,
			                                    key_text(batch, match->row, &printer)});
	}
	key_printer_end(&printer);
	MemoryContextSwitchTo(caller);
	count_rows(batch, request, found, &best->statistics);
	batch_reset(batch);
}
