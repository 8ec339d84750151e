#ifndef GPUSDTW_ADVICE_H
#define GPUSDTW_ADVICE_H

#include "pg/search/best_matches.h"

/* Gives a NOTICE if z-scoring has probably moved the query away from the matches it was meant for.
 */
extern void advise_on_normalization(NullableDatum query, BestRow row);

#endif
