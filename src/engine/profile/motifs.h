#ifndef GPUSDTW_MOTIFS_H
#define GPUSDTW_MOTIFS_H

#include "engine/profile/comparison.h"

/* Writes up to k in their order, and returns how many. */
extern uint32_t find_motifs(Comparison *comparison, uint32_t k, WindowPair *motifs);

#endif
