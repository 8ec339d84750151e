#ifndef GPUSDTW_HOOKS_H
#define GPUSDTW_HOOKS_H

/* Makes the nodes known to the planner, and to parallel workers that are sent a plan. */
extern void install_nodes(void);

#endif
