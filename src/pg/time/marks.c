/*
 * Remembers where each element of a series came from, after its samples are gone. Evenly spaced
 * rows take next to no room, and others a few bytes each.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "pg/time/packed_times.h"
#include "pg/time/timeline.h"

/* The rows whose times are packed together. */
#define BLOCK_ROWS 256

/* A series' tag is the offset of this. */
typedef struct SeriesMark
{
	int64 stretches; /* the offset of its StretchMarks */
	int64 stretch_count;
	int64 blocks; /* without a grid: of the offsets at which its blocks begin, and the last ends */
} SeriesMark;

/* From here to the next one, each element is one position further on. */
typedef struct StretchMark
{
	Time point; /* only on a grid */
	int64 position;
	int64 element;
} StretchMark;

/* Between rows, the element that stands for a gap takes no position. On a grid, a gap takes more.
 */
static int64
write_stretches(const Timeline *timeline, const SampleGroup *group, const uint32 *elements)
{
	const Sample *samples = group->samples;
	StretchMark mark = {samples->time, 1, 0};
	int64 count = 1;

	spool_write(timeline->marks, &mark, sizeof(mark));
	if (elements[group->count - 1] == group->count - 1)
		return count;
	for (size_t at = 1; at < group->count; at++)
	{
		uint64 positions = 1;

		if (elements[at] == elements[at - 1] + 1)
			continue;
		CHECK_FOR_INTERRUPTS();
		if (timeline->grid != NULL)
			positions = grid_steps_between(timeline->grid, samples[at - 1].time, samples[at].time);
		if (positions == elements[at] - elements[at - 1])
			continue;
		positions = Min(positions, PG_INT32_MAX) + elements[at - 1] - mark.element;
		mark = (StretchMark){samples[at].time, mark.position + (int64) positions, elements[at]};
		spool_write(timeline->marks, &mark, sizeof(mark));
		count++;
	}
	return count;
}

/* A block is written without the zeros at its end. Even steps leave only zeros after two rows. */
static int64
write_times(Spool *marks, const SampleGroup *group)
{
	size_t count = (group->count + BLOCK_ROWS - 1) / BLOCK_ROWS;
	int64 *offsets = allocate_array(count + 1, sizeof(int64));
	size_t rows =
		group->least_step > 0 && group->least_step == group->greatest_step ? 2 : BLOCK_ROWS;
	int64 blocks;

	for (size_t block = 0; block < count; block++)
	{
		const Sample *stop = group->samples + Min(block * BLOCK_ROWS + rows, group->count);
		uint8 bytes[BLOCK_ROWS * MAX_PACKED_TIME_BYTES];
		uint8 *at = bytes;
		uint8 *end = bytes;
		Stepper stepper = {0};

		CHECK_FOR_INTERRUPTS();
		for (const Sample *sample = group->samples + block * BLOCK_ROWS; sample < stop; sample++)
		{
			at = pack_time(&stepper, sample->time.original, at);
			end = at[-1] != 0 ? at : end;
		}
		offsets[block] = spool_write(marks, bytes, end - bytes);
	}
	offsets[count] = marks->size;
	blocks = spool_write(marks, offsets, (count + 1) * sizeof(int64));
	pfree(offsets);
	return blocks;
}

int64
timeline_mark(const Timeline *timeline, const SampleGroup *group, const uint32 *elements)
{
	SeriesMark series = {timeline->marks->size};

	series.stretch_count = write_stretches(timeline, group, elements);
	if (timeline->grid == NULL)
		series.blocks = write_times(timeline->marks, group);
	return spool_write(timeline->marks, &series, sizeof(series));
}

static StretchMark
read_stretch(Spool *marks, SeriesMark series, int64 number)
{
	StretchMark mark;

	spool_read(marks, series.stretches + number * (int64) sizeof(mark), &mark, sizeof(mark));
	return mark;
}

static StretchMark
find_stretch(Spool *marks, SeriesMark series, uint32 element)
{
	int64 low = 0;

	for (int64 high = series.stretch_count; high - low > 1;)
	{
		int64 middle = (low + high) / 2;

		if (read_stretch(marks, series, middle).element <= element)
			low = middle;
		else
			high = middle;
	}
	return read_stretch(marks, series, low);
}

static int64
read_time(Spool *marks, SeriesMark series, int64 row)
{
	uint8 bytes[BLOCK_ROWS * MAX_PACKED_TIME_BYTES] = {0};
	const uint8 *at = bytes;
	Stepper stepper = {0};
	int64 offsets[2];

	spool_read(marks, series.blocks + row / BLOCK_ROWS * (int64) sizeof(int64), offsets,
	           sizeof(offsets));
	spool_read(marks, offsets[0], bytes, offsets[1] - offsets[0]);
	for (int64 left = row % BLOCK_ROWS; left >= 0; left--)
		at = unpack_time(&stepper, at);
	return (int64) stepper.time;
}

Location
timeline_locate(const Timeline *timeline, int64 tag, uint32 element)
{
	SeriesMark series;
	StretchMark mark;
	int64 steps;

	spool_read(timeline->marks, tag, &series, sizeof(series));
	mark = find_stretch(timeline->marks, series, element);
	steps = element - mark.element;
	if (timeline->grid != NULL)
		return (Location){mark.position + steps,
		                  grid_print(timeline->grid, mark.point, steps, false)};
	return (Location){mark.position + steps,
	                  clock_print(&timeline->clock,
	                              read_time(timeline->marks, series, mark.position + steps - 1))};
}
