#include "postgres.h"

#include <float.h>
#include <math.h>

#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"

#include "pg/base/keys.h"
#include "pg/search/best_matches.h"

#define MIN_SORT_COUNT 64

typedef struct SerialHeader
{
	Stamp stamp;
	Options options;
	uint32 query_count;
	uint32 request_hash;
	int32 encoding; /* of the keys */
	bool overflowed;
	size_t count;
	Statistics statistics;
} SerialHeader;

static BestMatches *
create_unbounded(Options options, uint32 query_count)
{
	BestMatches *best = palloc0(sizeof(BestMatches));

	best->memory = backend_host(CurrentMemoryContext);
	best->options = options;
	best->query_count = query_count;
	best->sort_at = MIN_SORT_COUNT;
	best->cutoffs = palloc(query_count * sizeof(Cutoff));
	for (uint32 query = 0; query < query_count; query++)
		best->cutoffs[query] = (Cutoff){.value = FLT_MAX, .k = options.k};
	return best;
}

BestMatches *
best_matches_create(const Request *request)
{
	BestMatches *best = create_unbounded(request->options, request->query_count);

	for (uint32 query = 0; query < request->query_count; query++)
		best->cutoffs[query].value = request_queries(request)[query].bound;
	return best;
}

BestMatches *
best_matches_create_like(const BestMatches *other)
{
	BestMatches *best = create_unbounded(other->options, other->query_count);

	best->request_hash = other->request_hash;
	return best;
}

static size_t
size_of(const KeyedMatch *match)
{
	return sizeof(KeyedMatch) + (match->key != NULL ? strlen(match->key) + 1 : 0);
}

static void
drop(BestMatches *best, const KeyedMatch *match)
{
	best->bytes -= size_of(match);
	host_release(&best->memory.host, match->key);
}

void
shared_cutoffs_init(SharedCutoffs *shared)
{
	SpinLockInit(&shared->lock);
	for (int at = 0; at < SHARED_COSTS; at++)
		shared->costs[at] = FLT_MAX;
}

static float *
heap_of(SharedCutoffs *shared, uint32 k, uint32 query)
{
	return query < SHARED_COSTS / k ? shared->costs + (size_t) query * k : NULL;
}

/*
 * Each match must be added only once, and every reader must give the same k. The heap is always
 * full, so adding to it allocates nothing.
 */
static void
shared_cutoffs_add(SharedCutoffs *shared, uint32 k, uint32 query, float cost)
{
	float *heap = heap_of(shared, k, query);

	if (heap == NULL)
		return;
	SpinLockAcquire(&shared->lock);
	if (cost < heap[0])
		cutoff_add(&(Cutoff){.value = heap[0], .k = k, .count = k, .costs = heap}, NULL, cost);
	SpinLockRelease(&shared->lock);
}

static float
shared_cutoff(SharedCutoffs *shared, uint32 k, uint32 query)
{
	const float *heap = heap_of(shared, k, query);
	float cost;

	if (heap == NULL)
		return FLT_MAX;
	SpinLockAcquire(&shared->lock);
	cost = heap[0];
	SpinLockRelease(&shared->lock);
	return cost;
}

float
best_matches_bound(const BestMatches *best, uint32 query)
{
	float own = best->cutoffs[query].value;

	return best->shared != NULL ? fminf(own, shared_cutoff(best->shared, best->options.k, query))
	                            : own;
}

void
best_matches_add(BestMatches *best, KeyedMatch match)
{
	Cutoff *cutoff = &best->cutoffs[match.query];
	Host *host = &best->memory.host;

	Assert(match.query < best->query_count && match.start <= match.end);
	if (match.cost > cutoff->value || best->overflowed)
		return;
	if (best->options.k != UNBOUNDED)
		cutoff_add(cutoff, host, match.cost);
	if (best->shared != NULL)
		shared_cutoffs_add(best->shared, best->options.k, match.query, match.cost);
	if (match.key != NULL)
		match.key = MemoryContextStrdup(best->memory.context, match.key);
	best->list =
		host_reserve(host, best->list, &best->capacity, best->count + 1, sizeof(KeyedMatch));
	best->list[best->count++] = match;
	best->bytes += size_of(&match);

	if (best->count >= best->sort_at)
	{
		if (best->count > best->options.k)
			best_matches_sort(best);
		best->sort_at = 2 * best->count + MIN_SORT_COUNT;
	}
	if (best->byte_limit == 0 || best->bytes <= best->byte_limit)
		return;
	if (best->spill != NULL)
		best->spill(best->spill_argument, best);
	else
	{
		best->overflowed = true;
		best_matches_clear(best);
	}
}

void
best_matches_merge(BestMatches *best, const BestMatches *other)
{
	for (size_t at = 0; at < other->count; at++)
		best_matches_add(best, other->list[at]);
	best->overflowed |= other->overflowed;
	statistics_add(&best->statistics, &other->statistics);
}

