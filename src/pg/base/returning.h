/* For a function that returns a set of rows, all at once. */
#ifndef GPUSDTW_RETURNING_H
#define GPUSDTW_RETURNING_H

#include "access/htup_details.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

/* It must follow InitMaterializedSRF. `nulls` may be NULL if there are none. */
static inline void
return_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
	static bool no_nulls[MaxTupleAttributeNumber];
	const ReturnSetInfo *caller = (ReturnSetInfo *) fcinfo->resultinfo;

	CHECK_FOR_INTERRUPTS();
	tuplestore_putvalues(caller->setResult, caller->setDesc, values,
	                     nulls != NULL ? nulls : no_nulls);
}

static inline Datum
text_or_nothing(const char *string)
{
	return string != NULL ? CStringGetTextDatum(string) : 0;
}

#endif
