/* Gathers pieces into batches, of which each becomes a row. */
#include "postgres.h"

#include "utils/memutils.h"

#include "engine/base/clock.h"
#include "engine/norm/zscore.h"
#include "pg/base/settings.h"
#include "pg/search/empty_channels.h"
#include "pg/search/levelled.h"
#include "pg/search/search.h"
#include "pg/search/splices.h"
#include "pg/search/workload.h"

#define CACHE_LINE_BYTES 64

#define FIRST_JOB_DIVISOR 8

/* Reading this takes about as long as starting and ending parallel workers. */
#define MOST_UNCACHED_BYTES ((int64) 8 << 20)

/* TOASTed rows that will be fetched only if the cache does not have them. */
typedef struct Deferred
{
	MemoryContext context;
	RowKey keys[MAX_LOOKUPS];
	ValueId ids[MAX_LOOKUPS];
	int count;
	size_t bytes;
	size_t hit_bytes; /* since the last miss */
} Deferred;

struct Search
{
	MemoryContext context;
	const Request *request;
	KeyType key_type;
	BestMatches *best;
	Leveller leveller;
	Jobs *jobs;
	Deferred *deferred;
	Workload workload;
	bool seeks_zeros;     /* no other query is so small that its costs can all underflow */
	double counted_ahead; /* samples that it does include, of recordings that are still to come */
	double began;
	double set_aside_at; /* or 0 */

	bool relies_on_cache;
	int64 fetchable_bytes; /* once this is negative, the search has given up */
};

static bool
has_query_of_zeros(const Request *request)
{
	for (uint32 at = 0; at < request->query_count; at++)
	{
		const JobQuery *query = &request_queries(request)[at];
		const float *points = request->points + query->offset;

		if (points[0] == 0 &&
		    greatest_magnitude(points, query->length * request->options.channels) == 0)
			return true;
	}
	return false;
}

Search *
search_begin(const Request *request, KeyType key_type, BestMatches *best)
{
	MemoryContext context = new_context("gpusdtw search");
	MemoryContext caller = MemoryContextSwitchTo(context);
	Search *search = palloc(sizeof(Search));

	*search = (Search){
		context, request, key_type, best, {request, key_type, best, backend_host(context)}};
	search->workload = workload_of(request);
	search->jobs = jobs_begin(request, key_type, best, search->workload.is_light);
	search->seeks_zeros =
		request->options.normalization == NORMALIZATION_NONE && has_query_of_zeros(request);
	search->fetchable_bytes = PG_INT64_MAX;
	search->began = clock_seconds();
	MemoryContextSwitchTo(caller);
	return search;
}

/* The samples that the batch may still take. Rows from the cache can make this negative. */
static int64
samples_left(const Search *search, const Batch *batch)
{
	int64 limit = search->workload.sample_limit;

	if (batch->cached_samples > 0)
		limit = Min(limit, batch->cache_room);

	/* A window search starts the GPU early, and so has a bound for its later jobs. */
	if (batch->cached_samples > 0 && has_windows(&search->request->options) &&
	    !jobs_have_started(search->jobs))
		limit /= FIRST_JOB_DIVISOR;
	return limit - batch->sample_count - batch->cached_samples;
}

static bool
is_at_limit(const Search *search, const Batch *batch, uint32 size)
{
	return batch->row_count >= search->workload.row_limit || size > samples_left(search, batch);
}

static void
run_any_rows(Search *search)
{
	if (jobs_batch(search->jobs)->row_count > 0)
		jobs_run(search->jobs);
}

/* Returns the batch that takes the row. If that is staged, it has the room. */
static Batch *
make_room(Search *search, uint32 size)
{
	Batch *batch = jobs_batch(search->jobs);

	if (!batch->is_staged)
		jobs_stage(search->jobs, 0);
	if (batch->row_count > 0 &&
	    (batch->sample_count + size > batch->room || is_at_limit(search, batch, size)))
		jobs_run(search->jobs);
	jobs_stage(search->jobs, size);
	return jobs_batch(search->jobs);
}

static void
count_work(Search *search, double samples)
{
	jobs_expect(search->jobs, workload_cells(&search->workload, samples));
}

