/* Numeric arrays as series of float32, or as points of float64. */
#ifndef GPUSDTW_SERIES_H
#define GPUSDTW_SERIES_H

#include "utils/array.h"

#include "pg/base/problem.h"
#include "pg/base/rounding.h"

typedef struct Series
{
	ArrayType *array; /* or NULL, if it has only the values */
	float *values;    /* NULL unless they are floats that can be used where they are */
	uint32 channels;
	uint32 length;       /* of a channel */
	uint32 size;         /* of them all */
	const double *exact; /* NULL, or what `values` were rounded from */

	/* These are set by series_read. */
	bool has_underflow; /* a value too small for a float became 0 */
	bool has_gap;       /* only if the options are for whole series */
	Rounding rounding;  /* of any channel */
} Series;

extern bool is_number_type(Oid type);

/* Also true of a domain over one, and of an array of a domain. */
extern bool is_numeric_array_type(Oid type);

/* The same, as an error, for an argument of type "any". */
extern void check_series_type(Oid type, const char *hint);

/* Gives the same result as DatumGetArrayTypeP, and raises the same errors, but is faster. */
extern ArrayType *detoast_array(Datum array);

/* Detoasts the array, and checks its shape. */
extern bool series_open(Datum array, Series *series, Problem *problem);

/*
 * Writes the series' values, with NaN for a NULL. Fails if one is too large for a float. If the
 * options normalize, a channel may come without its level: see keep_shape.
 */
extern bool series_read(Series *series, const Options *options, float *values, Problem *problem);

/* For an array with no NULL. Fails if a double cannot hold a value, unless that only becomes 0. */
extern bool read_as_doubles(const ArrayType *array, uint32 count, double *values,
                            bool *has_underflow);

/*
 * The values of an open series, with NaN for a NULL. Returns NULL if a float cannot hold one,
 * unless it is lenient. Then a value that a double cannot hold either is given as the greatest that
 * can.
 */
extern const double *exact_values(const Series *series, bool is_lenient);

/* Whether an open series was stored as floats, and so was rounded before we saw it. */
extern bool series_has_reals(const Series *series);

/* Rounds one channel as series_read would, or raises an error about `subject`. */
extern Rounding round_channel(const double *exact, uint32 count, Normalization normalization,
                              const char *subject, float *values);

/*
 * Opens and reads it, for a caller that will normalize the values so, or raises an error about
 * `subject`. The second also warns if rounding loses the shape.
 */
extern float *series_read_under(Normalization normalization, Datum array, const char *subject,
                                Series *series);
extern float *series_values_under(Normalization normalization, Datum array, const char *subject,
                                  Series *series);

/* The same, for the values as they are, of a function's only series. */
#define series_values(array, series)                                                               \
	series_values_under(NORMALIZATION_NONE, array, "the series", series)

/*
 * Returns a real[] for the caller to fill, with room after it for a kernel to read a vector. It has
 * the channels and dimensions of `like`, or one of each for NULL.
 */
extern Series series_allocate(const Series *like, int64 length);

/* Writes each channel of the series' values at that length, by linear interpolation. */
extern void resample_channels(const Series *series, const float *values, int64 length,
                              float *result);

/* Not finite if there is a gap. */
extern float greatest_magnitude(const float *points, uint32 count);

/* Fails unless float32 can hold the squares of values up to this magnitude. */
extern bool check_magnitude(float magnitude, bool has_underflow, Problem *problem);

/* Below this, a Euclidean distance has a square that is near the least float. */
#define MIN_DISTANCE 1e-18

/* Whether the series' cost against zeros may underflow. It stops at the first ordinary value. */
extern bool is_too_small(Metric metric, const Series *series, const float *values);

/* Fails unless it is empty, or has as many channels as the series that `other` describes. */
extern bool check_channels(const Series *series, uint32 channels, const char *other,
                           Problem *problem);

/* For a value that a float cannot hold. */
extern const Problem problem_of_overflow;

/* For a magnitude above MAX_MAGNITUDE. The hint is NULL for the usual one. */
extern const Problem *problem_of_magnitude(const char *hint);

#define WEIGHTED_MAGNITUDE_HINT                                                                    \
	"Values count with their weights. Scale either down, or use normalization => 'zscore'."

#endif
