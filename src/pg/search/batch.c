#include "postgres.h"

#include <float.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/base/radix_sort.h"
#include "pg/base/settings.h"
#include "pg/search/batch.h"
#include "pg/search/empty_channels.h"
#include "pg/source/piece.h"

/* Beside searching a row this long, printing its key costs nothing. */
#define LONG_ROW_SAMPLES 4096

/* Selecting this many matches takes longer than a search loses by running small jobs. */
#define CROWD_MATCHES (UINT32_C(1) << 14)

Batch
batch_create(MemoryContext context, KeyType key_type, uint32 channels)
{
	return (Batch){
		.lasting = context,
		.scratch = AllocSetContextCreate(context, "gpusdtw batch", ALLOCSET_DEFAULT_SIZES),
		.results = AllocSetContextCreate(context, "gpusdtw job", ALLOCSET_DEFAULT_SIZES),
		.key_type = key_type,
		.channels = channels,
		.room = PRIVATE_BATCH_SAMPLES,
	};
}

void
batch_reset(Batch *batch)
{
	MemoryContextReset(batch->scratch);
	MemoryContextReset(batch->results);
	batch->row_count = batch->waiting_rows = batch->sample_count = batch->cached_samples = 0;
	batch->has_ids = batch->is_ranked = batch->is_staged = batch->seeks_ties = false;
	batch->samples = batch->private_samples;
	batch->room = PRIVATE_BATCH_SAMPLES;
	batch->cache_room = batch->part_count = 0;
	batch->section = NULL;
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

float *
batch_reserve(Batch *batch, uint32 size)
{
	Assert(!batch->is_staged || batch->sample_count + size <= batch->room);
	if (!batch->is_staged)
	{
		BackendHost memory = backend_host(batch->lasting);

		batch->samples = batch->private_samples =
			host_reserve(&memory.host, batch->private_samples, &batch->private_capacity,
		                 (size_t) batch->sample_count + size, sizeof(float));
	}
	return batch->samples + batch->sample_count;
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

void
batch_add(Batch *batch, RowKey key, uint32 length, const ValueId *id)
{
	list_row(batch, key, (Row){batch->sample_count, length}, id);
	batch->sample_count += length * batch->channels;
}

void
batch_add_cached(Batch *batch, RowKey key, uint32 length, const ValueId *id)
{
	list_row(batch, key, (Row){ROW_IN_CACHE, length}, id);
	batch->cached_samples += length * batch->channels;
}

void
batch_begin_spliced(Batch *batch, RowKey key, uint32 length)
{
	Assert(batch->is_staged && (batch->row_count == 0 || batch->part_count > 0));
	list_row(batch, key, (Row){batch->part_count, length}, NULL);
}

void
batch_add_part(Batch *batch, Part part, const ValueId *id)
{
	BackendHost memory = backend_host(batch->lasting);
	size_t count = ++batch->part_count;

	batch->parts =
		host_reserve(&memory.host, batch->parts, &batch->part_capacity, count, sizeof(Part));
	batch->part_ids = host_reserve(&memory.host, batch->part_ids, &batch->part_id_capacity, count,
	                               sizeof(ValueId));
	batch->parts[count - 1] = part;
	batch->part_ids[count - 1] = id != NULL ? *id : (ValueId){0};
	if (part.stored.offset == ROW_IN_CACHE)
		batch->cached_samples += part.length * batch->channels;
	else
		batch->sample_count += part.stored.length * batch->channels;
}

bool
may_be_cached(const Series *series, const float *values)
{
	return !series->has_gap && !series->rounding.is_levelled && !series->rounding.is_coarse &&
	       !is_too_small(METRIC_EUCLIDEAN, series, values) &&
	       (series->channels < 2 || has_every_channel(series, values));
}

/* Writes all that is stored of a row or a part, which has that number among the ids. */
static void
copy_stored(const Batch *from, const Row *stored, const ValueId *ids, uint32 number, float *place)
{
	uint32 size = stored->length * from->channels;
	Piece piece;
	Problem problem;

	if (stored->offset != ROW_IN_CACHE)
	{
		memcpy(place, from->samples + stored->offset, size * sizeof(float));
		return;
	}
	piece = piece_of_id((RowKey){0}, &ids[number]);
	if (!piece_open(&piece, &problem) || piece.series.size != size ||
	    !series_read(&piece.series, &(Options){0}, place, &problem))
		elog(ERROR, "a cached row differs from the stored one");
	piece_close(&piece);
}

static void
copy_spliced(const Batch *from, const Row *row, float *place)
{
	for (uint32 at = row->offset, done = 0; done < row->length; done += from->parts[at++].length)
	{
		const Part *part = &from->parts[at];
		float *stored =
			allocate_array((size_t) part->stored.length * from->channels, sizeof(float));

		CHECK_FOR_INTERRUPTS();
		copy_stored(from, &part->stored, from->part_ids, at, stored);
		for (size_t channel = 0; channel < from->channels; channel++)
			memcpy(place + channel * row->length + done,
			       stored + channel * part->stored.length + part->skip,
			       part->length * sizeof(float));
		pfree(stored);
	}
}

void
batch_copy_row(Batch *batch, const Batch *from, uint32 row)
{
	const Row *original = &from->rows[row];
	float *place = batch_reserve(batch, original->length * batch->channels);

	batch_add(batch, from->keys[row], original->length, NULL);
	batch->section = from->section;
	if (from->part_count > 0)
		copy_spliced(from, original, place);
	else
		copy_stored(from, original, from->ids, row, place);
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
	return key_compare(((const RowKey *) keys)[(uint32) * (const uint64 *) a].text,
	                   ((const RowKey *) keys)[(uint32) * (const uint64 *) b].text);
}

/* The first four bytes. Keys whose prefixes differ are in the same order as those. */
static uint32
key_prefix(const char *text)
{
	uint32 prefix = 0;

	if (text == NULL)
		return UINT32_MAX;
	for (int shift = 24; shift >= 0 && *text != '\0'; shift -= 8)
		prefix |= (uint32) (unsigned char) *text++ << shift;
	return prefix;
}

/* Each item has a key's prefix above the number of its row. */
static uint64 *
sort_by_key(Batch *batch, uint64 *items)
{
	BackendHost memory = backend_host(batch->results);

	items = radix_sort(&memory.host, items, batch->row_count, 32, 64);
	for (uint32 first = 0, end = 0; first < batch->row_count; first = end)
	{
		while (end < batch->row_count && items[end] >> 32 == items[first] >> 32)
			end++;
		if (end - first > 1)
			qsort_interruptible(items + first, end - first, sizeof(uint64), compare_rows,
			                    batch->keys);
	}
	return items;
}

/* Numbers the rows in the order of their keys. */
static void
rank_rows(Batch *batch)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->scratch);
	uint64 *order = MemoryContextAlloc(batch->results, batch->row_count * sizeof(uint64));
	KeyPrinter printer = {batch->key_type};
	uint32 rank = 0;

	for (uint32 row = 0; row < batch->row_count; row++)
		order[row] = (uint64) key_prefix(key_text(batch, row, &printer)) << 32 | row;
	key_printer_end(&printer);
	order = sort_by_key(batch, order);
	for (uint32 at = 0; at < batch->row_count; at++)
	{
		rank += at > 0 && compare_rows(&order[at - 1], &order[at], batch->keys) != 0;
		batch->rows[(uint32) order[at]].rank = rank;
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

/* Of the first rows, how many are sure to give a query no more matches than this. At least 1. */
static uint32
rows_within(const Batch *batch, uint32 most_matches)
{
	uint64 matches = 0;
	uint32 count = 0;

	for (; count < batch->row_count; count++)
	{
		matches += Min(batch->rows[count].length, batch->options.per_row);
		if (matches > most_matches)
			break;
	}
	return Max(count, 1);
}

/*
 * Unless k limits them, there may be a match at every sample. But max_distance usually leaves few,
 * so such a job takes all the rows, and gets a k of its own. If it reaches that, it is void, and
 * from then on jobs take only as many rows as are safe.
 */
static void
limit_matches(Batch *batch, const BestMatches *best)
{
	uint32 most_matches = MAX_BATCH_MATCHES / best->query_count;
	uint32 safe_rows;

	if (batch->options.k <= most_matches || batch->options.is_whole)
		return;
	safe_rows = rows_within(batch, most_matches);
	if (best->is_crowded || batch->options.max_cost == FLT_MAX)
	{
		batch->waiting_rows = batch->row_count - safe_rows;
		batch->row_count = safe_rows;
	}
	else if (safe_rows < batch->row_count)
		batch->options.k = Min(most_matches, CROWD_MATCHES);
}

static uint64
job_samples(const Batch *batch)
{
	uint64 length = 0;

	for (uint32 row = 0; row < batch->row_count; row++)
		length += batch->rows[row].length;
	return length * batch->channels;
}

/* It saves running the job again if rows tie, which a bounded job of cached windows can afford. */
static bool
ranking_pays(const Batch *batch)
{
	float bound = batch->queries[0].bound;

	if (has_windows(&batch->options) && batch->sample_count == 0 && bound > 0 &&
	    bound < batch->options.max_cost)
		return false;
	return job_samples(batch) / batch->row_count >= LONG_ROW_SAMPLES;
}

void
batch_seal(Batch *batch, const Request *request, BestMatches *best)
{
	batch->options = request->options;
	batch->options.is_exhaustive = !gpusdtw_enable_pruning;
	if (best->keeps_ties && request->options.k != UNBOUNDED)
		batch->options.k = batch->seeks_ties ? UNBOUNDED : request->options.k + 1;
	batch->wanted_k = batch->options.k;
	limit_matches(batch, best);
	batch->queries = MemoryContextAlloc(batch->results, request->query_count * sizeof(JobQuery));
	for (uint32 at = 0; at < request->query_count; at++)
	{
		batch->queries[at] = request_queries(request)[at];
		Assert(best->cutoffs[at].value <= batch->queries[at].bound);
		batch->queries[at].bound = best_matches_bound(best, at);
		batch->queries[at].losing_rank = UNBOUNDED;
	}
	if (batch->seeks_ties)
		batch->queries[0].bound = Min(batch->queries[0].bound, batch->tie_cost);
	if (batch->section != NULL)
		section_shape_job(batch->section, &batch->options, batch->queries);
	if (batch->row_count == 1)
		batch->is_ranked = true;
	else if (best->has_ties || gpusdtw_verify || ranking_pays(batch))
		rank_rows(batch);
	if (batch->is_ranked && has_windows(&request->options))
		mark_losing_rows(batch, best);
}

void
batch_break_ties(Batch *batch, BestMatches *best)
{
	Assert(!batch->is_ranked);
	best->has_ties = true;
	rank_rows(batch);
}

/* Only a query's first and shortest scale counts. */
static void
note_lengths(const Batch *batch, const Request *request, Statistics *statistics)
{
	const JobQuery *queries = request_queries(request);

	for (const JobQuery *query = queries; query < queries + request->query_count; query++)
		if (query == queries || query->given_length != query[-1].given_length)
			statistics->longest_window = Max(statistics->longest_window, query->length);
	for (uint32 row = 0; row < batch->row_count; row++)
		statistics->longest_series = Max(statistics->longest_series, batch->rows[row].length);
}

static void
count_rows(const Batch *batch, const Request *request, const JobMatches *found,
           Statistics *statistics)
{
	const Options *options = &request->options;
	uint64 samples = job_samples(batch);
	double cells = (double) samples * request_query_points(request) / batch->channels;

	statistics->rows += batch->row_count;
	statistics->samples += (int64) samples;
	statistics->cells += cells;
	if (!options->is_whole && !has_windows(options))
		statistics->prunable_cells += cells / batch->channels;
	statistics->skipped_cells += found->skipped_cells;
	statistics->windows += found->windows;
	statistics->aligned_windows += found->aligned_windows;
	if (has_windows(options))
		note_lengths(batch, request, statistics);
	for (uint32 row = 0; batch->cached_samples > 0 && row < batch->row_count; row++)
		statistics->cache_hits += batch->rows[row].offset == ROW_IN_CACHE;
	for (uint32 at = 0; batch->waiting_rows == 0 && at < batch->part_count; at++)
		statistics->cache_hits += batch->parts[at].stored.offset == ROW_IN_CACHE;
}

static uint32
leader_of(const Batch *batch, const Match *match)
{
	return match->query - batch->queries[match->query].rival;
}

static bool
reached_own_k(const Batch *batch, const Request *request, const JobMatches *found)
{
	uint32 *counts;

	if (batch->options.k == batch->wanted_k)
		return false;
	counts = MemoryContextAllocZero(batch->results, request->query_count * sizeof(uint32));
	for (uint32 at = 0; at < found->match_count; at++)
		if (++counts[leader_of(batch, &found->matches[at])] == batch->options.k)
			return true;
	return false;
}

/*
 * Where ties are kept, a job asks for one match more than k. If even its worst match ties for the
 * last place, it may have left out others, and must run again for all that cost no more.
 */
static bool
has_cut_ties(Batch *batch, const JobMatches *found, const BestMatches *best)
{
	float worst = 0;
	uint32 better = 0;

	if (!best->keeps_ties || found->match_count < batch->wanted_k)
		return false;
	for (uint32 at = 0; at < found->match_count; at++)
		worst = Max(worst, found->matches[at].cost);
	for (uint32 at = 0; at < found->match_count; at++)
		better += found->matches[at].cost < worst;
	batch->tie_cost = worst;
	return better < best->options.k && worst <= best->cutoffs[0].value;
}

static void
move_row(Batch *batch, uint32 from, uint32 to)
{
	batch->rows[to] = batch->rows[from];
	batch->keys[to] = batch->keys[from];
	if (batch->has_ids)
		batch->ids[to] = batch->ids[from];
}

/* The last of the waiting rows take the places of those that are done. */
static void
drop_job_rows(Batch *batch)
{
	uint32 last = batch->row_count + batch->waiting_rows - 1;

	for (uint32 row = 0; row < Min(batch->row_count, batch->waiting_rows); row++)
		move_row(batch, last - row, row);
	batch->row_count = batch->waiting_rows;
	batch->waiting_rows = 0;
}

static void
add_matches(Batch *batch, const JobMatches *found, BestMatches *best)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->scratch);
	KeyPrinter printer = {batch->key_type};

	for (uint32 at = 0; at < found->match_count; at++)
	{
		const Match *match = &found->matches[at];
		const RowKey *key = &batch->keys[match->row];
		uint32 leader = leader_of(batch, match);

		if (match->cost <= best->cutoffs[leader].value)
			best_matches_add(best, (KeyedMatch){leader, match->query - leader, match->cost,
			                                    match->start, match->end, key->tag,
			                                    key_text(batch, match->row, &printer)});
	}
	key_printer_end(&printer);
	MemoryContextSwitchTo(caller);
}

