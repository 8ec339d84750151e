/* The result of sdtw_agg: a jsonb array with an object for each match. */
#ifndef GPUSDTW_JSON_MATCHES_H
#define GPUSDTW_JSON_MATCHES_H

#include "utils/jsonb.h"

#include "pg/search/best_matches.h"

/* The least that a match takes in the array, beside its key: 9 entries, 4 names and 3 numbers. */
#define MIN_JSON_MATCH_BYTES 91

/* No jsonb value holds this many matches. */
#define TOO_MANY_FOR_JSON (JENTRY_OFFLENMASK / MIN_JSON_MATCH_BYTES + 1)

/* Makes it an error to add matches whose keys alone cannot fit, however many one batch brings. */
extern void json_limit_matches(BestMatches *best);

/* Raises an error if it is already certain that the result cannot fit. */
extern void json_check_room(const BestMatches *best);

/* Sorts the matches, which may be NULL. Raises the same error if they do not fit. */
extern Jsonb *json_of_matches(BestMatches *best);

#endif
