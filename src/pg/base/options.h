/* Checks the arguments that say what a search should return, and makes Options of them. */
#ifndef GPUSDTW_OPTIONS_H
#define GPUSDTW_OPTIONS_H

#include "engine/base/job.h"
#include "pg/base/arguments.h"
#include "pg/base/problem.h"

/* In the order of their enums. */
extern const char *const metric_words[];
extern const char *const normalization_words[];

/* With no bound at all: for a search of many rows by one query, and otherwise. */
#define DEFAULT_K 10
#define DEFAULT_SINGLE_K 1

/* In each, k and per_row may be 0. No Request is made of such options. */
extern Options subsequence_options(const Arguments *arguments, uint32 default_k);
extern Options label_options(const Arguments *arguments);
extern Options whole_options(const Arguments *arguments, uint32 default_k);

/* Whether the call has max_distance, or min_similarity, which stands for one. */
extern bool has_threshold(const Arguments *arguments);

typedef struct Weights
{
	uint32 count; /* 0 if the call has none */
	const double *list;
	double sum;
} Weights;

/* At least one is not 0, and each is in range. */
extern Weights weights_argument(const Arguments *arguments);

/* Fails unless there are no weights, or one for each channel. */
extern bool check_weight_count(const Weights *weights, uint32 channels, Problem *problem);

/* Raises an error if scaling a channel could change the windows that it chooses. */
extern void check_min_deviation(double deviation);

/* -Infinity if the call has none. */
extern double similarity_argument(const Arguments *arguments);

/* The multiple of a query's length, for a step between Options' first_scale and last_scale. */
extern double scale_of_step(int step);

extern double distance_of_cost(Metric metric, float cost);

/* The distance must be zero or more. */
extern float greatest_cost_within(Metric metric, double distance);

#endif
