#include "postgres.h"

#include "fmgr.h"

#include "pg/base/settings.h"
#include "pg/parallel/scan.h"
#include "pg/plan/node.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	define_settings();
	install_scan_node();
	install_shard_hook();
	install_nodes();
}
