#ifndef GPUSDTW_DISCORDS_H
#define GPUSDTW_DISCORDS_H

#include "engine/profile/comparison.h"

/* Writes up to k in their order, and returns how many. */
extern uint32_t find_discords(Comparison *comparison, uint32_t k, WindowPair *discords);

#endif
