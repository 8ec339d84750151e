#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "pg/search/empty_channels.h"

#define STRETCH_LENGTH 1024

typedef struct Census
{
	uint32 channels;
	uint32 filled_count;
	bool is_filled[MAX_CHANNELS];
} Census;

static Census
begin_census(uint32 channels, const float *gains)
{
	Census census = {channels};

	for (uint32 channel = 0; gains != NULL && channel < channels; channel++)
		census.filled_count += census.is_filled[channel] = gains[channel] == 0;
	return census;
}

static void
mark_filled(Census *census, const float *values, uint32 length)
{
	for (size_t channel = 0; channel < census->channels; channel++)
		for (uint32 at = 0; at < length && !census->is_filled[channel]; at++)
			if (isfinite(values[channel * length + at]))
			{
				census->is_filled[channel] = true;
				census->filled_count++;
			}
}

static uint32
first_empty(const Census *census)
{
	for (uint32 channel = 0; census->filled_count > 0 && channel < census->channels; channel++)
		if (!census->is_filled[channel])
			return channel + 1;
	return 0;
}

uint32
empty_channel_of_row(const Series *series, const float *values, const float *gains)
{
	Census census;

	if (series->channels < 2)
		return 0;
	census = begin_census(series->channels, gains);
	mark_filled(&census, values, series->length);
	return first_empty(&census);
}

bool
has_every_channel(const Series *series, const float *values)
{
	Census census = begin_census(series->channels, NULL);

	mark_filled(&census, values, series->length);
	return census.filled_count == census.channels;
}

static bool
has_cached_chunk(Recording *recording)
{
	Cuts cuts = cuts_begin(recording, 0, recording->length);

	while (cuts_next(&cuts))
		if (!cuts.is_gap && cuts.segment.is_cached && cuts.length == cuts.segment.stored_length)
			return true;
	return false;
}

uint32
empty_channel_of_recording(Recording *recording, const float *gains)
{
	Census census = begin_census(recording->channels, gains);
	float *values;

	if (census.channels < 2 || has_cached_chunk(recording))
		return 0;
	values = palloc(sizeof(float) * STRETCH_LENGTH * census.channels);
	for (uint64 from = 0; from < recording->length && census.filled_count < census.channels;
	     from += STRETCH_LENGTH)
	{
		uint32 length = (uint32) Min(STRETCH_LENGTH, recording->length - from);

		CHECK_FOR_INTERRUPTS();
		recording_read(recording, from, length, values);
		mark_filled(&census, values, length);
	}
	pfree(values);
	return first_empty(&census);
}
