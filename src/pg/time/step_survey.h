/* Finds out whether max_gap is so small that it cuts every series into single samples. */
#ifndef GPUSDTW_STEP_SURVEY_H
#define GPUSDTW_STEP_SURVEY_H

#include "pg/time/times.h"

#define SURVEYED_STEPS 1001

typedef struct StepSurvey
{
	bool has_short_step; /* time has moved on without a gap */
	int count;
	double steps[SURVEYED_STEPS]; /* the first ones, as clock_step gives them */
} StepSurvey;

/* Notes the step between two neighbours, and returns whether it is a gap. */
extern bool survey_step(StepSurvey *survey, const Clock *clock, Time earlier, Time later);

/* Notes a step that is a gap. */
extern void survey_gap(StepSurvey *survey, double step);

/* Gives a NOTICE if every step was a gap. */
extern void advise_on_max_gap(StepSurvey *survey, const Clock *clock, bool is_on_grid);

#endif
