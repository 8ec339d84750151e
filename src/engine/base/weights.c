#include "engine/base/weights.h"

#include <math.h>
#include <string.h>

#include "engine/base/any_device.h"

bool
gains_are_valid(const float *gains, uint32_t count)
{
	bool is_any_kept = gains == NULL;

	for (uint32_t at = 0; gains != NULL && at < count; at++)
	{
		if (gains[at] != 0 && !(gains[at] >= MIN_WEIGHT && gains[at] <= MAX_WEIGHT))
			return false;
		is_any_kept |= gains[at] != 0;
	}
	return is_any_kept;
}

bool
apply_gain(const float *values, size_t count, float gain, float *result)
{
	int out_of_range = 0;

	for (size_t at = 0; at < count; at++)
	{
		float value = values[at];

		result[at] = value * gain;
		out_of_range |= (fabsf(value) < INFINITY) & (fabsf(result[at]) > MAX_MAGNITUDE);
	}
	return !out_of_range;
}

uint32_t
weigh_channels(const Options *options, const float *gains, const float *values, uint32_t length,
               float *result)
{
	size_t kept = 0;

	for (size_t channel = 0; channel < options->channels; channel++)
		if (gains[channel] != 0)
			apply_gain(values + channel * length, length, has_windows(options) ? 1 : gains[channel],
			           result + kept++ * length);
	return kept;
}

/* Each query keeps its offset. */
static const float *
weigh_queries(const Job *job, const float *gains, Host *host)
{
	const JobQuery *end = job->queries + job->query_count;
	uint32_t size = 0;
	float *points;

	for (const JobQuery *query = job->queries; query < end; query++)
		size = max_u32(size, query->offset + query->length * job->options.channels);
	points = memset(host_allocate(host, size, sizeof(float)), 0, size * sizeof(float));
	for (const JobQuery *query = job->queries; query < end; query++)
	{
		weigh_channels(&job->options, gains, job->points + query->offset, query->length,
		               points + query->offset);
		host_check(host);
	}
	return points;
}

Job
weigh_job(const Job *job, Host *host)
{
	const float *given = gains_among(job->points, &job->options);
	uint32_t count = job->options.channels;
	Job weighed = *job;
	KeptChannel *kept;
	float *gains;

	if (given == NULL)
		return weighed;

	/* Another process may change the job's points meanwhile. */
	gains = memcpy(host_allocate(host, count, sizeof(float)), given, count * sizeof(float));
	HOST_ASSERT(host, gains_are_valid(gains, count));
	weighed.points = weigh_queries(job, gains, host);
	weighed.kept_channels = kept = host_allocate(host, count, sizeof(KeptChannel));
	weighed.options.channels = weighed.options.gains_offset = 0;
	for (uint32_t channel = 0; channel < count; channel++)
		if (gains[channel] != 0)
			kept[weighed.options.channels++] = (KeptChannel){channel, gains[channel]};
	weighed.dropped_channels = count - weighed.options.channels;
	host_release(host, gains);
	return weighed;
}
