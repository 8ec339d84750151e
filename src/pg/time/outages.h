/*
 * The default gap. A step between rows is an outage if it is over 10 times the second greatest of
 * the 15 positive steps before it. A series' first 15 steps are judged by those 15.
 *
 * The samples of the group must be in order of time.
 */
#ifndef GPUSDTW_OUTAGES_H
#define GPUSDTW_OUTAGES_H

#include "pg/time/samples.h"

#define OUTAGE_STEPS 15
#define OUTAGE_FACTOR 10

/* Whether the step to this sample, which is not the first, is an outage. */
extern bool follows_outage(const Clock *clock, const SampleGroup *group, size_t sample);

/* Quickly passes most steps that are none. Returns the first sample from this one on that it
 * cannot. */
extern size_t skip_usual_steps(const Clock *clock, const SampleGroup *group, size_t sample);

/*
 * While a series has fewer than 15 steps, later rows can show that its longest was no outage.
 * Returns the sample after such an outage, or 0. No other judgement changes once a third time has
 * come.
 */
extern size_t find_doubtful_outage(const Clock *clock, const SampleGroup *group);

#endif
