#ifndef GPUSDTW_CORES_H
#define GPUSDTW_CORES_H

/* The cores that this process may run on, or fewer if its CPU quota pays for fewer. */
extern int usable_cores(void);

/*
 * The tightest CPU quota of a process's control groups and their ancestors, in cores, rounded up.
 * It is INT_MAX if there is none. `groups_file` is the process's /proc/PID/cgroup.
 */
extern int quota_cores(const char *groups_file, const char *mount_point);

#endif
