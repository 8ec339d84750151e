#include "postgres.h"

#include <limits.h>

#include "utils/guc.h"

#include "cpu/base/cores.h"
#include "pg/base/settings.h"
#include "service/protocol.h"

int gpusdtw_device = DEVICE_AUTO;
char *gpusdtw_gpu_name;
int gpusdtw_max_cores;
bool gpusdtw_verify = false;
int gpusdtw_cache_size = -1;
bool gpusdtw_enable_nodes = true;
bool gpusdtw_enable_pruning = true;
bool gpusdtw_enable_index = true;

static const struct config_enum_entry device_words[] = {
	{"auto", DEVICE_AUTO, false}, {"cpu", DEVICE_CPU, false}, {"gpu", DEVICE_GPU, false}, {NULL}};

void
define_settings(void)
{
	DefineCustomEnumVariable("gpusdtw.device", "Chooses where searches run.",
	                         "With auto, large searches run on the GPU if there is one.",
	                         &gpusdtw_device, DEVICE_AUTO, device_words, PGC_USERSET, 0, NULL, NULL,
	                         NULL);
	DefineCustomStringVariable(
		"gpusdtw.gpu_name", "Chooses the GPU that the service uses.",
		"It is a name from gpusdtw_devices or a PCI address. Empty means the first GPU that works.",
		&gpusdtw_gpu_name, "", PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("gpusdtw.max_cores", "Sets the most CPU cores that one search may use.",
	                        "Parallel workers and the service's threads both count.",
	                        &gpusdtw_max_cores, Min(usable_cores(), MAX_CORES), 1, MAX_CORES,
	                        PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("gpusdtw.verify", "Checks the GPU's matches on the CPU.", NULL,
	                         &gpusdtw_verify, false, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("gpusdtw.cache_size", "Sets the GPU memory for rows already searched.",
	                        "-1 means a quarter of the GPU's memory, and 0 turns the cache off.",
	                        &gpusdtw_cache_size, -1, -1, INT_MAX, PGC_SIGHUP, GUC_UNIT_MB, NULL,
	                        NULL, NULL);
	DefineCustomBoolVariable("gpusdtw.enable_nodes", "Lets the planner use gpusdtw's own nodes.",
	                         "They run the searches of plain SQL in batches.",
	                         &gpusdtw_enable_nodes, true, PGC_USERSET, GUC_EXPLAIN, NULL, NULL,
	                         NULL);
	DefineCustomBoolVariable("gpusdtw.enable_pruning",
	                         "Lets a subsequence search skip what cannot hold a match.",
	                         "The results are the same without it.", &gpusdtw_enable_pruning, true,
	                         PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomBoolVariable("gpusdtw.enable_index", "Lets readings be read from a gpusdtw index.",
	                         "The results are the same without it.", &gpusdtw_enable_index, true,
	                         PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	MarkGUCPrefixReserved("gpusdtw");
}

void
set_for_nest_level(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}
