#include "postgres.h"

#include <float.h>

#include "miscadmin.h"

#include "cpu/norm/normalize.h"
#include "pg/search/search.h"
#include "pg/whole/prepared.h"

#define UNVISITED_BYTES 65536

typedef struct CostVisit
{
	CostVisitor visit;
	void *argument;
	uint32 first_query;
} CostVisit;

Side
prepared_side(const Series *prepared)
{
	return (Side){prepared->values, prepared->length, prepared->length};
}

bool
prepare_series(Series *series, const Options *options, const char *subject, float *magnitude,
               Series *prepared)
{
	Options own = *options;
	Problem problem = {0};

	if (series->length == 0)
		return false;
	*prepared = series_allocate(series, series->length);
	if (!series_read(series, options, prepared->values, &problem))
		report_problem(ERROR, subject, &problem);
	*magnitude = greatest_magnitude(prepared->values, series->size);
	if (!is_sample(*magnitude))
	{
		pfree(prepared->array);
		return false;
	}
	if (options->normalization != NORMALIZATION_NONE)
		*magnitude = 0;
	own.channels = series->channels;
	normalize_query(best_kernels(), &current_host, &own, prepared->values, series->length);
	return true;
}

Series
copy_prepared(const Series *prepared)
{
	Series copy = series_allocate(prepared, prepared->length);

	memcpy(copy.values, prepared->values, prepared->size * sizeof(float));
	return copy;
}

Pair
pair_in_backend(Options options, Side query, Side series)
{
	float *room =
		allocate_array((size_t) query.length * options.channels + MAX_LANES, sizeof(float));

	for (size_t channel = 0; channel < options.channels; channel++)
		reverse_query(query.values + channel * query.stride, query.length, 1,
		              room + channel * query.length);
	return (Pair){
		best_kernels(), &current_host, options, {room, query.length, query.length}, series};
}

static void
visit_matches(void *argument, BestMatches *best)
{
	const CostVisit *visit = argument;

	for (const KeyedMatch *match = best->list; match < best->list + best->count; match++)
		visit->visit(visit->argument, visit->first_query + match->query, match->tag, match->cost);
	best_matches_clear(best);
}

static void
visit_request(const Request *request, const Series *rows, size_t row_count, CostVisit *visit,
              Statistics *statistics)
{
	BestMatches *best = best_matches_create(request);
	Search *search = search_begin(request, NO_KEY_TYPE, best);

	best->byte_limit = UNVISITED_BYTES;
	best->spill = visit_matches;
	best->spill_argument = visit;
	for (int64 row = 0; row < (int64) row_count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		search_add(search, &(Piece){{ABSENT, row}, .series = rows[row]});
	}
	search_end(search);
	visit_matches(visit, best);

	/* The caller has counted these while it prepared the series. */
	best->statistics.losses = (Losses){0};
	statistics_add_run(statistics, &best->statistics);
}

void
visit_costs(Options options, const Series *queries, uint32 query_count, const Series *rows,
            size_t row_count, CostVisitor visitor, void *argument, Statistics *statistics)
{
	options.normalization = NORMALIZATION_NONE;
	options.k = UNBOUNDED;
	options.max_cost = FLT_MAX;
	for (uint32 query = 0; query < query_count;)
	{
		MemoryContext caller = enter_scratch("gpusdtw costs");
		RequestBuilder builder = request_begin(options, NULL, 0);
		CostVisit visit = {visitor, argument, query};

		while (query < query_count &&
		       request_can_take(&builder, &queries[query], FULL_REQUEST_POINTS))
			request_add_prepared(&builder, &queries[query++]);
		visit_request(request_end(&builder), rows, row_count, &visit, statistics);
		leave_scratch(caller);
	}
}
