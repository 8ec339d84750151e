#include "engine/profile/table_builder.h"

#include <float.h>
#include <string.h>

#include "engine/base/parts.h"
#include "engine/profile/groups.h"

#define UNIT_ROUNDOFF 0x1p-53
#define PART_SAMPLES (UINT32_C(1) << 20)
#define GOLDEN_SECTION 0.381966

typedef struct Builder
{
	const ProfileJob *job;
	WindowTable *table;
	double step_noise; /* squared, it bounds the relative error of a step along a diagonal */
} Builder;

typedef struct WindowMoments
{
	double mean;
	double residue; /* what rounding took from the mean */
	double norm;    /* about the mean; 0 exactly if all values are equal */
} WindowMoments;

/* Two passes, so that nothing cancels and a spike spoils no window but its own. */
static WindowMoments
measure(const float *values, size_t length)
{
	size_t whole = length - length % WINDOW_SLOTS;
	double sums[WINDOW_SLOTS] = {0};
	double residues[WINDOW_SLOTS] = {0};
	double squares[WINDOW_SLOTS] = {0};
	double mean;

	for (size_t at = 0; at < whole; at += WINDOW_SLOTS)
		for (size_t slot = 0; slot < WINDOW_SLOTS; slot++)
			sums[slot] += values[at + slot];
	for (size_t at = whole; at < length; at++)
		sums[at - whole] += values[at];
	mean = sum_of_slots(sums) / (double) length;

	for (size_t at = 0; at < whole; at += WINDOW_SLOTS)
		for (size_t slot = 0; slot < WINDOW_SLOTS; slot++)
		{
			residues[slot] += values[at + slot] - mean;
			squares[slot] += (values[at + slot] - mean) * (values[at + slot] - mean);
		}
	for (size_t at = whole; at < length; at++)
	{
		residues[at - whole] += values[at] - mean;
		squares[at - whole] += (values[at] - mean) * (values[at] - mean);
	}
	return (WindowMoments){mean, sum_of_slots(residues) / (double) length,
	                       sqrt(sum_of_slots(squares))};
}

static void
describe_step(const Builder *builder, size_t window, WindowMoments moments)
{
	WindowTable *table = builder->table;
	double entering = table->values[window + table->length - 1];
	double leaving = table->values[window > 0 ? window - 1 : 0];

	if (!table->is_normalized)
	{
		table->rises[window] = entering;
		table->swings[window] = leaving;
		return;
	}
	table->means[window] = moments.mean;
	table->rises[window] = (entering - leaving) / 2;
	table->swings[window] = (entering - moments.mean) + (leaving - moments.mean) -
	                        2 * moments.residue + (entering - leaving) / table->length;
	table->noises[window] = builder->step_noise * (moments.norm + fabs(leaving - moments.mean));
}

/* Diagonals run on through the absent windows, so those are described too. */
static void
describe_windows(void *argument, size_t from, size_t to)
{
	const Builder *builder = argument;
	WindowTable *table = builder->table;
	const ProfileStretch *stretch = stretch_at(builder->job, from);

	for (size_t window = from; window < to; window++)
	{
		WindowMoments moments = measure(table->values + window, table->length);

		stretch += window == stretch->start + stretch->length;
		describe_step(builder, window, moments);
		table->nearest[window] = NO_NEAREST;
		window_table_withdraw(table, window);
		if (window + table->length > stretch->start + stretch->length ||
		    !(moments.norm / sqrt(table->length) >= stretch->min_deviation))
			continue;
		table->kinds[window] =
			table->is_normalized && moments.norm == 0 ? WINDOW_FLAT : WINDOW_COMPARED;
		if (table->kinds[window] == WINDOW_FLAT)
			continue;
		table->weights[window] = table->is_normalized ? 1 / moments.norm : 1;
		if (table->radius > 0)
			lens_focus(&table->lenses, window, table->means[window],
			           table->is_normalized ? moments.norm / sqrt(table->length) : 1);
	}
}

