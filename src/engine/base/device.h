/*
 * What every algorithm needs from the hardware that runs its kernels: the job's rows, loaded and
 * normalized. Each algorithm declares its own table of methods, which all take a Device.
 *
 * Every method waits for its work, and returns false on a failure that `error` then describes.
 */
#ifndef GPUSDTW_DEVICE_H
#define GPUSDTW_DEVICE_H

#include "engine/base/stream.h"

typedef struct Device Device;
struct Device
{
	/*
	 * Normalizes the job's rows into the stream; window search reads them where they are. The job
	 * and the stream must outlive all calls until the next load. The job's width must not be
	 * BY_QUERY.
	 */
	bool (*load)(Device *device, const Job *job, const Stream *stream, uint32_t *row_out_of_range);

	/* The caller sets this if other jobs are running on the same hardware. */
	bool is_shared;

	const char *error;

	/* The time spent in copying rows to the device and costs back, since the last load began. */
	double copy_seconds;
};

#endif
