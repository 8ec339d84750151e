#ifndef GPUSDTW_ESTIMATES_H
#define GPUSDTW_ESTIMATES_H

#include "nodes/supportnodes.h"

/* A guess, for a search by distance alone. People choose a distance that few matches are within. */
#define USUAL_MATCHES_IN_RELATION 1000

/* For any function with an argument k. Returns false to leave the estimate at its ROWS. */
extern bool estimate_rows(SupportRequestRows *request);

#endif