static void
find_first_later(const ProfileJob *job, WindowTable *table)
{
	const ProfileStretch *own = job->stretches;
	const ProfileStretch *later = own;
	const ProfileStretch *last = own + job->shape.stretch_count - 1;

	for (uint32_t window = 0; window < table->count; window++)
	{
		uint64_t place;
		uint64_t first;

		own += window == own->start + own->length;
		place = own->place + (window - own->start);

		/* The absent windows before a stretch that goes on from this one must not run ahead of it.
		 */
		if (own < last && own[1].place < place)
			place = own[1].place;
		place += job->shape.exclusion + UINT64_C(1);
		while (later < last && (later->place + later->length <= place || later[1].place <= place))
			later++;
		first = later->start + (place > later->place ? place - later->place : 0);
		table->first_later[window] = table->reference_start > 0 ? table->reference_start
		                             : first < table->count     ? (uint32_t) first
		                                                        : table->count;
	}
}

static void
find_next_candidates(WindowTable *table)
{
	uint32_t next = table->count;

	for (uint32_t window = table->size; window-- > 0;)
	{
		if (table->kinds[window] == WINDOW_COMPARED && window >= table->reference_start)
			next = window;
		table->next_candidate[window] = next;
	}
}

static uint32_t
common_divisor(uint32_t a, uint32_t b)
{
	for (uint32_t rest; b > 0; a = b, b = rest)
		rest = a % b;
	return a;
}

static void
prepare_for_warping(WindowTable *table, Host *host)
{
	Envelope envelope = envelope_of(table, window_band(table), host);

	table->lenses = lenses_create(host, table->size);
	table->lows = envelope.lows;
	table->highs = envelope.highs;
	table->growth = rounding_growth(2.0 * table->length);
	table->stride = (uint32_t) (GOLDEN_SECTION * table->length);
	while (common_divisor(table->length, table->stride) != 1)
		table->stride++;
}

WindowTable *
window_table_build(const ProfileJob *job, Host *host)
{
	const ProfileShape *shape = &job->shape;
	size_t size = shape->sample_count + TABLE_MARGIN;
	bool is_normalized = shape->normalization == NORMALIZATION_WINDOW;

	/* A step has about 20 roundings, and the error of a mean grows with the root of the length. */
	double step_error = (24 + sqrt(shape->length) / 4) * UNIT_ROUNDOFF;
	double tolerance = (2.0 * shape->length + 64) * UNIT_ROUNDOFF;
	WindowTable *table = host_allocate(host, 1, sizeof(WindowTable));

	*table = (WindowTable){
		.length = shape->length,
		.radius = shape->radius,
		.count = shape->sample_count - shape->length + 1,
		.size = size,
		.reference_start = shape->reference_start,
		.is_normalized = is_normalized,
		.grid = is_normalized ? COST_GRID : 0,
		.tolerance = tolerance,
		.values = allocate_zeros(host, size, sizeof(float)),
		.kinds = allocate_zeros(host, size, sizeof(uint8_t)),
		.first_later = allocate_zeros(host, size, sizeof(uint32_t)),
		.next_candidate = allocate_zeros(host, size, sizeof(uint32_t)),
		.nearest = allocate_zeros(host, size, sizeof(Nearest)),
		.means = allocate_zeros(host, size, sizeof(double)),
		.weights = allocate_zeros(host, size, sizeof(double)),
		.rises = allocate_zeros(host, size, sizeof(double)),
		.swings = allocate_zeros(host, size, sizeof(double)),
		.noises = allocate_zeros(host, size, sizeof(double)),
		.start_noise = tolerance / step_error,
		.half_per_sample = 0.5 / shape->length,
	};
	memcpy(table->values, job->samples, shape->sample_count * sizeof(float));
	if (table->radius > 0)
		prepare_for_warping(table, host);
	spread_parts(host, describe_windows, &(Builder){job, table, sqrt(step_error)}, table->count,
	             PART_SAMPLES / (table->length + 64));
	for (uint32_t window = table->count; window < table->size; window++)
		window_table_withdraw(table, window);
	find_first_later(job, table);
	find_next_candidates(table);
	if (table->radius > 0)
		describe_groups(table, host);
	return table;
}
