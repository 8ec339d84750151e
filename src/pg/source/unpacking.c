#include "postgres.h"

#include <math.h>

#include "utils/memutils.h"

#include "pg/source/source.h"
#include "pg/source/unpacking.h"

/* So often, a run is tried for even steps. */
#define STEADY_TRIAL_ROWS 16

static inline bool
fit_floats(const double *values, uint32 count)
{
	for (uint32 at = 0; at < count; at++)
		if (unlikely(isinf((float) values[at])) && !isinf(values[at]))
			return false;
	return true;
}

static void
refuse_series(const SampleGroup *group, const Problem *problem)
{
	report_problem(ERROR, key_describe("series", group->key_type, group->key), problem);
}

bool
place_sample(const TimedTable *table, bool keeps_blanks, const SampleGroup *group,
             NullableDatum time, Sample *sample)
{
	Timeline *timeline = table->timeline;
	Faults *faults = table->faults;
	Problem problem;

	if (!is_reading(timeline, group, sample))
		return keeps_blanks && !time.isnull &&
		       timeline_place(timeline, time.value, &sample->time, &problem);
	if (time.isnull)
		problem = (Problem){ERRCODE_NULL_VALUE_NOT_ALLOWED, "has a sample with no time",
		                    "Search a view that leaves out such rows."};
	else if (faults == NULL && !fit_floats(sample_values(group, sample), group->channels))
		problem = problem_of_overflow;
	else if (timeline_place(timeline, time.value, &sample->time, &problem))
		return true;
	if (faults == NULL)
		refuse_series(group, &problem);
	else
		faults_note(faults, group->key_type, group->key,
		            time.isnull ? "has a reading whose time is NULL"
		                        : psprintf("%s, at %s", problem.complaint,
		                                   key_to_text(timeline->clock.type, time)));
	return false;
}

static void
unpack_run(TimedTable *table, bool keeps_blanks, RunCursor *run, int64 until, SampleGroup *group)
{
	group->least_step = 0;
	do
	{
		Sample *sample = sample_group_next(group);
		NullableDatum time =
			run_read(run, group->channels, table->has_narrow_values, sample_values(group, sample));

		group->count += place_sample(table, keeps_blanks, group, time, sample);
		table->read_rows++;
	} while (run->at != NULL && run_rough_time(run) <= until);
}

/*
 * Goes on from the run's row that is just before `sample`, while the step stays the same. It leaves
 * the run at least one more row, whose step is that one too. Returns the place for that row.
 */
static pg_attribute_always_inline Sample *
unpack_steady_rows(RunCursor *run, int64 until, size_t channels, SampleGroup group, Sample *sample)
{
	const size_t row_bytes = channels * sizeof(float) + 1;
	const Sample *end = group.samples + group.capacity;
	size_t first = (sample - group.samples) * channels;
	const uint8 *at = run->at;
	uint64 step = run->stepper.step;
	int64 time = (int64) run->stepper.time;
	int64 last = (int64) (until - step);

	end = sample + Min((size_t) (end - sample - 1), (run->end - at) / row_bytes);
	for (; sample < end && at[row_bytes - 1] == 0 && time <= last; sample++, at += row_bytes)
	{
		double *values = channels == 1 ? &sample->value : group.values + first;

		*sample = (Sample){{time, time}, .first = first};
		for (size_t channel = 0; channel < channels; channel++)
		{
			float value;

			memcpy(&value, at + channel * sizeof(float), sizeof(float));
			values[channel] = value;
		}
		first += channels;
		time = (int64) (time + step);
	}
	run->at = at;
	run->stepper.time = time;
	return sample;
}

/* A loop over a few channels costs more than its work, unless the compiler knows their number. */
static pg_noinline Sample *
unpack_steady_floats(RunCursor *run, int64 until, const SampleGroup *group, Sample *sample)
{
	if (group->channels == 1)
		return unpack_steady_rows(run, until, 1, *group, sample);
	if (group->channels == 2)
		return unpack_steady_rows(run, until, 2, *group, sample);
	if (group->channels == 3)
		return unpack_steady_rows(run, until, 3, *group, sample);
	return unpack_steady_rows(run, until, group->channels, *group, sample);
}

/*
 * The same as unpack_run, for plain times. No worker can help with this loop, so it makes no call,
 * and is compiled apart for one channel.
 */
static pg_attribute_always_inline void
unpack_plain_run(TimedTable *table, RunCursor *run, int64 until, uint32 channels,
                 SampleGroup *group)
{
	bool is_narrow = table->has_narrow_values;
	RunCursor cursor = {run->at, run->end, run->stepper, TIMES_BY_VALUE};
	Sample *sample = sample_group_next(group);
	Sample *samples = group->samples;
	const Sample *end = samples + group->capacity;
	uint64 least = group->least_step;
	uint64 greatest = group->greatest_step;
	uint32 count = 0;

	do
	{
		size_t first;
		double *values;
		int64 time;

		if (is_narrow && ++count % STEADY_TRIAL_ROWS == 2 &&
		    run_rough_time(&cursor) > sample[-1].time.order)
		{
			*run = cursor;
			sample = unpack_steady_floats(run, until, group, sample);
			cursor = (RunCursor){run->at, run->end, run->stepper, TIMES_BY_VALUE};
		}
		first = (sample - samples) * channels;
		values = channels == 1 ? &sample->value : group->values + first;
		time = (int64) run_read(&cursor, channels, is_narrow, values).value;
		if (!is_narrow && !fit_floats(values, channels) && table->faults == NULL)
			refuse_series(group, &problem_of_overflow);
		if (channels > 1)
			sample->first = first;
		if (sample > samples)
		{
			uint64 step = time > sample[-1].time.order ? (uint64) time - sample[-1].time.order : 0;

			least = Min(least, step);
			greatest = Max(greatest, step);
		}
		sample->time = (Time){time, time};
		sample++;
	} while (cursor.at != NULL && run_rough_time(&cursor) <= until && sample < end);
	*run = cursor;
	table->read_rows += sample - samples - (int64) group->count;
	group->count = sample - samples;
	group->least_step = least;
	group->greatest_step = greatest;
}

void
unpack_runs(TimedTable *table, bool keeps_blanks, Grouping *grouping, SampleGroup *group)
{
	bool is_plain = has_plain_times(table->timeline);
	RunCursor *run;
	int64 until;

	group->count = group->greatest_step = 0;
	group->least_step = PG_UINT64_MAX;
	while ((run = grouping_earliest_run(grouping, &until)) != NULL)
	{
		if (!is_plain || run->times == TIMES_NULL)
			unpack_run(table, keeps_blanks, run, until, group);
		else if (group->channels == 1)
			unpack_plain_run(table, run, until, 1, group);
		else
			unpack_plain_run(table, run, until, group->channels, group);
		MemoryContextReset(CurrentMemoryContext);
	}
}
