#include "postgres.h"

#include <float.h>

#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"

#include "pg/base/keys.h"
#include "pg/search/best_matches.h"

#define MIN_SORT_COUNT 64

typedef struct SerialHeader
{
	Options options;
	uint32 query_count;
	uint32 request_hash;
	int32 encoding; /* of the keys */
	bool overflowed;
	size_t count;
	BestRow best_row;
	Statistics statistics;
} SerialHeader;

static Findings *
create_unbounded(Options options, uint32 query_count)
{
	Findings *findings = palloc0(sizeof(Findings));

	findings->memory = backend_host(CurrentMemoryContext);
	findings->options = options;
	findings->query_count = query_count;
	findings->sort_at = MIN_SORT_COUNT;
	findings->cutoffs = palloc(query_count * sizeof(Cutoff));
	for (uint32 query = 0; query < query_count; query++)
		findings->cutoffs[query] = (Cutoff){.value = FLT_MAX, .k = options.k};
	return findings;
}

Findings *
findings_create(const Request *request)
{
	Findings *findings = create_unbounded(request->options, request->query_count);

	for (uint32 query = 0; query < request->query_count; query++)
		findings->cutoffs[query].value = request_queries(request)[query].bound;
	return findings;
}

Findings *
findings_create_like(const Findings *other)
{
	Findings *findings = create_unbounded(other->options, other->query_count);

	findings->request_hash = other->request_hash;
	return findings;
}

static size_t
size_of(const Found *found)
{
	return sizeof(Found) + (found->key != NULL ? strlen(found->key) + 1 : 0);
}

static void
drop(Findings *findings, const Found *found)
{
	findings->bytes -= size_of(found);
	host_release(&findings->memory.host, found->key);
}

void
findings_add(Findings *findings, Found found)
{
	Cutoff *cutoff = &findings->cutoffs[found.query];
	Host *host = &findings->memory.host;

	if (found.cost > cutoff->value || findings->overflowed)
		return;
	if (findings->options.k != UNBOUNDED)
		cutoff_add(cutoff, host, found.cost);
	if (found.key != NULL)
		found.key = MemoryContextStrdup(findings->memory.context, found.key);
	findings->list =
		host_reserve(host, findings->list, &findings->capacity, findings->count + 1, sizeof(Found));
	findings->list[findings->count++] = found;
	findings->bytes += size_of(&found);

	if (findings->count >= findings->sort_at)
	{
		if (findings->count > findings->options.k)
			findings_sort(findings);
		findings->sort_at = 2 * findings->count + MIN_SORT_COUNT;
	}
	if (findings->byte_limit == 0 || findings->bytes <= findings->byte_limit)
		return;
	if (findings->spill != NULL)
		findings->spill(findings->spill_argument, findings);
	else
	{
		findings->overflowed = true;
		findings_clear(findings);
	}
}

void
findings_note_row(Findings *findings, BestRow row)
{
	if (row.is_known && (!findings->best_row.is_known || row.cost < findings->best_row.cost))
		findings->best_row = row;
}

void
findings_merge(Findings *findings, const Findings *other)
{
	for (size_t at = 0; at < other->count; at++)
		findings_add(findings, other->list[at]);
	findings->overflowed |= other->overflowed;
	findings_note_row(findings, other->best_row);
	statistics_add(&findings->statistics, &other->statistics);
}

static int
compare_found(const void *first, const void *second, void *unused)
{
	const Found *a = first;
	const Found *b = second;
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
	return (a->start > b->start) - (a->start < b->start);
}

void
findings_sort(Findings *findings)
{
	Found *list = findings->list;
	uint32 k = findings->options.k;
	size_t kept = 0;

	qsort_interruptible(list, findings->count, sizeof(Found), compare_found, NULL);
	for (size_t at = 0; at < findings->count; at++)
		if (kept >= k && list[kept - k].query == list[at].query)
			drop(findings, &list[at]);
		else
			list[kept++] = list[at];
	findings->count = kept;
}

void
findings_clear(Findings *findings)
{
	while (findings->count > 0)
		drop(findings, &findings->list[--findings->count]);
}

/* See SHARD_FORMAT. */
bytea *
findings_serialize(Findings *findings)
{
	SerialHeader header;
	StringInfoData bytes;

	findings_sort(findings);
	memset(&header, 0, sizeof(header));
	header.options = findings->options;
	header.query_count = findings->query_count;
	header.request_hash = findings->request_hash;
	header.encoding = GetDatabaseEncoding();
	header.overflowed = findings->overflowed;
	header.count = findings->count;
	header.best_row = findings->best_row;
	header.statistics = findings->statistics;
	pq_begintypsend(&bytes);
	appendBinaryStringInfo(&bytes, (const char *) &header, sizeof(header));
	for (const Found *found = findings->list; found < findings->list + findings->count; found++)
	{
		appendBinaryStringInfo(&bytes, (const char *) found, offsetof(Found, key));
		pq_sendbyte(&bytes, found->key != NULL);
		if (found->key != NULL)
			appendBinaryStringInfo(&bytes, found->key, (int) strlen(found->key) + 1);
	}
	return pq_endtypsend(&bytes);
}

/* The bytes may come from another server. */
static void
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

Findings *
findings_deserialize(const bytea *serialized)
{
	StringInfoData bytes = {(char *) VARDATA_ANY(serialized), (int) VARSIZE_ANY_EXHDR(serialized)};
	SerialHeader header;
	Findings *findings;

	pq_copymsgbytes(&bytes, (char *) &header, sizeof(header));
	require_sound(options_are_valid(&header.options) && header.query_count <= MAX_JOB_QUERIES &&
	              PG_VALID_BE_ENCODING(header.encoding));
	header.statistics.device[NAME_SIZE - 1] = '\0';
	findings = create_unbounded(header.options, header.query_count);
	findings->request_hash = header.request_hash;
	findings->overflowed = header.overflowed;
	findings->best_row = header.best_row;
	findings->statistics = header.statistics;
	for (size_t at = 0; at < header.count; at++)
	{
		Found found;

		pq_copymsgbytes(&bytes, (char *) &found, offsetof(Found, key));
		found.key = pq_getmsgbyte(&bytes) ? read_key(&bytes, header.encoding) : NULL;
		require_sound(found.query < header.query_count);
		findings_add(findings, found);
	}
	return findings;
}
