#include "engine/search/alerts.h"

#include "engine/norm/zscore.h"
#include "engine/search/trace.h"

static const Cell no_path = {INFINITY, 0};

/*
 * One column of the recurrence for limited warping. The kernels let a path start anywhere, and
 * choose among equal paths by their last step. The rule confines the starts and wants the earliest,
 * so the few columns around an alert are computed here, with the kernels' arithmetic.
 */
typedef struct Column
{
	Cell *best;
	Cell *paired;  /* the best whose last step is in both series */
	uint32_t live; /* every cell from this row on is above the bound */
} Column;

static uint32_t
longest_match(const AlertScan *scan)
{
	return has_windows(&scan->options) ? scan->point_count : 2 * scan->point_count - 1;
}

/* Of any match that ends at or after the position. */
static uint32_t
earliest_start(const AlertScan *scan, uint32_t position)
{
	return max_u32(position + 1, longest_match(scan)) - longest_match(scan);
}

static void
clear_column(const AlertScan *scan, Column *column)
{
	for (uint32_t row = 0; row < scan->point_count; row++)
		column->best[row] = column->paired[row] = no_path;
	column->live = 0;
}

static Cell
cheaper(Cell a, Cell b)
{
	return b.cost < a.cost || (b.cost == a.cost && b.start < a.start) ? b : a;
}

static Cell
penalized(const Options *options, Cell path)
{
	return (Cell){path.cost + options->penalty, path.start};
}

static float
add_cost(const AlertScan *scan, size_t channel, uint32_t row, uint32_t at, float cost)
{
	float difference =
		scan->points[channel * scan->point_count + row] - scan->samples[channel * scan->count + at];

	return scan->options.metric == METRIC_EUCLIDEAN ? fmaf(difference, difference, cost)
	                                                : cost + fabsf(difference);
}

/* As in the kernels, the channels after the first are summed apart, and added last. */
static Cell
extended(const AlertScan *scan, Cell path, uint32_t row, uint32_t at)
{
	float others = 0;

	for (size_t channel = 1; channel < scan->options.channels; channel++)
		others = add_cost(scan, channel, row, at, others);
	return (Cell){add_cost(scan, 0, row, at, path.cost) + others, path.start};
}

static bool
is_gap(const AlertScan *scan, uint32_t at)
{
	for (size_t channel = 0; channel < scan->options.channels; channel++)
		if (!is_sample(scan->samples[channel * scan->count + at]))
			return true;
	return false;
}

/* Moves the column on to the sample, and returns the best match that ends there. */
static Cell
advance_column(const AlertScan *scan, Host *host, Column *column, uint32_t at, bool may_start)
{
	const Options *options = &scan->options;
	uint32_t rows = min_u32(column->live + 2, scan->point_count);
	Cell diagonal = may_start ? (Cell){0, at} : no_path;

	host_check(host);
	column->live = 0;
	for (uint32_t row = 0; row < rows; row++)
	{
		Cell before = diagonal;

		if (row > 0)
			before = cheaper(before, cheaper(penalized(options, column->paired[row - 1]),
			                                 penalized(options, column->paired[row])));
		column->paired[row] = extended(scan, diagonal, row, at);
		diagonal = column->best[row];
		column->best[row] = extended(scan, before, row, at);
		if (column->best[row].cost <= options->max_cost)
			column->live = row + 1;
	}
	return column->best[scan->point_count - 1];
}

/*
 * Both return the first match that ends within the bound, or else one that ends at scan->count.
 * This one leaves the column at that end.
 */
static Match
first_warped(const AlertScan *scan, Host *host, Column *column, uint32_t from)
{
	uint32_t next = from;

	clear_column(scan, column);
	for (uint32_t end = from; end < scan->count; end++)
	{
		Cell path = no_path;

		/* That cost may be of a path that starts too early, so it is only a lower bound. */
		if (scan->costs[end] > scan->options.max_cost)
			continue;
		if (earliest_start(scan, end) > next)
		{
			clear_column(scan, column);
			next = earliest_start(scan, end);
		}
		for (; next <= end; next++)
			path = advance_column(scan, host, column, next, true);
		if (path.cost <= scan->options.max_cost)
			return (Match){.cost = path.cost, .start = path.start, .end = end};
	}
	return (Match){.end = scan->count};
}

static Match
first_window(const AlertScan *scan, uint32_t from)
{
	for (uint32_t end = from + scan->point_count - 1; end < scan->count; end++)
		if (scan->costs[end] <= scan->options.max_cost)
			return (Match){
				.cost = scan->costs[end], .start = earliest_start(scan, end), .end = end};
	return (Match){.end = scan->count};
}

/* Finds where the alignments that contain the position must stop, if that is known yet. */
static bool
find_reach(const AlertScan *scan, uint32_t position, uint32_t *stop)
{
	uint32_t furthest = position + longest_match(scan);

	*stop = position;
	while (*stop < min_u32(furthest, scan->count) && !is_gap(scan, *stop))
		(*stop)++;
	return *stop == furthest || *stop < scan->count || scan->is_complete;
}

static Match
best_containing(const AlertScan *scan, Host *host, Column *column, Match first, uint32_t stop)
{
	Match best = first;

	for (uint32_t end = first.end + 1; end < stop; end++)
	{
		Cell path = has_windows(&scan->options)
		                ? (Cell){scan->costs[end], earliest_start(scan, end)}
		                : advance_column(scan, host, column, end, false);

		if (path.cost < best.cost)
			best = (Match){.cost = path.cost, .start = path.start, .end = end};
	}
	return best;
}

/* For a match that ends at or after the position. */
static uint32_t
first_open_start(const AlertScan *scan, uint32_t from, uint32_t position)
{
	uint32_t least = max_u32(from, earliest_start(scan, position));

	while (position > least && !is_gap(scan, position - 1))
		position--;
	return max_u32(position, least);
}

bool
next_alert(const AlertScan *scan, Host *host, uint32_t *from, Match *alert)
{
	Cell *cells = host_allocate(host, scan->point_count, 2 * sizeof(Cell));
	Column column = {cells, cells + scan->point_count};
	Match first = has_windows(&scan->options) ? first_window(scan, *from)
	                                          : first_warped(scan, host, &column, *from);
	uint32_t stop = 0;
	bool is_settled = first.end < scan->count && find_reach(scan, first.end, &stop);

	HOST_ASSERT(host, has_windows(&scan->options) != (scan->options.warping == WARPING_LIMITED));
	if (is_settled)
		*alert = best_containing(scan, host, &column, first, stop);
	else
		*from = first_open_start(scan, *from, first.end);
	host_release(host, cells);
	return is_settled;
}
