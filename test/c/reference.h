/* Search as the manual defines it, written for plainness. It shares no code with the product. */
#ifndef GPUSDTW_REFERENCE_H
#define GPUSDTW_REFERENCE_H

#include "engine/base/job.h"

/* Scales the values by the window's mean and deviation, in two passes. */
extern void reference_zscore(const float *window, uint32_t width, const float *values,
                             uint32_t count, float *result);
extern void reference_slide(const float *values, uint32_t count, uint32_t width, float *result);

/*
 * One query's matches, in order, from float32 costs. After each match its row is searched again
 * from the start. `samples` stands for job->samples, normalized, and gets gaps at the matches.
 * The job's gains are applied here.
 */
extern uint32_t reference_search(const Job *job, uint32_t query, float *samples, Match *matches);

/* The path between the job's first query and row, from its last cell back. Returns its length. */
extern uint32_t reference_path(const Job *job, uint32_t (*path)[2], float *cost);

/* The least cost of any match in a series of one channel, in float64. */
extern double reference_best_cost(const Options *options, const float *points, uint32_t point_count,
                                  const float *samples, uint32_t sample_count);

/* By cost, rank, end and start. */
extern int reference_compare(const Job *job, const Match *a, const Match *b);

/* The samples in each of a window's blocks. */
extern uint32_t reference_factor(const Options *options, uint32_t length);

/* Of `count` blocks, with sums about the first and in order, as the product fixes them. */
extern void reference_zscore_window(const float *values, uint32_t count, uint32_t factor,
                                    float *result);

#endif
