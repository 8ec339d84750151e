/*
 * What rounding to float32 does to a signal. Values such as counters, coordinates and epoch times
 * have a level that is far above their changes, and a float can lose the changes altogether.
 */
#ifndef GPUSDTW_ROUNDING_H
#define GPUSDTW_ROUNDING_H

#include <math.h>

#include "engine/base/job.h"

/*
 * For windows, a channel is scaled only if its deviations are all below this, and they then stay
 * below it. So a min_deviation of at least this chooses the same windows either way.
 */
#define LEAST_MIN_DEVIATION 1e-12

typedef struct Rounding
{
	bool is_levelled; /* the values were shifted and scaled, which normalizing will undo */
	bool is_lossy;    /* the shape is lost; only under 'none' */
	bool needs_level; /* likewise, or it is flat and has moved by a whole unit */
	bool is_coarse;   /* either of those, or some part of it may have lost its shape */
	int exponent;     /* of the power of two that they were scaled by; the last channel's */
} Rounding;

/*
 * `values` holds one channel of `exact`, rounded. If that has lost the shape, and the channel is
 * going to be normalized, this takes off its level and rounds it again. Gaps are skipped. It reads
 * only a few samples of an ordinary channel.
 */
extern Rounding keep_shape(const double *exact, float *values, size_t count,
                           Normalization normalization);

/* The same, but it reads every sample, and so finds a channel that is coarse only in part. */
extern Rounding keep_details(const double *exact, float *values, size_t count,
                             Normalization normalization);

/* A channel that need not be in memory all at once. */
typedef struct ExactChannel
{
	size_t count;
	const double *held; /* some of its values, from `first` on */
	size_t first;
	size_t held_count;
	void (*hold)(struct ExactChannel *channel, size_t at); /* NULL if all are held */

	/* It is rounded to the floats nearest to (value - level) * factor. */
	double level;
	double factor;
} ExactChannel;

/* The two steps of keep_shape. The first sets the level and the factor. */
extern Rounding choose_level(ExactChannel *channel, Normalization normalization);
extern void round_from_level(const double *exact, float *values, size_t count, double level,
                             double factor);

#define DETAIL_WIDTH 5

/* What keep_details adds, for a channel that has its level and factor, and comes in parts. */
typedef struct DetailScan
{
	const ExactChannel *channel;
	double joint[2 * (DETAIL_WIDTH - 1)];
	size_t count; /* of the last values, which are in the joint; 0 after a part that is skipped */
} DetailScan;

static inline DetailScan
details_begin(const ExactChannel *channel)
{
	return (DetailScan){channel, {NAN}, 1};
}

/* These return whether a detail is lost. The channel's end counts as a gap. */
extern bool scan_details(DetailScan *scan, const double *values, size_t count);

static inline bool
scan_gap(DetailScan *scan)
{
	return scan_details(scan, &(double){NAN}, 1);
}

/* As under 'none', but with the level and the factor that it has. */
extern Rounding judge_rounding(ExactChannel *channel);

/* The least and the greatest of some values, other than gaps. */
typedef struct ValueSpan
{
	double low;
	double high;
} ValueSpan;

#define EMPTY_SPAN ((ValueSpan){INFINITY, -INFINITY})

static inline ValueSpan
span_with(ValueSpan span, double value)
{
	return isfinite(value) ? (ValueSpan){Min(span.low, value), Max(span.high, value)} : span;
}

extern ValueSpan span_of(const double *values, size_t count);

/* Its point that is nearest to zero, or 0 if taking that off would gain no precision. */
extern double span_level(ValueSpan span);

/* Whether rounding is small in any channel that holds the value and has at least this range. */
extern bool is_wide(double range, double value);

/* Whether two values differ by more than the noise of float64. */
extern bool is_change(double from, double to);

/* For a series with one more channel. */
static inline Rounding
add_rounding(Rounding series, Rounding channel)
{
	return (Rounding){series.is_levelled || channel.is_levelled,
	                  series.is_lossy || channel.is_lossy,
	                  series.needs_level || channel.needs_level,
	                  series.is_coarse || channel.is_coarse, channel.exponent};
}

extern void warn_if_lossy(Rounding rounding, const char *subject);

#endif
