/* The node that stands in for the Function Scan of a search function. */
#ifndef GPUSDTW_FUNCTION_NODE_H
#define GPUSDTW_FUNCTION_NODE_H

#include "nodes/extensible.h"

#define FUNCTION_NODE_NAME "gpusdtw Search Function"

extern const CustomScanMethods function_node_methods;

#endif
