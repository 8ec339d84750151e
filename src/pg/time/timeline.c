#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/array.h"
#include "utils/float.h"
#include "utils/memutils.h"

#include "pg/base/backend_host.h"
#include "pg/time/timeline.h"

/* Without a grid, each element of a series has one of these in the file of marks. */
typedef struct RowMark
{
	int64 time;
	int64 position; /* among the rows: an element that stands for a gap in time is none */
} RowMark;

/* With a grid, a series has the number of its gap-free stretches there, and then their starts. */
typedef struct StretchMark
{
	Time point;
	int64 position;
	int64 element;
} StretchMark;

static inline int
compare_samples(const Sample *a, const Sample *b, const Timeline *timeline)
{
	int order;

	if (a->time.order != b->time.order)
		return a->time.order < b->time.order ? -1 : 1;
	order = timeline->grid != NULL ? grid_break_tie(timeline->grid, a->time, b->time)
	                               : clock_break_tie(timeline->clock, a->time, b->time);
	return order != 0 ? order : float8_cmp_internal(a->value, b->value);
}

#define ST_SORT sort_samples
#define ST_ELEMENT_TYPE Sample
#define ST_COMPARE(a, b, timeline) compare_samples(a, b, timeline)
#define ST_COMPARE_ARG_TYPE const Timeline
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static void
write_marks(Timeline *timeline, void *marks, size_t size)
{
	BufFileWrite(timeline->marks, marks, size);
	timeline->marks_size += (int64) size;
}

static void
lay_out_rows(Timeline *timeline, const SampleGroup *group, LaidSeries *series)
{
	const Sample *samples = group->samples;
	bool *follows_gap = palloc0(group->count);
	double *place;

	series->length = (uint32) group->count;
	for (size_t at = 1; at < group->count; at++)
	{
		CHECK_FOR_INTERRUPTS();
		follows_gap[at] =
			survey_step(&timeline->survey, timeline->clock, samples[at - 1].time, samples[at].time);
		series->length += follows_gap[at];
	}
	place = series->values = allocate_array(series->length, sizeof(double));
	for (size_t at = 0; at < group->count; at++)
	{
		RowMark marks[2] = {{samples[at].time.original, (int64) at + 1}};

		CHECK_FOR_INTERRUPTS();
		marks[1] = marks[0];
		write_marks(timeline, marks, (1 + follows_gap[at]) * sizeof(RowMark));
		if (follows_gap[at])
			*place++ = NAN;
		*place++ = samples[at].value;
	}
}

/* Leaves one sample for each point. The sort has fixed the order of the sums. */
static void
average_points(const Grid *grid, SampleGroup *group)
{
	Sample *samples = group->samples;
	size_t points = 0;

	for (size_t first = 0, end; first < group->count; first = end)
	{
		Sample point = samples[first];

		CHECK_FOR_INTERRUPTS();
		for (end = first + 1;
		     end < group->count && grid_steps_between(grid, point.time, samples[end].time) == 0;
		     end++)
		{
			CHECK_FOR_INTERRUPTS();
			point.value += samples[end].value;
		}
		point.value /= (double) (end - first);
		samples[points++] = point;
	}
	group->count = points;
}

/* The way to a point from the one before it that has readings. */
typedef struct Stride
{
	uint64 steps;
	bool is_gap;
	uint64 elements; /* the point's own included */
} Stride;

static Stride
stride_to(const Timeline *timeline, const Sample *point)
{
	uint64 steps = grid_steps_between(timeline->grid, point[-1].time, point->time);
	bool is_gap = grid_has_gap(timeline->grid, point[-1].time, point->time, steps);

	return (Stride){steps, is_gap,
	                is_gap ? Min(steps, timeline->longest_gap + UINT64CONST(1)) : steps};
}

/* Counts the series' elements and stretches, so that one that is too long costs nothing. */
static bool
measure_grid(Timeline *timeline, const SampleGroup *group, uint32 *length, int64 *stretches)
{
	*length = 1;
	*stretches = 1;
	for (size_t at = 1; at < group->count; at++)
	{
		Stride stride = stride_to(timeline, &group->samples[at]);

		CHECK_FOR_INTERRUPTS();
		if (stride.elements > MaxArraySize - *length)
			return false;
		*length += stride.elements;
		*stretches += stride.is_gap;
		if (stride.is_gap)
			survey_gap(&timeline->survey, grid_duration(timeline->grid, stride.steps));
		else
			timeline->survey.has_short_step = true;
	}
	return true;
}

