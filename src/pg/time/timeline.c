#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/float.h"

#include "pg/time/outages.h"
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

Timeline *
timeline_create(Oid type, const Arguments *arguments)
{
	Timeline *timeline = palloc0(sizeof(Timeline));

	timeline->clock = clock_create(type, text_argument(arguments, ARGUMENT_MAX_GAP));
	timeline->grid = grid_create(&timeline->clock, arguments);
	timeline->marks = BufFileCreateTemp(false);
	return timeline;
}

void
timeline_close(const Timeline *timeline)
{
	BufFileClose(timeline->marks);
	if (timeline->clock.numerics != NULL)
		BufFileClose(timeline->clock.numerics);
}

bool
timeline_place(Timeline *timeline, Datum value, Time *time, Problem *problem)
{
	if (timeline->grid != NULL)
		return grid_place(timeline->grid, value, time, problem);
	*time = clock_read(&timeline->clock, value);
	return true;
}

char *
timeline_print(const Timeline *timeline, Time time, int64 steps)
{
	return timeline->grid != NULL ? grid_print(timeline->grid, time, steps, true)
	                              : clock_print(&timeline->clock, time.original);
}

bool
timeline_parse(Timeline *timeline, Argument argument, const char *text, Time *time,
               Problem *problem)
{
	if (timeline->grid != NULL && !has_whole_times(&timeline->clock))
		return grid_place_decimal(timeline->grid, parse_argument(argument, NUMERICOID, text), time,
		                          problem);
	return timeline_place(timeline, parse_argument(argument, timeline->clock.base_type, text), time,
	                      problem);
}

int
timeline_compare(const Timeline *timeline, Time a, Time b)
{
	if (a.order != b.order)
		return a.order < b.order ? -1 : 1;
	if (timeline->grid == NULL || grid_is_far(timeline->grid, a))
		return clock_break_tie(&timeline->clock, a, b);
	return 0;
}

