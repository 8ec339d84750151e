/* The memory that jobs have freed. It is kept for the next job, but not for long. */
#ifndef GPUSDTW_SPARE_MEMORY_H
#define GPUSDTW_SPARE_MEMORY_H

#include <stdbool.h>

/* Call it before any other thread starts. Returns false if it cannot start its own. */
extern bool spare_memory_start(void);

#endif
