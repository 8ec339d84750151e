/* Gives a window search its first limits, from a few windows that look like the query. */
#ifndef GPUSDTW_SEEDS_H
#define GPUSDTW_SEEDS_H

#include "engine/search/witnesses.h"

/* The device must have planned the rival's scan, whose groups must have a core. */
extern void sow_witnesses(Witnesses *witnesses, const Rival *rival);

#endif
