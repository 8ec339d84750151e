#include "postgres.h"

#include "access/parallel.h"

#include "pg/base/version.h"
#include "pg/search/stamp.h"

#define STAMPED_FORMAT (UINT32_C(0x44540200) + (uint32) sizeof(size_t))

Stamp
own_stamp(void)
{
	return (Stamp){STAMPED_FORMAT, GPUSDTW_VERSION};
}

/* The bytes may come from any caller. */
static const char *
version_of(const void *bytes, size_t size)
{
	Stamp stamp = {0};
	size_t length;

	memcpy(&stamp, bytes, Min(size, sizeof(stamp)));
	stamp.version[sizeof(stamp.version) - 1] = '\0';
	length = strspn(stamp.version, "0123456789.-abcdefghijklmnopqrstuvwxyz");
	if (stamp.format != STAMPED_FORMAT || length == 0 || stamp.version[length] != '\0')
		return "of an unknown version or processor";
	return pstrdup(stamp.version);
}

static void
check_versions(const char *shard, const char *coordinator)
{
	if (strcmp(shard, coordinator) != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		        errmsg("the shard runs gpusdtw %s, but the coordinator runs gpusdtw %s", shard,
		               coordinator),
		        errhint("Install the same version on the coordinator and on every shard."));
}

void
check_coordinator_stamp(const void *bytes, size_t size)
{
	const char *sender = version_of(bytes, size);

	/* A session keeps its library through an upgrade, but its workers load the installed one. */
	if (IsParallelWorker() && strcmp(sender, GPUSDTW_VERSION) != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		        errmsg("this session runs gpusdtw %s, but gpusdtw %s is now installed", sender,
		               GPUSDTW_VERSION),
		        errhint("Reconnect to use the installed version."));
	check_versions(GPUSDTW_VERSION, sender);
}

void
check_shard_stamp(const void *bytes, size_t size)
{
	check_versions(version_of(bytes, size), GPUSDTW_VERSION);
}
