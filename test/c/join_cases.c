/* The epsilon join on every device, against the quadratic join. */
#include "join_cases.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cases.h"
#include "cpu/join/cpu_joiner.h"

#define MAX_CASE_POINTS 4096

typedef enum Cloud
{
	CLOUD_UNIFORM,
	CLOUD_LATTICE, /* on the edges of cells, with pairs at exactly epsilon */
	CLOUD_FAR,     /* the same near 1e9, where a dot product cancels */
	CLOUD_SKEWED,
	CLOUD_HUGE,   /* a few values, whose squares overflow */
	CLOUD_SPARSE, /* mostly zeros, so that the grid needs its slanting axis */
	CLOUD_EQUAL,
	CLOUD_KINDS
} Cloud;

typedef struct Trial
{
	JoinJob job;
	Joiner *joiner;
	const char *problem;
} Trial;

static bool is_pair[MAX_CASE_POINTS][MAX_CASE_POINTS];
static bool is_seen[MAX_CASE_POINTS][MAX_CASE_POINTS];
static uint32_t neighbours[MAX_CASE_POINTS];
static size_t pair_count;

/* Of each left point's pairs, in the order in which they came: here, and on the first device. */
static uint64_t hashes[MAX_CASE_POINTS];
static uint64_t first_hashes[MAX_CASE_POINTS];

static double
draw(Cloud cloud, uint32_t side)
{
	double fraction = (pick(1 << 30) + 1.0) / (1 << 30);

	switch (cloud)
	{
		case CLOUD_LATTICE:
			return pick(side);
		case CLOUD_FAR:
			return 1e9 + 0.1 * pick(side);
		case CLOUD_SKEWED:
			return pow(fraction, -4) * (pick(2) ? 1 : -1);
		case CLOUD_HUGE:
			return pick(side) == 0 ? 1.7e308 * (pick(3) - 1.0) : fraction;
		case CLOUD_SPARSE:
			return pick(30) == 0 ? side + 1e-9 * pick(3) : 0;
		case CLOUD_EQUAL:
			return 0.1;
		default:
			return fraction;
	}
}

static double
plain_distance(const double *a, const double *b, uint32_t dimensions)
{
	double sum = 0;

	for (uint32_t at = 0; at < dimensions; at++)
		sum += pow(a[at] - b[at], 2);
	return sqrt(sum);
}

static void
join_plainly(const JoinJob *join, double epsilon)
{
	size_t dimensions = join->shape.dimensions;

	pair_count = 0;
	for (uint32_t a = 0; a < join->shape.left_count; a++)
	{
		neighbours[a] = 0;
		for (uint32_t b = 0; b < right_count_of(&join->shape); b++)
		{
			is_pair[a][b] = plain_distance(join->left + a * dimensions,
			                               join->right + b * dimensions, dimensions) <= epsilon;
			neighbours[a] += is_pair[a][b];
			pair_count += is_pair[a][b] && (join->shape.right_count > 0 || a < b);
		}
	}
}

static bool
accept(const JoinShape *shape, PointPair pair)
{
	bool *seen;

	if (pair.left >= shape->left_count || pair.right >= right_count_of(shape) + shape->wants_counts)
		return false;
	hashes[pair.left] = 31 * hashes[pair.left] + pair.right + 1;
	if (shape->wants_counts)
		return hashes[pair.left] == neighbours[pair.left] + 1;
	if (is_triangular(shape) && pair.left >= pair.right)
		pair = (PointPair){pair.right, pair.left};
	seen = &is_seen[pair.left][pair.right];
	*seen = !*seen;
	return *seen && is_pair[pair.left][pair.right] &&
	       (shape->right_count > 0 || pair.left != pair.right);
}

static void
run_trial(void *argument)
{
	static PointPair pairs[JOIN_PIECE_PAIRS];
	Trial *trial = argument;
	const JoinShape *shape = &trial->job.shape;
	size_t total = 0;

	for (uint32_t a = 0; a < shape->left_count; a++)
		memset(is_seen[a], 0, right_count_of(shape));
	memset(hashes, 0, sizeof(hashes));
	join_begin(&trial->job, trial->joiner, &heap.host);
	for (uint32_t count;
	     (count = join_next(trial->joiner, &heap.host, pairs, JOIN_PIECE_PAIRS)) > 0;
	     total += count)
		for (uint32_t at = 0; at < count; at++)
			if (!accept(shape, pairs[at]))
				trial->problem = "a wrong or repeated result";
	if (total != (shape->wants_counts ? shape->left_count : pair_count))
		trial->problem = "a wrong number of results";
}

