/* Describes each window of a profile job, and with warping each group of windows. */
#ifndef GPUSDTW_TABLE_BUILDER_H
#define GPUSDTW_TABLE_BUILDER_H

#include "engine/profile/window_table.h"

/* In the host's memory. No window has a nearest neighbour yet. */
extern WindowTable *window_table_build(const ProfileJob *job, Host *host);

#endif
