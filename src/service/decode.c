#include "service/decode.h"

#include <string.h>

bool
decode_begin(const void *body, size_t size, Begin *begin)
{
	if (size != sizeof(Begin))
		return false;
	memcpy(begin, body, size);
	return begin->wish <= GPU_AWAITED && begin->max_cores >= 1 && begin->max_cores <= MAX_CORES &&
	       begin->staging_floats <= MAX_STAGING_FLOATS;
}

static bool
counts_are_valid(const RunRequest *request, size_t size, uint32_t staging_floats)
{
	return request->query_count >= 1 && request->query_count <= MAX_JOB_QUERIES &&
	       request->row_count >= 1 &&
	       (uint64_t) request->row_count * request->options.channels <= MAX_JOB_ROWS &&
	       (request->part_count > 0
	            ? request->id_count == request->part_count
	            : request->id_count == 0 || request->id_count == request->row_count) &&
	       (uint64_t) request->point_count + request->sample_count <= staging_floats &&
	       size == sizeof(RunRequest) + request->query_count * sizeof(JobQuery) +
	                   request->row_count * sizeof(Row) + request->id_count * sizeof(ValueId) +
	                   request->part_count * sizeof(Part);
}

static bool
is_placed(const RunRequest *request, const Row *stored)
{
	uint64_t floats = (uint64_t) stored->length * request->options.channels;

	return floats > 0 && floats <= MAX_JOB_SAMPLES &&
	       (stored->offset == ROW_IN_CACHE ? request->id_count > 0
	                                       : stored->offset + floats <= request->sample_count);
}

/* The rows use no more parts than there are, and the staged ones take no more room than there is.
 */
static bool
parts_are_valid(const RunRequest *request, const Row *rows, const Part *parts)
{
	uint64_t staged = 0;
	uint32_t used = 0;

	for (const Part *part = parts; part < parts + request->part_count; part++)
	{
		if (!is_placed(request, &part->stored) || part->length == 0 ||
		    (uint64_t) part->skip + part->length > part->stored.length)
			return false;
		staged += part->stored.offset != ROW_IN_CACHE ? part->stored.length : 0;
	}
	for (const Row *row = rows; row < rows + request->row_count; row++)
	{
		uint64_t length = 0;

		for (uint32_t at = row->offset; at < request->part_count && length < row->length;
		     at++, used++)
			length += parts[at].length;
		if (length == 0 || length != row->length || used > request->part_count)
			return false;
	}
	return staged * request->options.channels <= request->sample_count;
}

bool
decode_run(const void *body, size_t size, const float *staging, uint32_t staging_floats,
           DecodedRun *run)
{
	const RunRequest *request = body;
	const JobQuery *queries = (const JobQuery *) (request + 1);
	const Row *rows;
	const ValueId *ids;
	const Part *parts;
	uint64_t samples = 0;
	double points = 0;

	if (size < sizeof(RunRequest) || !counts_are_valid(request, size, staging_floats) ||
	    !options_are_valid(&request->options) ||
	    !queries_are_valid(queries, request->query_count, &request->options, request->point_count))
		return false;

	for (uint32_t at = 0; at < request->query_count; at++)
		points += queries[at].length;

	rows = (const Row *) (queries + request->query_count);
	ids = (const ValueId *) (rows + request->row_count);
	parts = (const Part *) (ids + request->id_count);
	if (request->part_count > 0 && !parts_are_valid(request, rows, parts))
		return false;
	for (uint32_t at = 0; at < request->row_count; at++)
	{
		if (request->part_count == 0 && !is_placed(request, &rows[at]))
			return false;
		samples += (uint64_t) rows[at].length * request->options.channels;
	}

	*run = (DecodedRun){
		.job = {request->options, request->ranked != 0, request->query_count, request->row_count,
	            request->sample_count, queries, rows, staging, staging + request->point_count, NULL,
	            request->part_count, parts},
		.ids = request->id_count > 0 ? ids : NULL,
		.total_samples = (uint32_t) samples,
		.cells = points * (double) samples,
	};
	return samples <= MAX_JOB_SAMPLES;
}

bool
decode_join(const void *body, size_t size, const float *staging, uint32_t staging_floats,
            JoinJob *job)
{
	JoinShape shape;

	if (size != sizeof(JoinShape))
		return false;
	memcpy(&shape, body, size);
	if (!join_shape_is_valid(&shape) || join_bytes(&shape) > staging_floats * sizeof(float))
		return false;
	*job = join_job_at(shape, (const double *) staging);
	return true;
}

bool
decode_profile(const void *body, size_t size, const float *staging, uint32_t staging_floats,
               ProfileJob *job)
{
	const ProfileShape *shape = body;

	if (size < sizeof(ProfileShape) ||
	    size != sizeof(ProfileShape) + shape->stretch_count * sizeof(ProfileStretch))
		return false;
	*job = (ProfileJob){*shape, (const ProfileStretch *) (shape + 1), staging};
	return profile_job_is_valid(job) && profile_floats(&job->shape) <= staging_floats;
}