static void
fill_grid(Timeline *timeline, const SampleGroup *group, double *values)
{
	const Sample *points = group->samples;
	StretchMark mark = {points[0].time, 1, 0};

	write_marks(timeline, &mark, sizeof(mark));
	values[0] = points[0].value;
	for (size_t at = 1; at < group->count; at++)
	{
		Stride stride = stride_to(timeline, &points[at]);
		double from = points[at - 1].value;
		double rise = stride.is_gap ? NAN : points[at].value - from;

		CHECK_FOR_INTERRUPTS();
		for (uint64 step = 1; step < stride.elements; step++)
		{
			CHECK_FOR_INTERRUPTS();
			values[mark.element + step] = from + rise * (double) step / (double) stride.steps;
		}
		mark =
			(StretchMark){points[at].time, mark.position + (int64) Min(stride.steps, PG_INT32_MAX),
		                  mark.element + (int64) stride.elements};
		values[mark.element] = points[at].value;
		if (stride.is_gap)
			write_marks(timeline, &mark, sizeof(mark));
	}
}

static bool
lay_out_grid(Timeline *timeline, SampleGroup *group, LaidSeries *series, Problem *problem)
{
	int64 stretches;

	average_points(timeline->grid, group);
	if (!measure_grid(timeline, group, &series->length, &stretches))
		return complain(problem, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
		                psprintf("would have more than %d points on the grid", (int) MaxArraySize),
		                timeline->longest_gap > 1
		                    ? "Pass a longer step, a shorter max_gap or width, or since and until."
		                    : "Pass a longer step, a shorter max_gap, or since and until.");
	series->values = allocate_array(series->length, sizeof(double));
	write_marks(timeline, &stretches, sizeof(stretches));
	fill_grid(timeline, group, series->values);
	return true;
}

bool
timeline_lay_out(Timeline *timeline, SampleGroup *group, LaidSeries *series, Problem *problem)
{
	sort_samples(group->samples, group->count, timeline);

	/* Matches may have been located since the last series. */
	series->tag = timeline->marks_size;
	seek_to(timeline->marks, 0, series->tag);
	if (timeline->grid != NULL)
		return lay_out_grid(timeline, group, series, problem);
	lay_out_rows(timeline, group, series);
	return true;
}

uint32 *
timeline_elements(const Timeline *timeline, const SampleGroup *group)
{
	uint32 *elements = allocate_array(group->count, sizeof(uint32));

	elements[0] = 0;
	for (size_t at = 1; at < group->count; at++)
	{
		const Sample *sample = &group->samples[at];

		CHECK_FOR_INTERRUPTS();
		elements[at] = elements[at - 1] +
		               (timeline->grid != NULL
		                    ? stride_to(timeline, sample).elements
		                    : 1U + clock_has_gap(timeline->clock, sample[-1].time, sample->time));
	}
	return elements;
}

static StretchMark
read_stretch(const Timeline *timeline, int64 tag, int64 number)
{
	StretchMark mark;

	read_at(timeline->marks, tag + (int64) (sizeof(int64) + number * sizeof(mark)), &mark,
	        sizeof(mark));
	return mark;
}

static Place
locate_on_grid(const Timeline *timeline, int64 tag, uint32 element)
{
	int64 low = 0;
	int64 high;
	StretchMark mark;
	uint32 steps;

	read_at(timeline->marks, tag, &high, sizeof(high));
	while (high - low > 1)
	{
		int64 middle = (low + high) / 2;

		if (read_stretch(timeline, tag, middle).element <= element)
			low = middle;
		else
			high = middle;
	}
	mark = read_stretch(timeline, tag, low);
	steps = element - (uint32) mark.element;
	return (Place){mark.position + steps, grid_print(timeline->grid, mark.point, steps)};
}

Place
timeline_locate(const Timeline *timeline, int64 tag, uint32 element)
{
	RowMark mark;

	if (timeline->grid != NULL)
		return locate_on_grid(timeline, tag, element);
	read_at(timeline->marks, tag + element * (int64) sizeof(mark), &mark, sizeof(mark));
	return (Place){mark.position, clock_print(timeline->clock, mark.time)};
}
