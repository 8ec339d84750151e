#ifndef GPUSDTW_FOREIGN_ERRORS_H
#define GPUSDTW_FOREIGN_ERRORS_H

#include "nodes/execnodes.h"

/* Makes the errors of each foreign scan in a plan that has started say which server it reads. */
extern void name_foreign_errors(PlanState *plan);

#endif