static void
check_subject(Subject *subject, JoinJob join, uint32_t number)
{
	Trial trial = {join, subject->library != NULL
	                         ? subject->library->create_joiner()
	                         : cpu_joiner_create(subject->kernels, &heap.host)};

	heap.host.threads = subject->threads;
	if (heap_host_try(&heap, run_trial, &trial) != FAILURE_NONE)
		trial.problem = heap.message;
	if (subject == subjects)
		memcpy(first_hashes, hashes, sizeof(hashes));
	if (trial.problem == NULL && memcmp(first_hashes, hashes, sizeof(hashes)) != 0)
		trial.problem = "another order than the first device's";
	if (!record_check(&subject->outcome, trial.problem == NULL) && subject->outcome.failures <= 3)
		printf("# join %u on %s, method %u: %s\n", number, subject->name, join.shape.method,
		       trial.problem);
	if (subject->library != NULL)
		subject->library->destroy_joiner(trial.joiner);
	heap_host_reset(&heap);
}

/* Epsilon is 0, or the distance of the nearest of some pairs. */
static double
choose_epsilon(const JoinJob *join, uint32_t tries)
{
	size_t dimensions = join->shape.dimensions;
	double epsilon = tries > 0 ? 1e150 : 0;

	while (tries-- > 0)
	{
		const double *a = join->left + pick(join->shape.left_count) * dimensions;
		const double *b = join->right + pick(right_count_of(&join->shape)) * dimensions;

		if (a != b)
			epsilon = fmin(epsilon, plain_distance(a, b, dimensions));
	}
	return epsilon;
}

static void
check_join(uint32_t number, Cloud cloud, JoinShape shape, uint32_t tries)
{
	uint32_t side = 2 + pick(20);
	double *points;
	JoinJob join;
	double epsilon;

	/* A plain distance costs far less for each dimension than a cell does. */
	if (!admit_case(shape.dimensions / 8.0 * shape.left_count * right_count_of(&shape)))
		return;
	points = calloc(join_bytes(&shape), 1);
	join = join_job_at(shape, points);
	for (size_t at = 0; at < join_bytes(&shape) / sizeof(double); at++)
		points[at] = draw(cloud, side);
	epsilon = choose_epsilon(&join, tries);
	join.shape.limit = join_limit(epsilon);
	join_plainly(&join, epsilon);
	for (int at = 0; at < subject_count; at++)
	{
		join.shape.method = JOIN_DIRECT;
		check_subject(&subjects[at], join, number);
		join.shape.method = JOIN_MATRIX;
		if (subjects[at].library != NULL && shape.left_count < 1000)
			check_subject(&subjects[at], join, number);
	}
	free(points);
}

void
test_joins(uint32_t cases)
{
	static const uint32_t dimensions[] = {1, 2, 2, 3, 4, 5, 8, 9, 17, 33};

	for (uint32_t number = 0; number < cases; number++)
	{
		begin_case(number + 9000000, 1);
		check_join(number, number % CLOUD_KINDS,
		           (JoinShape){0, dimensions[pick(10)], 1 + pick(pick(4) ? 70 : 400),
		                       pick(2) * pick(300), pick(3) == 0},
		           pick(4) * pick(40));
	}
	end_group("random joins");

	/* Enough points for several axes, launches and pieces; and the most dimensions. */
	for (uint32_t number = 0; number < min_u32(10, 2 * subject_count); number++)
		check_join(number, number % CLOUD_EQUAL,
		           (JoinShape){0, 2 + number / 2, MAX_CASE_POINTS - number, number % 3 / 2 * 3000,
		                       number % 4 == 3},
		           3000);
	check_join(10, CLOUD_EQUAL, (JoinShape){0, 2, 1500}, 0);
	check_join(11, CLOUD_UNIFORM, (JoinShape){0, MAX_DIMENSIONS, 70}, 20);
	for (uint32_t number = 12; number < 16; number++)
		check_join(number, CLOUD_SPARSE, (JoinShape){0, 100, 1200}, number % 2 * 30000);
	end_group("large joins");
}
