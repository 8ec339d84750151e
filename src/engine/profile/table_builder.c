#include "engine/profile/table_builder.h"

#include <float.h>
#include <string.h>

#include "engine/base/parts.h"
#include "engine/base/weights.h"
#include "engine/profile/diagonal.h"
#include "engine/profile/groups.h"

#define UNIT_ROUNDOFF 0x1p-53
#define PART_SAMPLES (UINT32_C(1) << 20)
#define GOLDEN_SECTION 0.381966

typedef struct Builder
{
	const ProfileJob *job;
	WindowTable *table;
	double step_noise; /* squared, it bounds the relative error of a step along a diagonal */
	float gains[MAX_CHANNELS];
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
describe_step(const Builder *builder, size_t window, bool is_first, WindowMoments moments)
{
	WindowTable *table = builder->table;
	double entering = table->values[window + table->length - 1];
	double leaving = table->values[is_first ? window : window - 1];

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

/* For a window that is compared, with the moments of each channel. */
static void
weigh_window(const Builder *builder, size_t window, const WindowMoments *moments)
{
	WindowTable *table = builder->table;
	double energy = 0;

	for (uint32_t channel = 0; channel < table->channels; channel++)
	{
		size_t at = window_in_channel(table, window, channel);
		double gain = builder->gains[channel];
		double norm = table->is_normalized ? moments[channel].norm : 1;
		double deviation = table->is_normalized ? norm / sqrt(table->length) : 1;

		table->weights[at] = norm > 0 ? gain / norm : 0;
		energy += norm > 0 ? gain * gain : 0;
		if (table->radius > 0 && norm > 0)
			lens_focus(&table->lenses, at, table->means[at], deviation / gain);
		else if (table->radius > 0)
			table->lenses.offsets[at] = 0;
	}
	if (table->channels > 1 && table->is_normalized)
		table->biases[window] = (1 - energy) / 2;
}

/* Diagonals run on through the absent windows, so those are described too. */
static void
describe_windows(void *argument, size_t from, size_t to)
{
	const Builder *builder = argument;
	WindowTable *table = builder->table;
	const ProfileStretch *stretch = stretch_at(builder->job, from);
	WindowMoments moments[MAX_CHANNELS] = {{0}};

	for (size_t window = from; window < to; window++)
	{
		bool deviates = false;
		bool is_flat;

		stretch += window == stretch->start + stretch->length;
		for (uint32_t channel = 0; channel < table->channels; channel++)
		{
			size_t at = window_in_channel(table, window, channel);

			moments[channel] = measure(table->values + at, table->length);
			describe_step(builder, at, window == 0, moments[channel]);
			deviates |= moments[channel].norm / sqrt(table->length) >= stretch->min_deviation;
		}
		table->nearest[window] = NO_NEAREST;
		window_table_withdraw(table, window);
		if (window + table->length > stretch->start + stretch->length || !deviates)
			continue;
		is_flat = table->is_normalized && table->channels == 1 && moments[0].norm == 0;
		table->kinds[window] = is_flat ? WINDOW_FLAT : WINDOW_COMPARED;
		if (!is_flat)
			weigh_window(builder, window, moments);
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

	table->lenses = lenses_create(host, (size_t) table->size * table->channels);
	table->lows = envelope.lows;
	table->highs = envelope.highs;
	table->growth = rounding_growth(2.0 * table->length * (2 * table->channels - 1));
	table->stride = (uint32_t) (GOLDEN_SECTION * table->length);
	while (common_divisor(table->length, table->stride) != 1)
		table->stride++;
}

/* Raises each value to the greatest of it and the next MAX_LEAP_ROWS. A NaN counts as 0. */
static void
spread_peaks(double *values, size_t count, Host *host)
{
	for (size_t at = 0; at < count; at++)
		values[at] = values[at] > 0 ? values[at] : 0;
	for (size_t reach = 0, step = 1; reach < MAX_LEAP_ROWS; reach += step, step = reach)
	{
		for (size_t at = 0; at + step < count; at++)
			values[at] = values[at] > values[at + step] ? values[at] : values[at + step];
		host_check(host);
	}
}

static void
prepare_for_leaps(WindowTable *table, Host *host)
{
	size_t count = (size_t) table->size * table->channels;

	table->peak_weights =
		memcpy(host_allocate(host, count, sizeof(double)), table->weights, count * sizeof(double));
	spread_peaks(table->peak_weights, count, host);
	spread_peaks(table->noises, count, host);
}

/* Another process may change the job's gains meanwhile, so they are checked in the copy. */
static void
take_samples(Builder *builder, Host *host)
{
	const WindowTable *table = builder->table;
	const float *samples = builder->job->samples;
	size_t count = builder->job->shape.sample_count;

	for (uint32_t channel = 0; channel < table->channels; channel++)
	{
		float gain = table->channels > 1 ? samples[table->channels * count + channel] : 1;

		HOST_ASSERT(host, gain >= MIN_WEIGHT && gain <= 1);
		builder->gains[channel] = gain;
		memcpy(table->values + window_in_channel(table, 0, channel), samples + channel * count,
		       count * sizeof(float));
	}
}

WindowTable *
window_table_build(const ProfileJob *job, Host *host)
{
	const ProfileShape *shape = &job->shape;
	size_t size = shape->sample_count + TABLE_MARGIN;
	size_t planes = size * shape->channels;
	bool is_normalized = shape->normalization == NORMALIZATION_WINDOW;

	/* A step has about 20 roundings, and the error of a mean grows with the root of the length. */
	double step_error = (24 + sqrt(shape->length) / 4) * UNIT_ROUNDOFF;
	double tolerance =
		(2.0 * shape->length + 60 + 4 * shape->channels) * shape->channels * UNIT_ROUNDOFF;
	WindowTable *table = host_allocate(host, 1, sizeof(WindowTable));
	Builder builder = {job, table, sqrt(step_error)};

	*table = (WindowTable){
		.length = shape->length,
		.radius = shape->radius,
		.channels = shape->channels,
		.count = shape->sample_count - shape->length + 1,
		.size = size,
		.reference_start = shape->reference_start,
		.is_normalized = is_normalized,
		.grid = is_normalized ? COST_GRID : 0,
		.tolerance = tolerance,
		.values = allocate_zeros(host, planes, sizeof(float)),
		.kinds = allocate_zeros(host, size, sizeof(uint8_t)),
		.first_later = allocate_zeros(host, size, sizeof(uint32_t)),
		.next_candidate = allocate_zeros(host, size, sizeof(uint32_t)),
		.nearest = allocate_zeros(host, size, sizeof(Nearest)),
		.means = allocate_zeros(host, planes, sizeof(double)),
		.weights = allocate_zeros(host, planes, sizeof(double)),
		.rises = allocate_zeros(host, planes, sizeof(double)),
		.swings = allocate_zeros(host, planes, sizeof(double)),
		.noises = allocate_zeros(host, planes, sizeof(double)),
		.start_noise = tolerance / step_error,
		.half_per_sample = 0.5 / shape->length,
		.biases = shape->channels > 1 ? allocate_zeros(host, size, sizeof(double)) : NULL,
	};
	take_samples(&builder, host);
	if (table->radius > 0)
		prepare_for_warping(table, host);
	spread_parts(host, describe_windows, &builder, table->count,
	             PART_SAMPLES / (table->length * table->channels + 64));
	for (uint32_t window = table->count; window < table->size; window++)
		window_table_withdraw(table, window);
	if (table->channels > 1)
		prepare_for_leaps(table, host);
	find_first_later(job, table);
	find_next_candidates(table);
	if (table->radius > 0)
		describe_groups(table, host);
	return table;
}
