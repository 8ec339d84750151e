/* Turns the rows and runs of a table of readings into samples, and refuses or notes the bad ones.
 */
#ifndef GPUSDTW_UNPACKING_H
#define GPUSDTW_UNPACKING_H

#include "pg/source/timed_table.h"
#include "pg/time/grouping.h"

/*
 * Gives its time to a sample that has its values. Returns false for a row that is not wanted, or is
 * a fault. A blank is a row that is no reading, whose time only a standing query needs.
 */
extern bool place_sample(const TimedTable *table, bool keeps_blanks, const SampleGroup *group,
                         NullableDatum time, Sample *sample);

/*
 * Fills the group from the runs of the grouping's current key. It resets the current memory
 * context, in which placing a time may allocate.
 */
extern void unpack_runs(TimedTable *table, bool keeps_blanks, Grouping *grouping,
                        SampleGroup *group);

#endif
