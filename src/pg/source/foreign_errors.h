#ifndef GPUSDTW_FOREIGN_ERRORS_H
#define GPUSDTW_FOREIGN_ERRORS_H

#include "nodes/execnodes.h"

/*
 * For a plan that has started and not yet run. Returns a context, for the caller to push, that
 * names the server of the foreign scan in which an error arises.
 */
extern ErrorContextCallback foreign_error_context(PlanState *plan);

#endif
