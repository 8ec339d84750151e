#ifndef GPUSDTW_SETTINGS_H
#define GPUSDTW_SETTINGS_H

typedef enum DeviceSetting
{
	DEVICE_AUTO,
	DEVICE_CPU,
	DEVICE_GPU
} DeviceSetting;

extern int gpusdtw_device;
extern char *gpusdtw_gpu_name;
extern int gpusdtw_max_cores;
extern bool gpusdtw_verify;
extern int gpusdtw_cache_size;
extern bool gpusdtw_enable_nodes;
extern bool gpusdtw_enable_pruning;
extern bool gpusdtw_enable_index;

extern void define_settings(void);

/* Changes one of PostgreSQL's settings until the current GUC nest level ends. */
extern void set_for_nest_level(const char *name, const char *value);

#endif
