#ifndef GPUSDTW_EXPLAIN_H
#define GPUSDTW_EXPLAIN_H

#include "commands/explain.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

/* ExplainCustomScan for both nodes. */
extern void explain_node(CustomScanState *scan, List *ancestors, ExplainState *es);

#endif
