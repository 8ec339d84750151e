/* The arguments that say what a search should return. */
#ifndef GPUSDTW_ARGUMENTS_H
#define GPUSDTW_ARGUMENTS_H

#include "fmgr.h"
#include "utils/jsonb.h"

#include "engine/base/job.h"

/* With no bound at all: for a search of many rows by one query, and otherwise. */
#define DEFAULT_K 10
#define DEFAULT_SINGLE_K 1

#define ABSENT ((NullableDatum){0, true})

typedef struct Criteria
{
	Options options;
	float bound; /* the greatest cost within max_distance */
	bool chose_normalization;
	bool wants_nothing; /* k or per_row is 0 */
} Criteria;

/* `rest` is where normalization and the arguments after it begin. */
extern Criteria criteria_from_call(FunctionCallInfo fcinfo, int k, int rest, uint32 default_k);

/* For a call with only normalization, metric, penalty, radius and width, from `first` on. */
extern Criteria criteria_of_alignment(FunctionCallInfo fcinfo, int first);

/* The arguments of whole series, which `whole` has in this order. */
enum
{
	WHOLE_RADIUS,
	WHOLE_NORMALIZATION,
	WHOLE_METRIC,
	WHOLE_PENALTY
};

extern Criteria criteria_of_whole(const NullableDatum *whole, NullableDatum k,
                                  NullableDatum max_distance, uint32 default_k);

/* The options of sdtw_agg and of dtw_average. The object may be NULL. */
extern Criteria criteria_from_json(Jsonb *object, uint32 default_k);
extern Options average_options_from_json(Jsonb *object);

/* Returns the word's place in the list, which ends with NULL. Case does not matter. */
extern int choose_word(const char *argument, const char *word, const char *const *words);

/* Where an aggregate keeps its state. It is an error if the call is not an aggregate's. */
extern MemoryContext aggregate_context(FunctionCallInfo fcinfo);

extern double distance_of_cost(Metric metric, float cost);

#endif
