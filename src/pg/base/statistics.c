#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "pg/base/statistics.h"

static Statistics last_search;
static Oid last_searcher; /* not the caller, if it was in a SECURITY DEFINER function */

void
statistics_note_device(Statistics *statistics, bool on_gpu, const char *name)
{
	if (on_gpu || statistics->device[0] == '\0')
	{
		statistics->on_gpu = on_gpu;
		strlcpy(statistics->device, name, sizeof(statistics->device));
	}
}

void
statistics_note_empty_channel(Statistics *statistics, uint32 channel)
{
	if (channel > 0 && (statistics->empty_channel == 0 || channel < statistics->empty_channel))
		statistics->empty_channel = channel;
}

void
statistics_add(Statistics *total, const Statistics *part)
{
	statistics_note_device(total, part->on_gpu, part->device);
	statistics_note_empty_channel(total, part->empty_channel);
	total->readers += part->readers;
	total->rows += part->rows;
	total->samples += part->samples;
	total->cache_hits += part->cache_hits;
	total->index_rows += part->index_rows;
	total->table_rows += part->table_rows;
	total->cells += part->cells;
	total->prunable_cells += part->prunable_cells;
	total->skipped_cells += part->skipped_cells;
	total->windows += part->windows;
	total->aligned_windows += part->aligned_windows;
	total->longest_window = Max(total->longest_window, part->longest_window);
	total->longest_series = Max(total->longest_series, part->longest_series);
	total->read_seconds += part->read_seconds;
	total->copy_seconds += part->copy_seconds;
	total->kernel_seconds += part->kernel_seconds;
	total->losses.with_gaps += part->losses.with_gaps;
	total->losses.lossy += part->losses.lossy;
	total->losses.too_small += part->losses.too_small;
	total->losses.overlapping += part->losses.overlapping;
	total->losses.rounded_queries += part->losses.rounded_queries;
}

void
statistics_add_run(Statistics *total, const Statistics *run)
{
	Statistics before = *total;

	statistics_add(total, run);
	total->readers = Max(before.readers, run->readers);
	total->losses = (Losses){Max(before.losses.with_gaps, run->losses.with_gaps),
	                         Max(before.losses.lossy, run->losses.lossy),
	                         Max(before.losses.too_small, run->losses.too_small),
	                         Max(before.losses.overlapping, run->losses.overlapping),
	                         Max(before.losses.rounded_queries, run->losses.rounded_queries)};
}

double
statistics_computed_share(const Statistics *statistics)
{
	return 1 - statistics->skipped_cells / statistics->prunable_cells;
}

void
warn_of_small_distances(void)
{
	ereport(WARNING, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
	        errmsg("a distance below %g is out of range, and may be returned as 0", MIN_DISTANCE),
	        errhint("Scale the values up."));
}

static void
warn_of_losses(const Losses *losses)
{
	if (losses->with_gaps > 0)
		ereport(WARNING, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg_plural("%lld series is left out, because it has a gap",
		                      "%lld series are left out, because they have gaps", losses->with_gaps,
		                      (long long) losses->with_gaps),
		        errhint(GAP_HINT));
	if (losses->lossy > 0)
		warn_if_lossy((Rounding){.is_lossy = true},
		              psprintf("%lld series", (long long) losses->lossy));
	if (losses->rounded_queries > 0)
		ereport(
			WARNING, errcode(ERRCODE_WARNING),
			errmsg("the query is rounded to float32, as the series were when they were stored"),
			errdetail("That loses its changes, which are too small beside its values."),
			errhint("Store the series as float8, or subtract their level before you store them."));
	if (losses->too_small > 0)
		warn_of_small_distances();
	if (losses->overlapping > 0)
		ereport(
			WARNING, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg_plural("%lld sample is left out, because it overlaps an earlier chunk",
		                  "%lld samples are left out, because they overlap earlier chunks",
		                  losses->overlapping, (long long) losses->overlapping),
			errhint(
				"Check rate, and that key_column tells the recordings apart. Delete any chunk that is repeated."));
}

/*
 * A statement may make a call for each of its rows or groups, so it is told once. A worker cannot
 * know what it has been told, and leaves this to the leader.
 */
static bool
is_news(TimestampTz *told_statement)
{
	if (IsParallelWorker() || *told_statement == GetCurrentStatementStartTimestamp())
		return false;
	*told_statement = GetCurrentStatementStartTimestamp();
	return true;
}

static void
notice_short_series(const Statistics *statistics)
{
	static TimestampTz told_statement;

	if (statistics->longest_series >= statistics->longest_window || !is_news(&told_statement))
		return;
	ereport(
		NOTICE,
		errmsg("no series is long enough to hold a window of %u samples",
	           statistics->longest_window),
		errdetail("A match is as long as its query, and the longest series of this call has %u.",
	              statistics->longest_series),
		errhint(
			"Shorten the query with series_resample or a lower min_scale, or compare whole series with dtw_search. Except in sdtw_label, normalization => 'zscore' lets a match be shorter."));
}

static void
notice_empty_channel(uint32 channel)
{
	static TimestampTz told_statement;

	if (channel > 0 && is_news(&told_statement))
		ereport(NOTICE,
		        errmsg("channel %u of a series is all gaps, so that series cannot match", channel),
		        errhint("To leave the channel out, pass weights, with 0 in place %u.", channel));
}

void
statistics_publish(const Statistics *statistics)
{
	last_search = *statistics;
	last_searcher = GetUserId();
	warn_of_losses(&statistics->losses);
	notice_short_series(statistics);
	notice_empty_channel(statistics->empty_channel);
}

const Statistics *
statistics_of_last_search(void)
{
	return OidIsValid(last_searcher) && has_privs_of_role(GetUserId(), last_searcher) ? &last_search
	                                                                                  : NULL;
}
