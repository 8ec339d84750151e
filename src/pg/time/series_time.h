/* series_time, the type of the times that functions return. */
#ifndef GPUSDTW_SERIES_TIME_H
#define GPUSDTW_SERIES_TIME_H

#include "fmgr.h"

/*
 * Turns a Location's time into a value of the call's result column, which is text if the catalog is
 * of an earlier release. It must follow InitMaterializedSRF. NULL gives 0.
 */
extern Datum returned_time(FunctionCallInfo fcinfo, int column, const char *time);

#endif
