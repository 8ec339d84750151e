/*
 * One profile job in progress: the steps that lower the nearest neighbours in its table. Each hands
 * its work to the device in batches of some milliseconds, between which the job can be cancelled.
 */
#ifndef GPUSDTW_COMPARISON_H
#define GPUSDTW_COMPARISON_H

#include "engine/profile/pace.h"

/* Is told the share of a job that is done, which never falls. */
typedef void (*ShareReporter)(Host *host, double share);

typedef struct Comparison
{
	const ProfileJob *job;
	WindowTable *table;
	Profiler *profiler;
	Host *host;
	Pace sweep_pace;
	Pace align_pace;
	Pace scan_pace;
	Pace sieve_pace;
	Pace tile_pace;

	NeighbourScan *scans; /* the batch that is being filled */
	uint32_t scan_count;
	uint64_t scan_pairs;

	ShareReporter report; /* or NULL */
	double share;
	double stage_start;
	double stage_end;
} Comparison;

extern Comparison comparison_begin(const ProfileJob *job, Profiler *profiler, Host *host,
                                   ShareReporter report);

/* The next stage of the job ends at this share, and note_progress gives the share of the stage. */
extern void begin_stage(Comparison *comparison, double end_share);
extern void note_progress(Comparison *comparison, double share);

/* The share of the pairs of a window and a later neighbour whose first window is before this. */
extern double share_of_rows(const WindowTable *table, uint32_t end);

/*
 * Starts afresh, and gives a neighbour to every window that has one. With a radius of 0 it is the
 * nearest. Otherwise it is the Euclidean nearest, with its warped cost. It is a stage of its own.
 */
extern void find_first_neighbours(Comparison *comparison, double end_share);

/*
 * These two take a range of windows. The first offers each its later neighbours at their Euclidean
 * cost. The second offers each its neighbours that no device sees, because one of the two is flat.
 */
extern void sweep_windows(Comparison *comparison, uint32_t from, uint32_t to);
extern void offer_flat_pairs(Comparison *comparison, uint32_t from, uint32_t to);

/* Gives each pair its warped cost, and offers the neighbour to the window. */
extern void offer_warped_pairs(Comparison *comparison, WindowPair *pairs, uint32_t count);

/* Offers a window its neighbours within [from, to) at their warped costs, by finish_scans. */
extern void add_scan(Comparison *comparison, uint32_t window, uint32_t from, uint32_t to);
extern void finish_scans(Comparison *comparison);

/* These two copy the nearest neighbours to the device and back. The first also withdraws windows.
 */
extern void refresh_device(Comparison *comparison);
extern void collect_nearest(Comparison *comparison);

/* Takes what a method of the device returned, and also checks for a cancel. */
extern void check_device(const Comparison *comparison, bool succeeded);

static inline WindowPair
pair_with_nearest(const WindowTable *table, uint32_t window)
{
	Nearest nearest = table->nearest[window];

	return (WindowPair){window, nearest_window(nearest), nearest_cost(nearest)};
}

static inline bool
has_neighbour(const WindowTable *table, uint32_t window)
{
	return table->kinds[window] != WINDOW_ABSENT &&
	       nearest_window(table->nearest[window]) != NO_WINDOW;
}

#endif