/* The job is void. If the error is deferred, the rows before the bad one are left to run again. */
static void
refuse_row(Batch *batch, const RowKey *key, BestMatches *best)
{
	int64 tag = key->tag;
	uint32 count = batch->row_count + batch->waiting_rows;
	const char *hint = batch->options.gains_offset > 0 ? WEIGHTED_MAGNITUDE_HINT : NULL;

	best_matches_refuse_row(best, (Refusal){tag, NULL,
	                                        key_describe("series", batch->key_type, key->value),
	                                        *problem_of_magnitude(hint)});
	batch->row_count = batch->waiting_rows = 0;
	for (uint32 row = 0; row < count; row++)
		if (batch->keys[row].tag < tag)
			move_row(batch, row, batch->row_count++);
}

void
batch_report(Batch *batch, const Request *request, const JobMatches *found, BestMatches *best)
{
	Assert(!found->needs_ranks);
	if (found->row_out_of_range != NO_ROW)
		refuse_row(batch, &batch->keys[found->row_out_of_range], best);
	else if (reached_own_k(batch, request, found))
		best->is_crowded = true;
	else if (has_cut_ties(batch, found, best))
		batch->seeks_ties = true;
	else
	{
		if (batch->section != NULL)
			section_keep_matches(batch->section, found);
		else
			add_matches(batch, found, best);
		count_rows(batch, request, found, &best->statistics);
		drop_job_rows(batch);
	}
	MemoryContextReset(batch->results);
	batch->is_ranked = false;
	if (batch->row_count == 0 || best->overflowed)
		batch_reset(batch);
}
