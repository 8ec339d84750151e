/* What the conditions of a choosing SELECT say about the matches that can pass them. */
#ifndef GPUSDTW_CHOICE_H
#define GPUSDTW_CHOICE_H

#include "pg/plan/recipe.h"

/* Fills in all but what depends on the LIMIT. The conditions are in the order of their tests. */
extern Choice choice_of(List *conditions, const Var *key, const Var *distance);

#endif
