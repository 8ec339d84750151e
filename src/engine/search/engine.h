/* Exact search of one job, on any device. */
#ifndef GPUSDTW_ENGINE_H
#define GPUSDTW_ENGINE_H

#include "engine/base/device.h"
#include "engine/base/host.h"

/* The job needs at least one row and one query. The matches are in the host's memory. */
extern JobMatches engine_run(const Job *job, Device *device, Host *host);

extern Stream stream_lay_out(const Job *job, Host *host);

#endif
