#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"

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
statistics_add(Statistics *total, const Statistics *part)
{
	statistics_note_device(total, part->on_gpu, part->device);
	total->readers += part->readers;
	total->rows += part->rows;
	total->samples += part->samples;
	total->cache_hits += part->cache_hits;
	total->cells += part->cells;
	total->read_seconds += part->read_seconds;
	total->copy_seconds += part->copy_seconds;
	total->kernel_seconds += part->kernel_seconds;
}

void
statistics_publish(const Statistics *statistics)
{
	last_search = *statistics;
	last_searcher = GetUserId();
}

PG_FUNCTION_INFO_V1(gpusdtw_last_search);
Datum
gpusdtw_last_search(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	bool had_rows = last_search.device[0] != '\0';
	Datum values[] = {
		CStringGetTextDatum(last_search.on_gpu ? "gpu" : "cpu"),
		CStringGetTextDatum(last_search.device),
		Int32GetDatum(last_search.readers),
		Int64GetDatum(last_search.rows),
		Int64GetDatum(last_search.samples),
		Float8GetDatum(last_search.cells),
		Int64GetDatum(last_search.cache_hits),
		Float8GetDatum(1000 * last_search.read_seconds),
		Float8GetDatum(1000 * last_search.copy_seconds),
		Float8GetDatum(1000 * last_search.kernel_seconds),
	};
	bool nulls[lengthof(values)] = {!had_rows, !had_rows};

	InitMaterializedSRF(fcinfo, 0);
	if (OidIsValid(last_searcher) && has_privs_of_role(GetUserId(), last_searcher))
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	return (Datum) 0;
}
