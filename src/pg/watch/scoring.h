/*
 * Rounds, normalizes and scores the final samples of a tail, on one core of this backend.
 *
 * The alerts must not depend on which rows one call happens to read. So keep_shape is asked about
 * each stretch that is normalized together, and never about the tail as a whole.
 */
#ifndef GPUSDTW_SCORING_H
#define GPUSDTW_SCORING_H

#include "engine/search/alerts.h"
#include "pg/search/request.h"
#include "pg/watch/tail.h"

/* The scan's samples begin at the tail's first. They are in the current memory context. */
extern AlertScan score_tail(const Request *request, const Tail *tail, Rounding *rounding);

#endif
