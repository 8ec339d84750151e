#include "postgres.h"

#include "pg/search/splices.h"

/* A chunk is sent whole, to be cached, unless so many more of its samples are not wanted. */
#define MOST_SPARE_FLOATS (STAGING_FLOATS / 32)

static bool
is_sent_whole(const Cuts *cuts)
{
	uint64 spare = cuts->segment.stored_length - cuts->length;

	return !cuts->is_gap && cuts->segment.id.database != 0 &&
	       spare * cuts->recording->channels <= MOST_SPARE_FLOATS;
}

static bool
is_cached(const Cuts *cuts)
{
	return !cuts->is_gap && cuts->segment.is_cached;
}

bool
splice_plan(Splice *splice)
{
	Recording *recording = splice->recording;
	Cuts cuts = cuts_begin(recording, splice->from, splice->length);
	uint64 staged = 0;

	if (recording->lookup == NO_LOOKUP || recording->rounding.is_levelled)
		return false;
	for (; cuts_next(&cuts); splice->part_count++)
		if (!is_cached(&cuts))
			staged += is_sent_whole(&cuts) ? cuts.segment.stored_length : cuts.length;
	splice->staged_size = (uint32) (staged * recording->channels);
	return splice->part_count <= MAX_BATCH_PARTS &&
	       staged <= splice->length + (uint64) STAGING_FLOATS / recording->channels;
}

static bool
hold_all(Jobs *jobs, ValueId *ids, int count)
{
	const Shape *shapes = jobs_look_up(jobs, ids, count);
	bool has_all = shapes != NULL;

	for (int at = 0; has_all && at < count; at++)
		has_all = shapes[at].channels > 0;
	return has_all;
}

bool
splice_hold(const Splice *splice, Jobs *jobs)
{
	Cuts cuts = cuts_begin(splice->recording, splice->from, splice->length);
	ValueId ids[MAX_LOOKUPS];
	int count = 0;

	if (splice->recording->lookup == jobs_staging_number(jobs))
		return true;
	while (cuts_next(&cuts))
	{
		if (is_cached(&cuts))
			ids[count++] = cuts.segment.id;
		if (count == MAX_LOOKUPS && !hold_all(jobs, ids, count))
			return false;
		count %= MAX_LOOKUPS;
	}
	return count == 0 || hold_all(jobs, ids, count);
}

void
splice_add(const Splice *splice, RowKey key, Batch *batch)
{
	Cuts cuts = cuts_begin(splice->recording, splice->from, splice->length);

	batch_begin_spliced(batch, key, splice->length);
	while (cuts_next(&cuts))
	{
		Part part = {{batch->sample_count, cuts.segment.stored_length}, cuts.skip, cuts.length};
		float *values = batch->samples + batch->sample_count;
		const ValueId *id = &cuts.segment.id;

		if (is_cached(&cuts))
			part.stored.offset = ROW_IN_CACHE;
		else if (!is_sent_whole(&cuts))
		{
			part = (Part){{batch->sample_count, cuts.length}, 0, cuts.length};
			recording_read(splice->recording, cuts.element, cuts.length, values);
			id = NULL;
		}
		else if (!may_be_cached(cut_read_chunk(&cuts, values), values))
			id = NULL;
		batch_add_part(batch, part, id);
	}
}
