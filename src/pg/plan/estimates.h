#ifndef GPUSDTW_ESTIMATES_H
#define GPUSDTW_ESTIMATES_H

#include "nodes/supportnodes.h"

/* For any function with an argument k. Returns false to leave the estimate at its ROWS. */
extern bool estimate_rows(SupportRequestRows *request);

#endif
