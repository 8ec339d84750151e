#include "engine/profile/profile_job.h"

uint64_t
band_cells(uint32_t length, uint32_t radius)
{
	return (uint64_t) length * min_u32(2 * radius + 1, length);
}

static bool
shape_is_valid(const ProfileShape *shape)
{
	return shape->kind <= PROFILE_DISCORDS &&
	       (shape->normalization == NORMALIZATION_NONE ||
	        shape->normalization == NORMALIZATION_WINDOW) &&
	       shape->length >= 1 && shape->length <= MAX_WINDOW_LENGTH &&
	       shape->radius < shape->length && shape->channels >= 1 &&
	       shape->channels <= MAX_CHANNELS &&
	       shape->length <= MAX_WINDOW_SAMPLES / shape->channels &&
	       band_cells(shape->length, shape->radius) <= MAX_BAND_CELLS / shape->channels &&
	       shape->k >= 1 && shape->stretch_count >= 1 &&
	       shape->stretch_count <= MAX_PROFILE_STRETCHES &&
	       shape->sample_count <= MAX_PROFILE_SAMPLES / shape->channels &&
	       (shape->kind != PROFILE_MOTIFS || shape->reference_start == 0);
}

bool
profile_job_is_valid(const ProfileJob *job)
{
	const ProfileShape *shape = &job->shape;
	bool has_reference_start = false;
	uint64_t end = 0;
	uint64_t end_place = 0;

	if (!shape_is_valid(shape))
		return false;
	for (uint32_t at = 0; at < shape->stretch_count; at++)
	{
		const ProfileStretch *stretch = &job->stretches[at];

		if (stretch->start != end || stretch->length < shape->length ||
		    stretch->place < end_place || stretch->place > INT64_MAX)
			return false;
		has_reference_start |= stretch->start == shape->reference_start;
		end += stretch->length;
		end_place = stretch->place + stretch->length - (shape->length - 1);
	}
	return end == shape->sample_count && has_reference_start;
}

double
profile_pair_count(const ProfileJob *job)
{
	const ProfileShape *shape = &job->shape;
	double before = 0;
	double after = 0;

	for (uint32_t at = 0; at < shape->stretch_count; at++)
		*(job->stretches[at].start < shape->reference_start ? &before : &after) +=
			job->stretches[at].length - shape->length + 1;
	return shape->reference_start > 0 ? before * after : after * (after - 1) / 2;
}

const ProfileStretch *
stretch_at(const ProfileJob *job, size_t sample)
{
	const ProfileStretch *first = job->stretches;

	for (size_t count = job->shape.stretch_count; count > 1; count -= count / 2)
		if (first[count / 2].start <= sample)
			first += count / 2;
	return first;
}

uint32_t
first_overlap(const ProfileJob *job, uint32_t window)
{
	const ProfileStretch *stretch = stretch_at(job, window);
	uint64_t place = stretch->place + (window - stretch->start);

	place -= place < job->shape.length ? place : job->shape.length - 1;
	while (stretch > job->stretches && stretch->place > place &&
	       stretch[-1].place + stretch[-1].length > stretch->place)
		stretch--;
	return stretch->start + (uint32_t) (place > stretch->place ? place - stretch->place : 0);
}

uint32_t
end_of_overlaps(const ProfileJob *job, uint32_t window)
{
	const ProfileStretch *last = job->stretches + job->shape.stretch_count - 1;
	const ProfileStretch *stretch = stretch_at(job, window);
	uint64_t end = stretch->place + (window - stretch->start) + job->shape.length;

	while (stretch < last && stretch[1].place < end)
		stretch++;
	return stretch->start +
	       min_u32((uint32_t) (end - stretch->place), stretch->length - job->shape.length + 1);
}
