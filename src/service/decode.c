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
	       (request->id_count == 0 || request->id_count == request->row_count) &&
	       (uint64_t) request->point_count + request->sample_count <= staging_floats &&
	       size == sizeof(RunRequest) + request->query_count * sizeof(JobQuery) +
	                   request->row_count * sizeof(Row) + request->id_count * sizeof(ValueId);
}

bool
decode_run(const void *body, size_t size, const float *staging, uint32_t staging_floats,
           DecodedRun *run)
{
	const RunRequest *request = body;
	const JobQuery *queries = (const JobQuery *) (request + 1);
	const Row *rows;
	uint64_t samples = 0;
	double points = 0;

	if (size < sizeof(RunRequest) || !counts_are_valid(request, size, staging_floats) ||
	    !options_are_valid(&request->options))
		return false;

	for (uint32_t at = 0; at < request->query_count; at++)
	{
		if (!query_is_valid(&queries[at], &request->options, request->point_count))
			return false;
		points += queries[at].length;
	}

	rows = (const Row *) (queries + request->query_count);
	for (uint32_t at = 0; at < request->row_count; at++)
	{
		uint64_t floats = (uint64_t) rows[at].length * request->options.channels;
		bool is_placed = rows[at].offset == ROW_IN_CACHE
		                     ? request->id_count > 0
		                     : rows[at].offset + floats <= request->sample_count;

		if (floats == 0 || !is_placed)
			return false;
		samples += floats;
	}

	*run = (DecodedRun){
		.job = {request->options, request->ranked != 0, request->query_count, request->row_count,
	            request->sample_count, queries, rows, staging, staging + request->point_count},
		.ids = request->id_count > 0 ? (const ValueId *) (rows + request->row_count) : NULL,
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
	return shape->sample_count <= staging_floats && profile_job_is_valid(job);
}
