#include "cpu/base/cores.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINE_SIZE 64

/* Leaves the line empty if there is no such file. */
static char *
read_line(const char *folder, const char *name, char line[LINE_SIZE])
{
	char path[PATH_MAX + NAME_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	file = fopen(path, "re");
	if (file == NULL || fgets(line, LINE_SIZE, file) == NULL)
		line[0] = '\0';
	if (file != NULL)
		fclose(file);
	return line;
}

/* Version 2 has the quota and its period in one file. A group with no quota has "max" or -1. */
static double
quota_of_group(const char *folder, bool is_version_2)
{
	char line[LINE_SIZE];
	char *rest;
	double quota =
		strtod(read_line(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", line), &rest);

	if (quota <= 0)
		return INFINITY;
	return quota / strtod(is_version_2 ? rest : read_line(folder, "cpu.cfs_period_us", line), NULL);
}

/* A container may have its own group at the mount point, and none of the folders below that. */
static double
quota_of_lineage(const char *mount_point, const char *group, bool is_version_2)
{
	char folder[PATH_MAX];
	int top = snprintf(folder, sizeof(folder), "%s%s", mount_point, is_version_2 ? "" : "/cpu");
	double quota = INFINITY;

	snprintf(folder + top, sizeof(folder) - top, "%s/", group);
	for (char *slash; (slash = strrchr(folder + top, '/')) != NULL;)
	{
		*slash = '\0';
		quota = fmin(quota, quota_of_group(folder, is_version_2));
	}
	return quota;
}

static bool
names_cpu(char *controllers)
{
	while (controllers != NULL)
		if (strcmp(strsep(&controllers, ","), "cpu") == 0)
			return true;
	return false;
}

int
quota_cores(const char *groups_file, const char *mount_point)
{
	FILE *groups = fopen(groups_file, "re");
	double quota = INT_MAX;
	char line[PATH_MAX];

	if (groups == NULL)
		return INT_MAX;

	/* Each line is ID:CONTROLLERS:GROUP, and that of version 2 names no controllers. */
	while (fgets(line, sizeof(line), groups) != NULL)
	{
		char *rest = line;
		char *controllers;
		bool is_version_2;

		strsep(&rest, ":");
		controllers = strsep(&rest, ":");
		if (rest == NULL)
			continue;
		is_version_2 = controllers[0] == '\0';
		if (is_version_2 || names_cpu(controllers))
			quota = fmin(quota, quota_of_lineage(mount_point, strsep(&rest, "\n"), is_version_2));
	}
	fclose(groups);
	return (int) ceil(quota);
}

int
usable_cores(void)
{
	static atomic_int quota; /* read once, because the service asks at every job */
	cpu_set_t set;
	int cores = sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set) : CPU_SETSIZE;

	if (quota == 0)
		quota = quota_cores("/proc/self/cgroup", "/sys/fs/cgroup");
	return cores < quota ? cores : quota;
}
