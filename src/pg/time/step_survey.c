#include "postgres.h"

#include <math.h>

#include "utils/float.h"

#include "pg/time/step_survey.h"

void
survey_gap(StepSurvey *survey, double step)
{
	if (survey->count < SURVEYED_STEPS && isfinite(step))
		survey->steps[survey->count++] = step;
}

bool
survey_step(StepSurvey *survey, const Clock *clock, Time earlier, Time later)
{
	bool is_gap = clock_has_gap(clock, earlier, later);

	if (survey->has_short_step)
		return is_gap;
	if (!is_gap)
		survey->has_short_step =
			earlier.order != later.order || clock_break_tie(clock, earlier, later) != 0;
	else if (survey->count < SURVEYED_STEPS)
		survey_gap(survey, clock_step(clock, earlier, later));
	return is_gap;
}

static int
compare_steps(const void *a, const void *b)
{
	return float8_cmp_internal(*(const double *) a, *(const double *) b);
}

void
advise_on_max_gap(StepSurvey *survey, const Clock *clock, bool is_on_grid)
{
	if (survey->has_short_step || survey->count == 0)
		return;
	qsort(survey->steps, survey->count, sizeof(double), compare_steps);
	ereport(
		NOTICE,
		errmsg("max_gap is shorter than every step in time, so no match can span two times"),
		errdetail("The usual step is %s.",
	              clock_print_step(clock, survey->steps[(survey->count - 1) / 2])),
		is_on_grid
			? errhint(
				  "Pass the usual step as step, or pass a longer max_gap. By default, it is 10 times step.")
			: errhint("Pass a max_gap that is longer than the usual step, or leave it out."));
}
