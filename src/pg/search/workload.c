#include "postgres.h"

#include <float.h>
#include <math.h>

#include "engine/base/stream.h"
#include "pg/base/settings.h"
#include "pg/search/jobs.h"
#include "pg/search/workload.h"

#define MAX_BATCH_ROWS (UINT32_C(1) << 17)

/* What normalizing a sample costs on the CPU, beside a cell of the recurrence. */
#define CELLS_PER_SAMPLE 16

/* A match takes a few traces, whose cells cost several times as much as those of a score. */
#define CELLS_PER_TRACED_CELL 8

/*
 * The most matches of a job where every pair of a query and a whole row is sure to be one. A batch
 * still gets enough rows to fill the CPU's lanes.
 */
#define MAX_BATCH_PAIRS (UINT32_C(1) << 16)
#define MIN_PAIRED_ROWS 64

/* A GPU's work for about 15 ms. More from the cache at once would only make others wait. */
#define CACHED_JOB_CELLS 1e11

/* Up to so many in all its queries, a window search's kernels are about as quick as its reading. */
#define MOST_LIGHT_POINTS 1024

static double
mean_query_length(const Request *request)
{
	return (double) request_query_points(request) / request->options.channels /
	       request->query_count;
}

/* About what each sample of a row of this length costs. */
static double
cells_per_sample(const Workload *workload, double length)
{
	const Request *request = workload->request;
	double points = workload->points;
	double band = 2.0 * request->options.radius + 1 + fabs(length - points);

	return request->query_count * (request->options.is_whole ? Min(points, band) : points);
}

/* A whole row gives each query at most one match. batch_seal limits the matches of other rows. */
static void
limit_batches(Workload *workload)
{
	const Request *request = workload->request;
	double cells = cells_per_sample(workload, workload->points);

	/* A query's further scales add little, since they share its limit. */
	double scales = request->options.last_scale - request->options.first_scale + 1;
	double samples = Max(CACHED_JOB_CELLS * scales / cells, STAGING_FLOATS);
	uint32 query_matches = MAX_BATCH_MATCHES / request->query_count;

	workload->sample_limit =
		gpusdtw_verify ? STAGING_FLOATS : (uint32) Min(samples, MAX_JOB_SAMPLES / 2.0);
	workload->row_limit = divide_up(MAX_BATCH_ROWS, request->options.channels);
	if (request->options.k > query_matches && request->options.is_whole)
		workload->row_limit = Min(workload->row_limit, query_matches);
	if (request->options.is_whole && request->options.k == UNBOUNDED &&
	    request->options.max_cost == FLT_MAX)
		workload->row_limit =
			Min(workload->row_limit, Max(MAX_BATCH_PAIRS / request->query_count, MIN_PAIRED_ROWS));
}

/* Tracing many matches can cost far more than scoring. They are about a query's length apart. */
static double
count_matches(Workload *workload, double length)
{
	const Request *request = workload->request;
	double points = mean_query_length(request);
	double matches =
		Min(workload->uncounted_matches, Min(length / points, request->options.per_row));

	workload->uncounted_matches -= matches;
	return matches * request->options.channels * cells_per_sample(workload, length) *
	       (workload->points + BLOCK_COLUMNS) * CELLS_PER_TRACED_CELL;
}

Workload
workload_of(const Request *request)
{
	const Options *options = &request->options;
	double length = mean_query_length(request);
	Workload workload = {request, length / query_factor(options, (uint32) length)};

	workload.is_light =
		has_windows(options) && cells_per_sample(&workload, length) <= MOST_LIGHT_POINTS;
	limit_batches(&workload);
	if (!options->is_whole && options->k != UNBOUNDED)
		workload.uncounted_matches = options->k;
	return workload;
}

double
workload_cells(Workload *workload, double samples)
{
	double length = samples / workload->request->options.channels;

	return samples * (cells_per_sample(workload, length) + CELLS_PER_SAMPLE) +
	       (workload->uncounted_matches > 0 ? count_matches(workload, length) : 0);
}
