/* The node that searches the series of its child's rows in batches. */
#ifndef GPUSDTW_SEARCH_NODE_H
#define GPUSDTW_SEARCH_NODE_H

#include "nodes/extensible.h"

#define SEARCH_NODE_NAME "gpusdtw Batched Search"

extern const CustomScanMethods search_node_methods;

#endif
