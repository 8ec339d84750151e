/* Where a search's time went, and what it left out or could not compute exactly. */
#ifndef GPUSDTW_STATISTICS_H
#define GPUSDTW_STATISTICS_H

#include "pg/base/series.h"
#include "service/protocol.h"

#define GAP_HINT                                                                                   \
	"series_trim removes the gaps at the ends of a series, and series_fill fills those inside."

/* Readers count these, and the caller is told once. The first three count series. */
typedef struct Losses
{
	int64 with_gaps;       /* left out of a whole-series search */
	int64 lossy;           /* as in Rounding */
	int64 too_small;       /* for their distance to zeros to be computed */
	int64 overlapping;     /* samples that were left out of their chunks */
	int64 rounded_queries; /* not 0 if one that needs its level off was compared with a real[] */
} Losses;

/* The times are summed over all the processes that took part. */
typedef struct Statistics
{
	bool on_gpu; /* any part of it */
	char device[NAME_SIZE];
	int32 readers;
	int64 rows;
	int64 samples;
	int64 cache_hits;
	int64 index_rows; /* these two count the rows of a table of readings */
	int64 table_rows;
	double cells;
	double prunable_cells; /* of one channel, in the searches that count what they skip */
	double skipped_cells;  /* of those */
	double windows;
	double aligned_windows; /* those that no bound ruled out */
	uint32 longest_window;  /* these two are 0 unless windows were searched for in some series */
	uint32 longest_series;
	double read_seconds;
	double copy_seconds;
	double kernel_seconds;
	Losses losses;
	uint32 empty_channel; /* the first that is all gaps in some series, counted from 1; or 0 */
} Statistics;

extern void statistics_note_device(Statistics *statistics, bool on_gpu, const char *name);
extern void statistics_note_empty_channel(Statistics *statistics, uint32 channel);
extern void statistics_add(Statistics *total, const Statistics *part);

/* For a run over the same rows, whose readers and losses are not new ones. */
extern void statistics_add_run(Statistics *total, const Statistics *run);

/* Of the prunable cells, of which there must be some. */
extern double statistics_computed_share(const Statistics *statistics);

/*
 * Ends a call: makes these what gpusdtw_last_search() returns, warns of their losses, and says if
 * every series was too short for a window, or if one had an empty channel.
 */
extern void statistics_publish(const Statistics *statistics);

extern void warn_of_small_distances(void);

/* Returns NULL if there was none, or if another role ran it. */
extern const Statistics *statistics_of_last_search(void);

#endif