static int
compare_matches(const void *first, const void *second, void *unused)
{
	const KeyedMatch *a = first;
	const KeyedMatch *b = second;
	int key_order;

	if (a->query != b->query)
		return a->query < b->query ? -1 : 1;
	if (a->cost != b->cost)
		return a->cost < b->cost ? -1 : 1;
	key_order = key_compare(a->key, b->key);
	if (key_order != 0)
		return key_order;
	if (a->end != b->end)
		return a->end < b->end ? -1 : 1;
	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return a->rival - b->rival;
}

void
best_matches_sort(BestMatches *best)
{
	KeyedMatch *list = best->list;
	uint32 k = best->options.k;
	size_t kept = 0;

	qsort_interruptible(list, best->count, sizeof(KeyedMatch), compare_matches, NULL);
	for (size_t at = 0; at < best->count; at++)
		if (kept >= k && list[kept - k].query == list[at].query &&
		    !(best->keeps_ties && list[kept - 1].cost == list[at].cost))
			drop(best, &list[at]);
		else
			list[kept++] = list[at];
	best->count = kept;
}

void
best_matches_clear(BestMatches *best)
{
	while (best->count > 0)
		drop(best, &best->list[--best->count]);
}

static const Refusal *
copy_refusal(Refusal refusal, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	Refusal *copy = palloc(sizeof(Refusal));
	const char *hint = refusal.problem.hint;

	*copy = (Refusal){refusal.tag,
	                  NULL,
	                  pstrdup(refusal.subject),
	                  {refusal.problem.sqlstate, pstrdup(refusal.problem.complaint),
	                   hint != NULL ? pstrdup(hint) : NULL}};
	if (refusal.series != NULL)
		copy->series = DatumGetArrayTypePCopy(PointerGetDatum(refusal.series));
	MemoryContextSwitchTo(caller);
	return copy;
}

void
best_matches_refuse_row(BestMatches *best, Refusal refusal)
{
	if (!best->defers_refusal)
	{
		if (best->refuse_row != NULL)
			best->refuse_row(best->refusal_argument, refusal.series, &refusal.problem);
		report_problem(ERROR, refusal.subject, &refusal.problem);
	}
	if (best->refusal == NULL || refusal.tag < best->refusal->tag)
		best->refusal = copy_refusal(refusal, best->memory.context);
}

bytea *
best_matches_serialize(BestMatches *best)
{
	SerialHeader header;
	StringInfoData bytes;

	best_matches_sort(best);
	memset(&header, 0, sizeof(header));
	header.stamp = own_stamp();
	header.options = best->options;
	header.query_count = best->query_count;
	header.request_hash = best->request_hash;
	header.encoding = GetDatabaseEncoding();
	header.overflowed = best->overflowed;
	header.count = best->count;
	header.statistics = best->statistics;
	pq_begintypsend(&bytes);
	appendBinaryStringInfo(&bytes, (const char *) &header, sizeof(header));
	for (const KeyedMatch *match = best->list; match < best->list + best->count; match++)
	{
		appendBinaryStringInfo(&bytes, (const char *) match, offsetof(KeyedMatch, key));
		pq_sendbyte(&bytes, match->key != NULL);
		if (match->key != NULL)
			appendBinaryStringInfo(&bytes, match->key, (int) strlen(match->key) + 1);
	}
	return pq_endtypsend(&bytes);
}

void
require_sound(bool is_sound)
{
	if (!is_sound)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
		        errmsg("a shard sent malformed matches"));
}

static char *
read_key(StringInfo bytes, int encoding)
{
	const char *key = pq_getmsgrawstring(bytes);

	return pg_any_to_server(key, (int) strlen(key), encoding);
}

BestMatches *
best_matches_deserialize(const bytea *serialized)
{
	StringInfoData bytes = {(char *) VARDATA_ANY(serialized), (int) VARSIZE_ANY_EXHDR(serialized)};
	SerialHeader header;
	BestMatches *best;

	check_shard_stamp(bytes.data, bytes.len);
	pq_copymsgbytes(&bytes, (char *) &header, sizeof(header));
	require_sound(options_are_valid(&header.options) && header.query_count <= MAX_JOB_QUERIES &&
	              PG_VALID_BE_ENCODING(header.encoding));
	header.statistics.device[NAME_SIZE - 1] = '\0';
	best = create_unbounded(header.options, header.query_count);
	best->request_hash = header.request_hash;
	best->overflowed = header.overflowed;
	best->statistics = header.statistics;
	for (size_t at = 0; at < header.count; at++)
	{
		KeyedMatch match;

		pq_copymsgbytes(&bytes, (char *) &match, offsetof(KeyedMatch, key));
		match.key = pq_getmsgbyte(&bytes) ? read_key(&bytes, header.encoding) : NULL;
		require_sound((uint32) match.query + match.rival < header.query_count &&
		              match.start <= match.end);
		best_matches_add(best, match);
	}
	return best;
}
