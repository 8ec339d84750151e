/*
 * A job is the unit of a search: some queries against one batch of rows.
 *
 * Options, Row, Part, JobQuery and Match also cross the service's socket, so they hold no pointers.
 */
#ifndef GPUSDTW_JOB_H
#define GPUSDTW_JOB_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_QUERY_LENGTH 65536
#define MAX_WHOLE_LENGTH (UINT32_C(1) << 27) /* more than an array holds */
#define MAX_CHANNELS 256

/* 'shape' compares windows at a resolution of at most this many points. */
#define SHAPE_POINTS 256

/* So many scales double a query's length, which may be from 1/32 to 32 times its own. */
#define SCALES_PER_DOUBLING 4
#define MOST_SCALE_STEPS (5 * SCALES_PER_DOUBLING)

/* Past this, a sum of squares could overflow float32. It also bounds the penalty. */
#define MAX_MAGNITUDE 1e14F

/* Below this, every square underflows and all alignments tie. */
#define MIN_QUERY_MAGNITUDE 1e-12F

#define MAX_JOB_SAMPLES (UINT32_C(1) << 29)
#define MAX_JOB_ROWS (UINT32_C(1) << 20)
#define MAX_JOB_MATCHES (UINT32_C(1) << 26)

#define UNBOUNDED UINT32_MAX
#define BY_QUERY UINT32_MAX
#define NO_ROW UINT32_MAX

typedef enum Metric
{
	METRIC_EUCLIDEAN,
	METRIC_MANHATTAN
} Metric;

typedef enum Normalization
{
	NORMALIZATION_NONE,
	NORMALIZATION_ZSCORE,
	NORMALIZATION_SLIDING,
	NORMALIZATION_WINDOW,
	NORMALIZATION_SHAPE
} Normalization;

/* Under limited warping, a step in one series alone must come straight after a step in both. */
typedef enum Warping
{
	WARPING_FREE,
	WARPING_LIMITED
} Warping;

typedef struct Options
{
	uint32_t metric;        /* a Metric */
	uint32_t normalization; /* a Normalization */
	float penalty;          /* the cost of a step off the diagonal: squared already, if need be */
	uint32_t k;             /* for each query; at least 1, or UNBOUNDED */
	uint32_t per_row;       /* at least 1, or UNBOUNDED */
	uint32_t channels;      /* of every row and query; each has all of one, and then the next */
	uint32_t width;         /* for sliding; at least 1, or BY_QUERY */
	uint32_t radius;        /* for windows, or BY_QUERY; for whole series, or UNBOUNDED */
	uint32_t is_whole;      /* each row is aligned end to end; only under none and zscore */
	float max_cost;         /* the greatest within max_distance: each query's bound starts there */
	uint32_t warping;       /* a Warping; free for windows and whole series, which have a radius */
	uint32_t is_exhaustive; /* a subsequence search does not prune */

	/* A request has each query at 2^(i/4) times its length, for every i from one to the other. */
	int32_t first_scale;
	int32_t last_scale;

	uint32_t gains_offset; /* in Job.points, after the queries (weights.h); 0 if there are none */
	float min_deviation;   /* that a window's points must have in some channel; or 0 */
} Options;

typedef struct Row
{
	uint32_t offset; /* in Job.samples; if the job has parts, the number of its first */
	uint32_t length; /* of a channel; at least 1 */
	uint32_t rank;   /* of its key within the job, if Job.ranked; equal keys share a rank */
} Row;

/* Some samples of an array. A spliced row is as many parts, in turn, as make up its length. */
typedef struct Part
{
	Row stored; /* the whole array */
	uint32_t skip;
	uint32_t length; /* at least 1 */
} Part;

/*
 * In window search, consecutive queries may form a contest: each match is the best, of any of them,
 * that shares no sample with an earlier one. The first is its leader. Then k, per_row and the
 * leader's bound and losing rank are those of the whole contest, and apply to multiplied costs.
 */
