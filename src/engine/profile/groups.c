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
bound_scores(const WindowTable *table, size_t group)
{
	const GroupTable *groups = &table->groups;
	size_t first = group * GROUP_WINDOWS;
	Extremes means = extremes_of(table->means + first);
	Extremes weights = extremes_of(table->weights + first);
	double mean = (means.least + means.most) / 2;
	double weight = (weights.least + weights.most) / 2;
	double distance =
		fmax(means.most - mean, mean - means.least) * weights.most * sqrt(table->length);
	double offset = 0;

	if (weights.most > MOST_DISPARITY * weights.least)
		return;
	lens_focus(&groups->lenses, group, mean, 1 / (weight * sqrt(table->length)));
	for (size_t window = first; window < first + GROUP_WINDOWS; window++)
		offset = fmax(offset, fabsf(table->lenses.offsets[window]));
	offset += fabsf(groups->lenses.offsets[group]);
	groups->slopes[group] = (float) (weights.most / weight - 1 + LENS_ERROR);
	groups->margins[group] = (float) (distance + LENS_ERROR * (1 + distance + offset));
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
		groups->margins[group] = INFINITY;
		if (compared == 0)
			groups->lenses.offsets[group] = INFINITY;
		else if (compared == GROUP_WINDOWS && table->is_normalized)
			bound_scores(table, group);
		else if (compared == GROUP_WINDOWS)
		{
			lens_focus(&groups->lenses, group, 0, 1);
			groups->margins[group] = 0;
		}
	}
}

static float *
deal_out(const WindowTable *table, const float *values, Host *host)
{
	float *dealt = allocate_zeros(host, table->groups.size, GROUP_WINDOWS * sizeof(float));

	for (uint32_t at = 0; at < table->size - TABLE_MARGIN; at++)
		dealt[dealt_place(&table->groups, 0, at)] = values[at];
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
	uint32_t size = divide_up(table->size, GROUP_WINDOWS) + TABLE_MARGIN;

	table->groups = (GroupTable){
		.count = divide_up(table->count, GROUP_WINDOWS),
		.size = size,
		.lenses = lenses_create(host, size),
		.slopes = allocate_zeros(host, size, sizeof(float)),
		.margins = allocate_zeros(host, size, sizeof(float)),
	};
	deal_out_values(table, host);
	spread_parts(host, describe_part, table, size, PART_GROUPS);
}