static bool
has_given_up(const Search *search)
{
	return search->fetchable_bytes < 0 || search->best->overflowed;
}

bool
search_rely_on_cache(Search *search)
{
	search->relies_on_cache = true;
	count_work(search, STAGING_FLOATS);
	search->fetchable_bytes = !needs_exact_rows(&search->leveller) && jobs_have_cache(search->jobs)
	                              ? MOST_UNCACHED_BYTES
	                              : -1;
	return !has_given_up(search);
}

/*
 * Copying short rows waits on memory more than anything else. A page's rows lie back to front, so
 * the next one is probably just before this one; where it is not, nothing is harmed.
 */
static void
prefetch_next_row(const Series *series, const float *next_place)
{
	size_t size = series->array != NULL ? VARSIZE(series->array) : BLCKSZ;

	for (size_t at = 0; size < BLCKSZ / 2 && at <= size; at += CACHE_LINE_BYTES)
	{
		__builtin_prefetch((const void *) ((uintptr_t) series->array - at - CACHE_LINE_BYTES));
		__builtin_prefetch((const void *) ((uintptr_t) next_place + at), 1);
	}
}

static void
count_losses(Search *search, const Series *series, const float *values)
{
	Losses *losses = &search->best->statistics.losses;

	losses->with_gaps += series->has_gap;
	if (search->seeks_zeros)
		losses->too_small += is_too_small(search->request->options.metric, series, values);
}

static void
refuse_piece(const Search *search, const Piece *piece, const Problem *problem)
{
	best_matches_refuse_row(search->best,
	                        (Refusal){piece->key.tag, piece->series.array,
	                                  key_describe("series", search->key_type, piece->key.value),
	                                  *problem});
}

/* A long series of floats is a batch of its own, which this process searches where it lies. */
static void
add_open_piece(Search *search, Piece *piece, const ValueId *id)
{
	const Options *options = &search->request->options;
	Series *series = &piece->series;
	Batch *batch = make_room(search, series->size);
	bool is_in_place = !batch->is_staged && batch->row_count == 0 &&
	                   series->size >= PRIVATE_BATCH_SAMPLES && series->values != NULL;
	float *values = is_in_place ? series->values : batch_reserve(batch, series->size);
	Problem problem;

	prefetch_next_row(series, values + series->size);
	if (is_in_place)
		series->has_gap = options->is_whole && !is_sample(greatest_magnitude(values, series->size));
	else if (!series_read(series, options, values, &problem))
	{
		refuse_piece(search, piece, &problem);
		return;
	}
	count_losses(search, series, values);
	if (!options->is_whole)
		statistics_note_empty_channel(
			&search->best->statistics,
			empty_channel_of_row(series, values, request_gains(search->request)));

	/* dtw_distance is NULL for a row with a gap, even if its other values are out of range. */
	if (series->has_gap && search->best->refuse_row != NULL)
		return;
	if (search_levelled(&search->leveller, piece, values))
		return;
	if (id != NULL && (batch->cache_room == 0 || !may_be_cached(series, values)))
		id = NULL;
	batch_add(batch, piece->key, series->length, id);
	if (is_in_place)
	{
		batch->samples = values;
		jobs_run(search->jobs);
	}
}

static void
fetch_piece(Search *search, Piece *piece, const ValueId *id)
{
	Problem problem;

	if (!piece_open(piece, &problem) ||
	    !check_channels(&piece->series, search->request->options.channels, "the query", &problem))
	{
		refuse_piece(search, piece, &problem);
		return;
	}
	if (id == NULL)
		count_work(search, piece->series.size);
	if (piece->series.length > 0)
		add_open_piece(search, piece, id);
	piece_close(piece);
}