typedef struct JobQuery
{
	uint32_t offset; /* in Job.points */
	uint32_t length;
	float bound; /* no match that costs more is wanted; finite */

	/* In a ranked job with a bound of 0: rows of this rank or more lose the tie to earlier jobs. */
	uint32_t losing_rank;

	/* Only window search reads the rest. */
	uint32_t given_length; /* before it was resampled, which a radius in the options is for */
	float multiplier;      /* of its costs; positive and finite */
	uint32_t rival;        /* its place in its contest: 0 for a leader */
} JobQuery;

/* A row's place in a GPU's memory, where it stays between jobs. */
typedef struct Residence
{
	float *samples; /* NULL if it has none */
	bool filled;    /* if so, the row is not in Job.samples; if not, loading the job fills it */
} Residence;

typedef struct KeptChannel
{
	uint32_t number; /* in a stored array */
	float gain;
} KeptChannel;

typedef struct Job
{
	Options options;
	bool ranked;
	uint32_t query_count;
	uint32_t row_count;
	uint32_t sample_count;
	const JobQuery *queries;
	const Row *rows;
	const float *points;         /* finite, and normalized already */
	const float *samples;        /* as stored: anything that is not finite is a gap */
	const Residence *residences; /* one for each stored array, or NULL */

	/* If there are any, all the rows are spliced. Only a GPU takes such a job. */
	uint32_t part_count;
	const Part *parts;

	/* Only weigh_job sets these. The options' channels are then those that it has kept. */
	const KeptChannel *kept_channels;
	uint32_t dropped_channels; /* the stored arrays still have them */
} Job;

typedef struct Match
{
	uint32_t query;
	uint32_t row;
	float cost;
	uint32_t start; /* 0-based and inclusive, like end; both are 0 for a whole series */
	uint32_t end;
} Match;

typedef struct JobMatches
{
	/* Each contest's k best in the job, and any that tie with the last in all but their start. */
	Match *matches;
	uint32_t match_count;
	double skipped_cells; /* by pruning a subsequence search; of one channel */
	double windows;
	double aligned_windows; /* those that no bound ruled out */

	/* If either of these is set, the matches are void. */
	uint32_t row_out_of_range; /* the first with a sample above MAX_MAGNITUDE, or NO_ROW */
	bool needs_ranks;          /* rows tie for a last place: run the job again, ranked */
} JobMatches;

/* A job's stored arrays are its parts', or else its rows. */
static inline uint32_t
stored_count(const Job *job)
{
	return job->part_count > 0 ? job->part_count : job->row_count;
}

static inline const Row *
stored_array(const Job *job, uint32_t number)
{
	return job->part_count > 0 ? &job->parts[number].stored : &job->rows[number];
}

static inline KeptChannel
kept_channel(const Job *job, uint32_t channel)
{
	KeptChannel plain = {channel, 1};

	return job->kept_channels != NULL ? job->kept_channels[channel] : plain;
}

/* Whether a match is as long as the query, and is z-scored by its own samples. */
static inline bool
has_windows(const Options *options)
{
	return options->normalization == NORMALIZATION_WINDOW ||
	       options->normalization == NORMALIZATION_SHAPE;
}

/* The samples that each point stands for when windows are compared. */
extern uint32_t query_factor(const Options *options, uint32_t query_length);

extern uint32_t query_width(const Options *options, uint32_t query_length);
extern uint32_t query_radius(const Options *options, uint32_t query_length);

/* For a query that has its own length and costs, and no rival yet. */
static inline JobQuery
plain_query(uint32_t offset, uint32_t length, float bound)
{
	JobQuery query = {offset, length, bound, UNBOUNDED, length, 1, 0};

	return query;
}

/* The queries in the contest that the first of so many leads. */
extern uint32_t contest_size(const JobQuery *queries, uint32_t count);

/* That per_row allows a query, or UNBOUNDED. */
extern uint32_t most_matches_in_rows(const Job *job);

/* For what comes from another process, or from a caller. */
extern bool options_are_valid(const Options *options);
extern bool queries_are_valid(const JobQuery *queries, uint32_t count, const Options *options,
                              uint32_t point_count);

#endif
