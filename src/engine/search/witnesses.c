#include "engine/search/witnesses.h"

#include <string.h>

#include "engine/base/radix_sort.h"

Witnesses
witnesses_create(const Rivals *rivals)
{
	const JobQuery *query = rivals->list->query;
	Witnesses witnesses = {limits_create(rivals->run, 0), rivals,
	                       .losing_rank = query->bound == 0 ? query->losing_rank : UNBOUNDED};

	witnesses.limits.are_certain = true;
	limits_divide_by_row(&witnesses.limits);
	return witnesses;
}

void
witnesses_release(Witnesses *witnesses)
{
	host_release(witnesses->limits.run->host, witnesses->last_columns);
	limits_release(&witnesses->limits);
}

bool
witnesses_can_tell(const Witnesses *witnesses)
{
	const Run *run = witnesses->limits.run;

	return witnesses->limits.of_rows != NULL ||
	       run->job->options.k <= 1 + run->stream.length / witnesses->rivals->shortest;
}

static bool
may_tell(float cost, float limit)
{
	return cost < limit || cost == 0;
}

void
witnesses_add(Witnesses *witnesses, Sighting window)
{
	if (may_tell(window.cost, limit_between(&witnesses->limits, window.column, window.column + 1)))
		limits_note(&witnesses->limits, window);
}

/* A block is left out if its cost may be of either of two rows. */
void
witnesses_add_block(Witnesses *witnesses, ScoredBlock block, uint32_t window_length)
{
	const Run *run = witnesses->limits.run;
	uint32_t end = (block.block + 1) * BLOCK_COLUMNS;
	uint32_t next_start;

	if (!may_tell(block.cost, witnesses->limits.highest))
		return;
	next_start = run->stream.row_starts[row_at(run, end - BLOCK_COLUMNS) + 1];
	if (next_start + window_length > end)
		witnesses_add(witnesses, (Sighting){block.cost, min_u32(end, next_start) - 1});
}

size_t
thin_sightings(const Witnesses *witnesses, Sighting *sightings, size_t count)
{
	const Run *run = witnesses->limits.run;
	uint32_t spacing = 2 * witnesses->rivals->longest + BLOCK_COLUMNS;
	uint32_t row_end = 0;
	size_t kept = 0;

	radix_sort_records(run->host, sightings, count, sizeof(Sighting), offsetof(Sighting, column));
	for (const Sighting *next = sightings; next < sightings + count; next++)
	{
		if (next->column >= row_end)
			row_end = run->stream.row_starts[row_at(run, next->column) + 1];
		else if (next->column - sightings[kept - 1].column < spacing)
		{
			if (next->cost >= sightings[kept - 1].cost)
				continue;
			kept--;
		}
		sightings[kept++] = *next;
	}
	return kept;
}

/* Sorting keeps the order of equals, so the witnesses of no cost come first, and by column. */
static void
settle_rows(Witnesses *witnesses)
{
	const Limits *limits = &witnesses->limits;
	const Job *job = limits->run->job;
	uint32_t *counts = create_row_counts(limits->run);

	if (witnesses->last_columns == NULL)
		witnesses->last_columns =
			memset(create_row_counts(limits->run), 0xFF, job->row_count * sizeof(uint32_t));
	for (size_t at = 0; at < limits->count && limits->sightings[at].cost == 0; at++)
	{
		uint32_t column = limits->sightings[at].column;
		uint32_t row = row_at(limits->run, column);

		if (++counts[row] != min_u32(job->options.k, job->options.per_row))
			continue;
		witnesses->last_columns[row] = min_u32(witnesses->last_columns[row], column);
		if (job->options.per_row >= job->options.k)
			witnesses->losing_rank = min_u32(witnesses->losing_rank, job->rows[row].rank + 1);
	}
	host_release(limits->run->host, counts);
}

void
witnesses_hear(Witnesses *witnesses)
{
	Limits *limits = &witnesses->limits;

	if (limits->count == witnesses->heard)
		return;
	limits->count = thin_sightings(witnesses, limits->sightings, limits->count);
	limits_tighten(limits, 1);
	while (limits->count > 0 && limits->sightings[limits->count - 1].cost > limits->highest)
		limits->count--;
	witnesses->heard = limits->count;
	if (limits->highest == 0)
		settle_rows(witnesses);
}

uint32_t
skip_settled_columns(const Witnesses *witnesses, uint32_t column)
{
	const Run *run = witnesses->limits.run;
	const Job *job = run->job;

	for (uint32_t row = row_at(run, column);
	     row < job->row_count &&
	     ((job->ranked && job->rows[row].rank >= witnesses->losing_rank) ||
	      (witnesses->last_columns != NULL && column > witnesses->last_columns[row]));)
		column = run->stream.row_starts[++row];
	return column;
}
