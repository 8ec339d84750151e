/*
 * The kernel of the epsilon join. Points a and b are a pair if
 *
 *     (a[0] - b[0])^2 + (a[1] - b[1])^2 + ... <= limit
 *
 * The sum is in float64, in order of dimension and with no fused step, as join_job.h defines it.
 * Each lane holds a left point and meets every point of a right pack.
 */

typedef double Coordinates __attribute__((vector_size(sizeof(Floats)), may_alias));
typedef int64_t Hits __attribute__((vector_size(sizeof(Floats))));

#define PACK_VECTORS (PACK_POINTS / (LANES / 2))

/* So many at once keep the adders busy, and still fit in registers. */
#define GROUP_SUMS 8
#define GROUP_POINTS (GROUP_SUMS / PACK_VECTORS)

/* Sums only grow, so a group is dropped once they are all past the limit. */
#define DIMENSIONS_PER_CHECK 4

/* Adds the hits of the pack's points from `first` on. */
SPECIALIZED void
compare_group(const JoinShape *shape, const Coordinates *tile, const double *pack, int first,
              Hits *hits)
{
	Coordinates sums[GROUP_POINTS][PACK_VECTORS] = {{{0}}};

	for (size_t dimension = 0; dimension < shape->dimensions;)
	{
		size_t end = min_u32(dimension + DIMENSIONS_PER_CHECK, shape->dimensions);
		Hits signs = ~(Hits){0};

		for (; dimension < end; dimension++)
		{
			UNROLL
			for (int at = 0; at < GROUP_SUMS; at++)
			{
				Coordinates difference = tile[dimension * PACK_VECTORS + at % PACK_VECTORS] -
				                         pack[dimension * PACK_POINTS + first + at / PACK_VECTORS];

				sums[at / PACK_VECTORS][at % PACK_VECTORS] += difference * difference;
			}
		}

		/* A lane keeps its sign bit if all its sums are past the limit. */
		UNROLL
		for (int at = 0; at < GROUP_SUMS; at++)
			signs &= (Hits) (shape->limit - sums[at / PACK_VECTORS][at % PACK_VECTORS]);
		if (!any_set((Ints) (~signs & INT64_MIN) < 0))
			return;
	}
	UNROLL
	for (int at = 0; at < GROUP_SUMS; at++)
		hits[at % PACK_VECTORS] |= (sums[at / PACK_VECTORS][at % PACK_VECTORS] <= shape->limit) &
		                           INT64_C(1) << (first + at / PACK_VECTORS);
}

TARGET static bool
compare_packs(const JoinShape *shape, const double *tile, const double *pack, uint64_t *result)
{
	Hits hits[PACK_VECTORS] = {{0}};
	Hits all = {0};

	for (int first = 0; first < PACK_POINTS; first += GROUP_POINTS)
		compare_group(shape, (const Coordinates *) tile, pack, first, hits);
	UNROLL
	for (int at = 0; at < PACK_VECTORS; at++)
		all |= hits[at];
	__builtin_memcpy(result, hits, sizeof(hits));
	return any_set((Ints) all != 0);
}