static inline int
compare_samples(const Sample *a, const Sample *b, const Timeline *timeline)
{
	int order;

	if (a->time.order != b->time.order)
		return a->time.order < b->time.order ? -1 : 1;
	if (timeline->grid != NULL && !grid_is_far(timeline->grid, a->time))
		order = (a->time.original > b->time.original) - (a->time.original < b->time.original);
	else
		order = clock_break_tie(&timeline->clock, a->time, b->time);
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
fill_rows(Timeline *timeline, const SampleGroup *group, const LaidSeries *series)
{
	for (size_t at = 0; at < group->count; at++)
	{
		uint32 element = series->elements[at];
		bool follows_gap = at > 0 && element > series->elements[at - 1] + 1;
		RowMark mark = {group->samples[at].time.original, (int64) at + 1};

		CHECK_FOR_INTERRUPTS();
		write_marks(timeline, (RowMark[]){mark, mark}, (1 + follows_gap) * sizeof(RowMark));
		if (follows_gap)
			series->values[element - 1] = NAN;
		series->values[element] = group->samples[at].value;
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

/* The way to a sample from the one before it. */
typedef struct Stride
{
	uint64 steps; /* of the grid */
	bool is_gap;
	uint64 elements; /* the sample's own included */
} Stride;

static Stride
row_stride(bool is_gap)
{
	return (Stride){0, is_gap, 1 + is_gap};
}

static Stride
stride_to(const Timeline *timeline, const Sample *sample)
{
	uint64 steps;

	if (timeline->grid == NULL)
		return row_stride(clock_has_gap(&timeline->clock, sample[-1].time, sample->time));
	steps = grid_steps_between(timeline->grid, sample[-1].time, sample->time);
	if (!grid_has_gap(timeline->grid, sample[-1].time, sample->time, steps))
		return (Stride){steps, false, steps};
	return (Stride){steps, true, Min(steps, timeline->longest_gap + UINT64CONST(1))};
}

static void
survey_stride(Timeline *timeline, const Sample *sample, Stride stride)
{
	if (!stride.is_gap)
		timeline->has_short_step = timeline_compare(timeline, sample[-1].time, sample->time) != 0;
	else if (timeline->gap_count < SURVEYED_GAPS)
	{
		double gap = timeline->grid != NULL
		                 ? grid_duration(timeline->grid, stride.steps)
		                 : clock_step(&timeline->clock, sample[-1].time, sample->time);

		if (isfinite(gap))
			timeline->gaps[timeline->gap_count++] = gap;
	}
}

static int
compare_gaps(const void *a, const void *b)
{
	return float8_cmp_internal(*(const double *) a, *(const double *) b);
}

void
advise_on_max_gap(Timeline *timeline)
{
	if (timeline->has_short_step || timeline->gap_count == 0)
		return;
	qsort(timeline->gaps, timeline->gap_count, sizeof(double), compare_gaps);
	ereport(
		NOTICE,
		errmsg("max_gap is shorter than every step in time, so no match can span two times"),
		errdetail(
			"The usual step is %s.",
			clock_print_step(&timeline->clock, timeline->gaps[(timeline->gap_count - 1) / 2])),
		timeline->grid != NULL
			? errhint(
				  "Pass the usual step as step, or pass a longer max_gap. By default, it is 10 times step.")
			: errhint("Pass a max_gap that is longer than the usual step, or leave it out."));
}

static _Noreturn void
refuse_long_grid(const Timeline *timeline, const SampleGroup *group)
{
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
	        errmsg("%s would have more than %d points on the grid",
	               key_describe("series", group->key_type, group->key), (int) MaxArraySize),
	        errhint("Pass a longer step, a shorter max_gap%s, or since and until.",
	                timeline->longest_gap > 1 ? " or width" : ""));
}

/* Finds each sample's element, before a series that is too long takes memory. Counts stretches. */
static int64
measure(Timeline *timeline, const SampleGroup *group, uint32 *elements)
{
	int64 stretches = 1;

	elements[0] = 0;
	for (size_t at = 1; at < group->count; at++)
	{
		Stride stride = has_default_gap(timeline)
		                    ? row_stride(follows_outage(&timeline->clock, group, at))
		                    : stride_to(timeline, &group->samples[at]);

		CHECK_FOR_INTERRUPTS();
		if (timeline->grid != NULL && stride.elements >= MaxArraySize - elements[at - 1])
			refuse_long_grid(timeline, group);
		elements[at] = elements[at - 1] + stride.elements;
		stretches += stride.is_gap;
		if (!timeline->has_short_step)
			survey_stride(timeline, &group->samples[at], stride);
	}
	return stretches;
}

static void
fill_grid(Timeline *timeline, const SampleGroup *group, int64 stretches, double *values)
{
	const Sample *points = group->samples;
	StretchMark mark = {points[0].time, 1, 0};

	write_marks(timeline, &stretches, sizeof(stretches));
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

LaidSeries
timeline_lay_out(Timeline *timeline, SampleGroup *group)
{
	LaidSeries series = {.tag = timeline->marks_size};
	int64 stretches;

	sort_samples(group->samples, group->count, timeline);
	if (timeline->grid != NULL)
		average_points(timeline->grid, group);
	series.elements = allocate_array(group->count, sizeof(uint32));
	stretches = measure(timeline, group, series.elements);
	series.length = series.elements[group->count - 1] + 1;
	series.values = allocate_array(series.length, sizeof(double));

	/* Matches may have been located since the last series. */
	seek_to(timeline->marks, 0, series.tag);
	if (timeline->grid != NULL)
		fill_grid(timeline, group, stretches, series.values);
	else
		fill_rows(timeline, group, &series);
	return series;
}

static StretchMark
read_stretch(const Timeline *timeline, int64 tag, int64 number)
{
	StretchMark mark;

	read_at(timeline->marks, tag + (int64) (sizeof(int64) + number * sizeof(mark)), &mark,
	        sizeof(mark));
	return mark;
}

static Location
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
	return (Location){mark.position + steps, grid_print(timeline->grid, mark.point, steps, false)};
}

Location
timeline_locate(const Timeline *timeline, int64 tag, uint32 element)
{
	RowMark mark;

	if (timeline->grid != NULL)
		return locate_on_grid(timeline, tag, element);
	read_at(timeline->marks, tag + element * (int64) sizeof(mark), &mark, sizeof(mark));
	return (Location){mark.position, clock_print(&timeline->clock, mark.time)};
}
