#ifndef GPUSDTW_ACCESS_METHOD_H
#define GPUSDTW_ACCESS_METHOD_H

#include "utils/rel.h"

extern void install_index_hook(void);

/* Whether it is an index of ours that has pages. */
extern bool is_readings_index(Relation index);

#endif
