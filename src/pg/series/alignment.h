/* The warping path of a match, traced again from its positions under the options of its search. */
#ifndef GPUSDTW_ALIGNMENT_H
#define GPUSDTW_ALIGNMENT_H

#include "cpu/search/pair.h"
#include "pg/search/request.h"

typedef struct Alignment
{
	const JobQuery *query; /* at the match's scale */
	uint32 factor;         /* the samples that each aligned point is the mean of */
	int64 start;           /* of the match's samples, which are [start, end) */
	int64 end;
	WarpingPath path; /* among the aligned points */
	double distance;
} Alignment;

/* A series as a search for one query compares it, but for what depends on the match. */
typedef struct Aligner
{
	const Request *request;
	const Series *series;
	const float *values;
	ExactSeries exact; /* without values, unless a window may need its own level taken off */
} Aligner;

/* For a series that has been read, whose values it normalizes in place. */
extern Aligner aligner_create(const Request *request, const Series *series, float *values);

/* Returns NULL, or a sentence that says why no match could have those samples. */
extern const char *align_match(const Aligner *aligner, int64 start, int64 end,
                               Alignment *alignment);

/* Both of those for start_pos and end_pos, with an error if no match could have them. */
extern Alignment align_arguments(const Request *request, const Arguments *arguments,
                                 const Series *series, float *values);

/* For a call with a query, a series and a match's positions. Returns NULL if one is NULL. */
extern const Request *request_for_alignment(const Arguments *arguments);

/* An aligned point stands for the middle sample of its block, or the earlier of two. */
static inline uint32
middle_sample(const Alignment *alignment, int32 point)
{
	return point * alignment->factor + (alignment->factor - 1) / 2;
}

/* These are 0-based. A point of a resampled query may lie between two of those that were given. */

static inline double
place_in_query(const Alignment *alignment, Place cell)
{
	const JobQuery *query = alignment->query;

	return (double) middle_sample(alignment, cell.point) * (query->given_length - 1) /
	       Max(query->length - 1, 1);
}

static inline int32
nearest_in_query(const Alignment *alignment, Place cell)
{
	return (int32) (place_in_query(alignment, cell) + 0.5);
}

static inline int64
place_in_series(const Alignment *alignment, Place cell)
{
	return alignment->start + middle_sample(alignment, cell.sample);
}

#endif
