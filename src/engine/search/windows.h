/* 'window' and 'shape' search: a match is as long as the query, and is z-scored by its own samples.
 */
#ifndef GPUSDTW_WINDOWS_H
#define GPUSDTW_WINDOWS_H

#include "engine/search/window_methods.h"

/* Finds the matches of the run's next contest, and returns the number of its queries. */
extern uint32_t search_windows(Run *run, const WindowMethods *methods);

#endif