static void
resolve_deferred(Search *search)
{
	Deferred *deferred = search->deferred;
	MemoryContext caller = MemoryContextSwitchTo(deferred->context);
	const Shape *shapes = jobs_look_up(search->jobs, deferred->ids, deferred->count);
	uint32 channels = search->request->options.channels;
	Batch *batch = jobs_batch(search->jobs);

	/* The service holds the hits for this batch only, so they go in before it can fill up. */
	for (int at = 0; at < deferred->count; at++)
		if (shapes != NULL && shapes[at].channels == channels)
			batch_add_cached(batch, deferred->keys[at], shapes[at].length, &deferred->ids[at]);
		else
			search->fetchable_bytes -= deferred->ids[at].raw_size;
	deferred->hit_bytes += deferred->bytes;
	for (int at = 0; at < deferred->count && !has_given_up(search); at++)
		if (shapes == NULL || shapes[at].channels != channels)
		{
			Piece piece = piece_of_id(deferred->keys[at], &deferred->ids[at]);

			deferred->hit_bytes = 0;
			fetch_piece(search, &piece, &deferred->ids[at]);
		}
	batch = jobs_batch(search->jobs);
	if (batch->row_count > 0 && is_at_limit(search, batch, 1))
		jobs_run(search->jobs);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(deferred->context);
	deferred->count = 0;
	deferred->bytes = 0;
}

/*
 * A reader that deferred many rows and then had to fetch them would leave the others idle. So a
 * lookup covers more than a staging buffer only after as many hits, or after any if there
 * are no others. It never overfills the batch.
 */
static bool
is_time_to_look_up(const Search *search)
{
	const Deferred *deferred = search->deferred;
	int64 samples = (int64) (deferred->bytes / sizeof(float));
	bool expects_hits =
		search->relies_on_cache ? deferred->hit_bytes > 0 : deferred->bytes < deferred->hit_bytes;

	return deferred->count == MAX_LOOKUPS || (samples >= STAGING_FLOATS && !expects_hits) ||
	       samples >= samples_left(search, jobs_batch(search->jobs));
}

static void
defer_row(Search *search, RowKey key, const ValueId *id)
{
	Deferred *deferred = search->deferred;

	if (deferred == NULL)
	{
		deferred = search->deferred = MemoryContextAllocZero(search->context, sizeof(Deferred));
		deferred->context =
			AllocSetContextCreate(search->context, "gpusdtw deferred rows", ALLOCSET_DEFAULT_SIZES);
	}
	deferred->keys[deferred->count] = key_copy(search->key_type, key, deferred->context);
	deferred->ids[deferred->count++] = *id;
	deferred->bytes += id->raw_size;
	if (is_time_to_look_up(search))
		resolve_deferred(search);
}

/* Returns the batch that has taken the row, or NULL if the backend must put it together. */
static Batch *
try_splice(Search *search, const Piece *piece, Splice splice)
{
	Batch *batch = jobs_batch(search->jobs);

	if (search->seeks_zeros || !splice_plan(&splice))
		return NULL;
	if (batch->part_count == 0 || batch->part_count + splice.part_count > MAX_BATCH_PARTS ||
	    is_at_limit(search, batch, splice.length * batch->channels))
		run_any_rows(search);
	batch = make_room(search, splice.staged_size);
	if (batch->cache_room == 0 || !splice_hold(&splice, search->jobs) || !batch->is_staged)
		return NULL;
	splice_add(&splice, piece->key, batch);
	return batch;
}

/* The section is NULL for all of the recording. One is a job by itself. */
static void
add_stretch(Search *search, const Piece *piece, Section *section, Splice stretch)
{
	bool is_sliding = search->request->options.normalization == NORMALIZATION_SLIDING;
	Series series = {.size = stretch.length * piece->recording->channels};
	Batch *batch = section != NULL && is_sliding ? NULL : try_splice(search, piece, stretch);

	if (batch == NULL)
	{
		float *values;

		if (jobs_batch(search->jobs)->part_count > 0)
			jobs_run(search->jobs);
		batch = make_room(search, series.size);
		values = batch_reserve(batch, series.size);
		if (section != NULL)
			section_read(section, piece->recording, values);
		else
			recording_read(piece->recording, 0, stretch.length, values);
		count_losses(search, &series, values);
		batch_add(batch, piece->key, stretch.length, NULL);
	}
	batch->section = section;
}

typedef struct LongSeries
{
	Search *search;
	const Piece *piece;
} LongSeries;

static void
start_section(const LongSeries *series, Section *section)
{
	add_stretch(
		series->search, series->piece, section,
		(Splice){series->piece->recording, section->from, (uint32) (section->to - section->from)});
	jobs_run(series->search->jobs);
}

