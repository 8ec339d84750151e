#include "engine/profile/groups.h"

#include "engine/base/parts.h"

#define PART_GROUPS 4096

/* Windows whose deviations differ by more than this factor have no use of a common lens. */
#define MOST_DISPARITY 16

/* Several times the relative error of two lenses and of a range's ends. */
#define LENS_ERROR 0x1p-19

typedef struct Extremes
{
	double least;
	double most;
} Extremes;

static Extremes
extremes_of(const double *values)
{
	Extremes extremes = {values[0], values[0]};

	for (int at = 1; at < GROUP_WINDOWS; at++)
		extremes = (Extremes){fmin(extremes.least, values[at]), fmax(extremes.most, values[at])};
	return extremes;
}

/*
 * A window's z-score is the group's, times the ratio of their weights, plus the distance between
 * their means. A lens is also off by a few roundings of its result and of its offset.
 */
static void
bound_scores(const WindowTable *table, size_t group, size_t first)
{
	const GroupTable *groups = &table->groups;
	Extremes means = extremes_of(table->means + first);
	Extremes weights = extremes_of(table->weights + first);
	double mean = (means.least + means.most) / 2;
	double weight = (weights.least + weights.most) / 2;
	double distance =
		fmax(means.most - mean, mean - means.least) * weights.most * sqrt(table->length);
	double offset = 0;

	/* A channel that is flat throughout needs no lens. */
	if (weights.most == 0)
		groups->margins[group] = 0;
	if (weights.most == 0 || weights.most > MOST_DISPARITY * weights.least)
		return;
	lens_focus(&groups->lenses, group, mean, 1 / (weight * sqrt(table->length)));
	for (size_t window = first; window < first + GROUP_WINDOWS; window++)
		offset = fmax(offset, fabsf(table->lenses.offsets[window]));
	offset += fabsf(groups->lenses.offsets[group]);
	groups->slopes[group] = (float) (weights.most / weight - 1 + LENS_ERROR);
	groups->margins[group] = (float) (distance + LENS_ERROR * (1 + distance + offset));
}

static void
describe_channel(const WindowTable *table, size_t group, size_t first, bool is_bounded)
{
	table->groups.margins[group] = INFINITY;
	if (is_bounded && table->is_normalized)
		bound_scores(table, group, first);
	else if (is_bounded)
	{
		lens_focus(&table->groups.lenses, group, 0, 1 / table->weights[first]);
		table->groups.margins[group] = 0;
	}
}

/* The samples of a window that is not compared could overflow a lens, so its group has no bound. */
static void
describe_part(void *argument, size_t from, size_t to)
{
	const WindowTable *table = argument;
	const GroupTable *groups = &table->groups;

	for (size_t group = from; group < to; group++)
	{
		size_t first = group * GROUP_WINDOWS;
		uint32_t compared = 0;

		for (size_t at = first; at < first + GROUP_WINDOWS && at < table->count; at++)
			compared += table->kinds[at] == WINDOW_COMPARED;
		if (compared == 0)
			groups->lenses.offsets[group] = INFINITY;
		for (uint32_t channel = 0; channel < table->channels; channel++)
			describe_channel(table, group_in_channel(groups, group, channel),
			                 window_in_channel(table, first, channel), compared == GROUP_WINDOWS);
	}
}

static float *
deal_out(const WindowTable *table, const float *values, Host *host)
{
	float *dealt = allocate_zeros(host, table->groups.size, GROUP_WINDOWS * sizeof(float));

	for (uint32_t channel = 0; channel < table->channels; channel++)
		for (uint32_t at = 0; at < table->size - TABLE_MARGIN; at++)
			dealt[dealt_place(&table->groups, group_in_channel(&table->groups, 0, channel), at)] =
				values[window_in_channel(table, at, channel)];
	host_check(host);
	return dealt;
}

static void
deal_out_values(WindowTable *table, Host *host)
{
	GroupTable *groups = &table->groups;
	Envelope envelope = envelope_of(table, group_band(table), host);

	groups->values = deal_out(table, table->values, host);
	groups->lows = deal_out(table, envelope.lows, host);
	groups->highs = deal_out(table, envelope.highs, host);
	host_release(host, envelope.lows);
	host_release(host, envelope.highs);
}

void
describe_groups(WindowTable *table, Host *host)
{
	uint32_t plane = divide_up(table->size, GROUP_WINDOWS) + TABLE_MARGIN;
	uint32_t size = plane * table->channels;

	table->groups = (GroupTable){
		.count = divide_up(table->count, GROUP_WINDOWS),
		.plane = plane,
		.size = size,
		.lenses = lenses_create(host, size),
		.slopes = allocate_zeros(host, size, sizeof(float)),
		.margins = allocate_zeros(host, size, sizeof(float)),
	};
	deal_out_values(table, host);
	spread_parts(host, describe_part, table, plane, PART_GROUPS);
}
