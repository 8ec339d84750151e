/*
 * The tuning of subsequence search. No value here can change an answer, only the time that it
 * takes. What differs between devices is in their PruningCosts.
 */
#ifndef GPUSDTW_POLICY_H
#define GPUSDTW_POLICY_H

/* Repairing seams (subsequence.c) */

/* Nearly every seam of a steady signal closes within so many segments. */
#define FIRST_REPAIR_SEGMENTS 6

/* If seams stay open, each stretch of so many blocks gives a sighting. */
#define SIGHTED_BLOCKS 256

/* Deciding whether to prune (prune.c) */

/* A trial walks one stretch in so many, and only the first strips of a long query. */
#define TRIAL_PERIOD 128
#define LEAST_TRIAL_STRETCHES 8
#define MOST_TRIAL_STRIPS 32

/* A sample's limit is high. The final one leaves about this share of the work that it would. */
#define GUESS_OUTLOOK 0.6

/* A limit that stays above this share of the one before prunes little more than that did. */
#define TELLING_FALL 0.7

/* If this share of the trails stays unfinished once the limit has fallen, few cells are dead. */
#define MOST_UNFINISHED 0.05

/* However much an attempt has wasted, so many searches of its size make up for it. */
#define MOST_DEBT 5

/* Sampling the stream for a first limit (prune.c and spans.c) */

#define SAMPLE_SHARE (1.0 / 128)
#define MOST_SAMPLE_SHARE (1.0 / 16)
#define LEAST_SAMPLE_SPANS 8

/* Where each row has its own limit, the spans that the sample takes from it for each match. */
#define ROW_SAMPLE_SPANS 4

/* Walking (prune.c) */

/* Of the greatest variance of a strip. Anything from 0.03 to 0.6 does as well on ECG. */
#define TELLING_SHARE 0.25

/* The shares of a stretch's patches after which a walker gives up: in a trial, and afterwards. */
#define TRIAL_PATCHES 0.3
#define MOST_PATCHES 1.5

/* Each phase takes the stretches of every period up to one of these places. */
#define PHASE_PERIOD 32
#define PHASE_ENDS 1, 6, PHASE_PERIOD

/* Scoring the blocks that walks chose (spans.c) */

/* Longer spans waste less on their leads, and shorter ones keep a GPU's lanes equally busy. */
#define SPAN_LEADS 8

/* With many blocks left to trace, a probe of a few shows whether their leads were too short. */
#define MANY_BLOCKS 128
#define PROBED_BLOCKS 16
#define MOST_PROBED_SHARE 0.25
#define MOST_LEAD_GROWTH 4

_Static_assert(MOST_LEAD_GROWTH < SPAN_LEADS, "a span needs room for a block after its lead");

/* Tracing (select.c) */

/* What a sparse selection may trace beyond the stream's length, so that a short one has room. */
#define SPARE_TRACE_COLUMNS 1e5

/* Looking at this many candidates takes about as long as a round does on a GPU. */
#define LEAST_LOOKAHEAD 128

/* Window search (windows.c) */

/* Its phases take tiles as a walk's take stretches. */
#define WINDOW_PHASE_ENDS 1, 5, 14, PHASE_PERIOD

/* The limit is falling if a phase leaves less than this share of it. */
#define LEAST_PHASE_FALL 0.97

/*
 * The rest of the stream is one phase unless the sieve will keep more groups than this, for each
 * trace that the device runs at once.
 */
#define FALLING_PHASE_GROUPS 100
#define STEADY_PHASE_GROUPS 500

/* Aligning groups does not pay if it keeps more than this share of them, and a few more. */
#define MOST_ALIGNED_SHARE 0.7
#define TELLING_GROUPS 64

/* If the query's bound lets more than this share of the windows be aligned, seeds may do better. */
#define LOOSE_BOUND_SHARE 0.005

/* The first slice of a search for matches that cost nothing. */
#define LEAST_SLICE_BLOCKS 16

/* Seeds for its first limit (seeds.c) */

/* For each window of a group, since a smaller group's tile takes as long and covers less. */
#define SCOUTED_TILES 8

#define MOST_SCOUTING_PERIOD 128
#define SEEDS_PER_MATCH 4
#define LEAST_SEEDS 24

/* Where per_row limits the matches, a long row gets one more seed for so many samples. */
#define ROW_SAMPLES_PER_SEED 32768

#endif
