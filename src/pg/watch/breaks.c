#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "pg/time/outages.h"
#include "pg/watch/breaks.h"

/* A lost row doubles a step, and jitter may take some of that back. */
#define HOLE_FACTOR 1.5

/* A step below this much of the times is too fine for the difference of two floats. */
#define ROUGH_STEP 1e-9

typedef struct Survey
{
	const Tail *tail;
	Moment after;
	BreakVisitor visit;
	void *argument;
} Survey;

static Moment
moment_of(Time time)
{
	return (Moment){true, time};
}

static void
offer(const Survey *survey, Break found)
{
	if (!found.before.is_set || found.element > survey->tail->first ||
	    is_after(survey->tail->timeline, found.before.time, time_or_null(&survey->after)))
		survey->visit(survey->argument, &found);
}

/* The exact step between numerics is slow to find. */
static double
step_between(const Timeline *timeline, Time earlier, Time later)
{
	double rough = float_of_order(later.order) - float_of_order(earlier.order);

	if (timeline->clock.numerics != NULL && rough > ROUGH_STEP * fabs(float_of_order(later.order)))
		return rough;
	if (earlier.order == later.order && timeline_compare(timeline, earlier, later) == 0)
		return 0;
	return clock_step(&timeline->clock, earlier, later);
}

static double
step_before(const Tail *tail, size_t sample)
{
	return step_between(tail->timeline, tail->group.samples[sample - 1].time,
	                    tail->group.samples[sample].time);
}

/* The steps that would judge whether one is an outage. */
typedef struct Neighbours
{
	double shortest;
	int count;
	int far_shorter; /* than that one */
} Neighbours;

static Neighbours
neighbours_of(const Tail *tail, size_t sample, double own)
{
	Neighbours near = {INFINITY};

	for (size_t seen = 1; seen < tail->group.count && near.count < OUTAGE_STEPS; seen++)
	{
		double step = step_before(tail, seen < sample ? sample - seen : seen);

		CHECK_FOR_INTERRUPTS();
		if (step > 0)
			near = (Neighbours){Min(near.shortest, step), near.count + 1,
			                    near.far_shorter + (own > OUTAGE_FACTOR * step)};
	}
	return near;
}

/* The rows up to the bookmark may be gone, or be before `since`. */
static void
survey_first_row(const Survey *survey, double shortest)
{
	const Timeline *timeline = survey->tail->timeline;
	Time first = survey->tail->group.samples->time;
	double step =
		survey->after.is_set ? step_between(timeline, survey->after.time, first) : INFINITY;
	bool is_gap = shortest == INFINITY || !(step <= OUTAGE_FACTOR * shortest);

	if (survey->after.is_set && timeline->clock.has_max_gap)
		is_gap = clock_has_gap(&timeline->clock, survey->after.time, first);
	if (is_gap || step > HOLE_FACTOR * shortest)
		offer(survey, (Break){survey->after, moment_of(first), 0, is_gap, .has_room = true});
}

static void
survey_rows(const Survey *survey)
{
	const Tail *tail = survey->tail;
	const Sample *samples = tail->group.samples;
	const uint32 *elements = tail->laid.elements;
	size_t first = Max(tail_sample_at(tail, tail->first), 1);
	double shortest =
		neighbours_of(tail, first, 0).shortest; /* or less, which saves most searches */

	if (is_after(tail->timeline, samples->time, time_or_null(&survey->after)))
		survey_first_row(survey, shortest);
	for (size_t at = first; at < tail->group.count; at++)
	{
		double step = step_before(tail, at);
		bool is_gap = elements[at] - elements[at - 1] > 1;
		bool is_long = false;

		CHECK_FOR_INTERRUPTS();
		if (!is_gap && step > HOLE_FACTOR * shortest)
		{
			Neighbours near = neighbours_of(tail, at, step);

			shortest = near.shortest;
			is_long = has_default_gap(tail->timeline) && 2 * near.far_shorter > near.count;
		}
		if (is_gap || step > HOLE_FACTOR * shortest)
			offer(survey, (Break){moment_of(samples[at - 1].time), moment_of(samples[at].time),
			                      elements[at - 1] + 1, is_gap, is_long, true});
		shortest = step > 0 ? Min(shortest, step) : shortest;
	}
}

static bool
lacks_channel(const Tail *tail, size_t sample)
{
	for (uint32 channel = 0; channel < tail->group.channels; channel++)
		if (isnan(sample_values(&tail->group, &tail->group.samples[sample])[channel]))
			return true;
	return false;
}

/*
 * Ends a break at a point that is no gap, or whose rows say that it has no reading. If the point
 * has a reading in only some channels, its rows are counted into `partial`, a hole that goes on to
 * the next full point.
 */
