/*
 * The rule by which a standing query reports each occurrence once, after SPRING (Sakurai, Faloutsos
 * and Yamamuro 2007).
 *
 * Of the alignments that start at or after some sample, take the first position at which one ends
 * within the bound. The alert is the best of those that contain that position; ties go by end, and
 * then by start. A match has a bounded length, so the rule looks only that far ahead and back.
 */
#ifndef GPUSDTW_ALERTS_H
#define GPUSDTW_ALERTS_H

#include "engine/base/host.h"
#include "engine/base/job.h"

/* A query, and the final samples of one series. Each has all of one channel, and then the next. */
typedef struct AlertScan
{
	Options options; /* for windows, or else for limited warping; max_cost is the bound */
	const float *points;
	uint32_t point_count; /* of a channel, like count */

	const float *samples; /* normalized, unless for windows; +Infinity in a gap */
	const float *costs;   /* of the best alignment that ends at each, if that is within the bound */
	uint32_t count;
	bool is_complete; /* no alignment can go on past the last sample */
} AlertScan;

/*
 * Finds the next alert that starts at *from or later. If more samples could still bring or change
 * one, it returns false, and raises *from to the first sample at which that one could start.
 */
extern bool next_alert(const AlertScan *scan, Host *host, uint32_t *from, Match *alert);

#endif