static void
search_section(void *series, Section *section)
{
	start_section(series, section);
	jobs_wait(((LongSeries *) series)->search->jobs);
}

static void
search_sections(Search *search, const Piece *piece, Sections *sections)
{
	LongSeries series = {search, piece};
	KeyedMatch like = {.tag = piece->key.tag,
	                   .key = key_to_text(search->key_type, piece->key.value)};

	run_any_rows(search);
	for (int at = 0; at < sections->count; at++)
		start_section(&series, &sections->list[at]);
	jobs_wait(search->jobs);
	sections_choose(sections, like, search->best, search_section, &series);
}

static void
add_recording(Search *search, const Piece *piece)
{
	Recording *recording = piece->recording;
	Sections *sections = sections_create(search->request, recording->length);
	Losses *losses = &search->best->statistics.losses;
	double size = (double) recording->length * recording->channels;
	Problem problem;

	if (!check_channels(&(Series){.channels = recording->channels, .length = 1},
	                    search->request->options.channels, "the query", &problem))
		refuse_piece(search, piece, &problem);
	losses->overlapping += recording->left_out;
	statistics_note_empty_channel(
		&search->best->statistics,
		empty_channel_of_recording(recording, request_gains(search->request)));
	if (search_levelled(&search->leveller, piece, NULL))
		return;
	if (size > search->counted_ahead)
		count_work(search, size - search->counted_ahead);
	search->counted_ahead = Max(search->counted_ahead - size, 0);
	if (sections != NULL)
		search_sections(search, piece, sections);
	else
		add_stretch(search, piece, NULL,
		            (Splice){recording, 0, recording_array_length(recording, UNCUT_HINT)});
}

void
search_add(Search *search, Piece *piece)
{
	ValueId id;

	if (piece_is_null(piece) || has_given_up(search))
		return;
	if (piece->recording != NULL)
	{
		add_recording(search, piece);
		return;
	}
	if (needs_exact_rows(&search->leveller) || !piece_find_id(piece, &id))
	{
		fetch_piece(search, piece, NULL);
		return;
	}
	id.is_gap_free = search->request->options.is_whole;
	count_work(search, (double) id.raw_size / sizeof(float));
	if (jobs_have_cache(search->jobs))
		defer_row(search, piece->key, &id);
	else
		fetch_piece(search, piece, &id);
}

static void
add_visited(void *search, Piece *piece)
{
	search_add(search, piece);
}

static const Shape *
find_cached(void *argument, ValueId *ids, int count, uint64 *number)
{
	Search *search = argument;
	double size = 0;
	const Shape *shapes;

	for (int at = 0; at < count; at++)
		size += (double) ids[at].raw_size / sizeof(float);
	count_work(search, size);
	search->counted_ahead += size;
	shapes = jobs_look_up(search->jobs, ids, count);
	*number = jobs_staging_number(search->jobs);
	return shapes;
}

void
search_read(Search *search, const Source *source)
{
	Purpose purpose = request_purpose(search->request);

	purpose.find_cached = find_cached;
	source_read(source, purpose, add_visited, search);
}

int64
search_least_open_tag(const Search *search)
{
	int64 least = jobs_least_tag(search->jobs);

	for (int at = 0; search->deferred != NULL && at < search->deferred->count; at++)
		least = Min(least, search->deferred->keys[at].tag);
	return least;
}

void
search_flush(Search *search)
{
	if (search->deferred != NULL && search->deferred->count > 0)
		resolve_deferred(search);
	if (!has_given_up(search))
		run_any_rows(search);
}

bool
search_set_aside(Search *search)
{
	search_flush(search);
	search->set_aside_at = clock_seconds();
	return jobs_are_running(search->jobs);
}

bool
search_end(Search *search)
{
	Statistics *statistics = &search->best->statistics;
	bool is_complete;

	if (search->set_aside_at > 0)
		search->began += clock_seconds() - search->set_aside_at;
	search_flush(search);
	if (!has_given_up(search))
	{
		double busy_seconds = jobs_end(search->jobs);

		statistics->readers = Max(statistics->readers, 1);
		statistics->read_seconds += clock_seconds() - search->began - busy_seconds;
	}
	is_complete = !has_given_up(search);
	MemoryContextDelete(search->context);
	return is_complete;
}