static void
end_break(const Survey *survey, Break found, Time point, int64 partial_rows, Break *partial)
{
	const Grid *grid = survey->tail->timeline->grid;
	uint64 steps =
		found.after.is_set ? grid_steps_between(grid, found.after.time, point) : MANY_STEPS;

	found.before = moment_of(point);
	found.is_gap =
		found.rows > 0 || !found.after.is_set || grid_has_gap(grid, found.after.time, point, steps);
	found.has_room = found.is_gap || partial_rows == 0;
	if (found.is_gap)
		partial->rows = 0;
	else if (partial_rows > 0)
	{
		*partial = partial->rows > 0 ? *partial : found;
		partial->rows += partial_rows;
	}
	else if (partial->rows > 0)
	{
		found = (Break){partial->after, found.before, partial->element, .has_room = true,
		                partial->rows};
		partial->rows = 0;
	}
	if (steps > 1 || partial_rows > 0 || found.rows > 0)
		offer(survey, found);
}

/* Between the times of two rows on a grid. It is 0 where the points have not kept those. */
static double
step_to_row(const Tail *tail, size_t row)
{
	const Timeline *timeline = tail->timeline;
	Time earlier = tail->rows[row - 1];
	Time later = tail->rows[row];

	if (has_whole_times(&timeline->clock))
		return (double) ((uint64) later.original - (uint64) earlier.original);
	if (timeline->clock.base_type == NUMERICOID || grid_is_far(timeline->grid, earlier) ||
	    grid_is_far(timeline->grid, later))
		return 0;
	return float_of_order(later.original) - float_of_order(earlier.original);
}

/* The longest step that shows no row to be missing from a point, or infinity if no step can. */
static double
usual_row_step(const Tail *tail)
{
	double point_step = grid_duration(tail->timeline->grid, 1);
	double shortest = INFINITY;

	for (size_t row = 1; row < tail->row_count; row++)
	{
		double step = step_to_row(tail, row);

		CHECK_FOR_INTERRUPTS();
		shortest = step > 0 ? Min(shortest, step) : shortest;
	}
	return HOLE_FACTOR * shortest < point_step ? HOLE_FACTOR * shortest : INFINITY;
}

/*
 * For the point of rows [first, next), once a later one has a row. Rows may be missing from it, or
 * from either point. So may the points that were interpolated towards it change.
 */
static void
survey_point(const Survey *survey, size_t first, size_t next, double usual_step)
{
	const Tail *tail = survey->tail;
	const Grid *grid = tail->timeline->grid;
	Time point = tail->rows[first];
	Time later = tail->rows[next];
	size_t last = next - grid_has_gap(grid, point, later, grid_steps_between(grid, point, later));
	uint32 element;

	while (first < last && step_to_row(tail, first + 1) <= usual_step)
		first++;
	if (first == last || tail->laid.length == 0)
		return;
	element = tail_find(tail, point, true);
	if (element > 0)
		element = tail->laid.elements[tail_sample_at(tail, element - 1)] + 1;
	offer(survey, (Break){moment_of(point), moment_of(later), element});
}

/* A chunk has all the channels, so no later one can bring what it lacks. */
static void
survey_points(const Survey *survey)
{
	const Tail *tail = survey->tail;
	Break found = {survey->after};
	Break partial = {0};
	bool has_start = is_after(tail->timeline, tail->rows[0], time_or_null(&survey->after));
	double usual_step = usual_row_step(tail);
	size_t sample = 0;

	for (size_t at = 0, end; at < tail->row_count; at = end)
	{
		Time point = tail->rows[at];
		bool has_reading = sample < tail->group.count &&
		                   !is_after(tail->timeline, tail->group.samples[sample].time, &point);
		bool is_partial = has_reading && tail->has_channels_apart && lacks_channel(tail, sample);

		CHECK_FOR_INTERRUPTS();
		for (end = at + 1;
		     end < tail->row_count && !is_after(tail->timeline, tail->rows[end], &point);)
			end++;
		sample += has_reading;
		if (is_partial && tail_is_gap(tail, tail->laid.elements[sample - 1]))
		{
			found.rows += (int64) (end - at);
			continue;
		}
		if (has_start)
			end_break(survey, found, point, is_partial ? (int64) (end - at) : 0, &partial);
		found = (Break){moment_of(point),
		                .element = sample > 0 ? tail->laid.elements[sample - 1] + 1 : 0};
		has_start = true;
		if (usual_step < INFINITY && end < tail->row_count)
			survey_point(survey, at, end, usual_step);
	}
	found.is_gap = found.has_room = true;
	if (has_start && found.rows > 0 && found.element < tail->final)
		offer(survey, found);
}

void
visit_breaks(const Tail *tail, Moment after, BreakVisitor visit, void *argument)
{
	Survey survey = {tail, after, visit, argument};

	if (tail->row_count > 0)
		survey_points(&survey);
	else if (tail->laid.length > 0)
		survey_rows(&survey);
}
