#ifndef GPUSDTW_EXPLAIN_H
#define GPUSDTW_EXPLAIN_H

#include "commands/explain.h"
#include "nodes/execnodes.h"

/* ExplainCustomScan for both nodes. */
extern void explain_node(CustomScanState *scan, List *ancestors, ExplainState *es);

#endif
