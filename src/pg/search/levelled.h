/*
 * Searches a series that one rounding cannot serve, because the levels to take off it depend on the
 * query. Those follow from the query and the series alone, so no answer depends on the other rows.
 * Such a series is never batched or cached: it is searched at once, on this process's core.
 */
#ifndef GPUSDTW_LEVELLED_H
#define GPUSDTW_LEVELLED_H

#include "pg/search/best_matches.h"
#include "pg/source/piece.h"

/* Its maker sets the first four members. */
typedef struct Leveller
{
	const Request *request;
	KeyType key_type;
	BestMatches *best;
	BackendHost memory;
	struct SearchDevice *cpu;
	bool has_met_reals; /* so the source holds nothing finer than a float */
} Leveller;

/* Whether a query may need the exact values of any row, so that the cache cannot stand in for one.
 */
static inline bool
needs_exact_rows(const Leveller *leveller)
{
	return leveller->request->needs_levels && !leveller->has_met_reals;
}

/*
 * Adds the piece's matches, or returns false if a batch can take it. `rounded` has the values that
 * a batch would get, and is NULL for a recording.
 */
extern bool search_levelled(Leveller *leveller, const Piece *piece, const float *rounded);

#endif
