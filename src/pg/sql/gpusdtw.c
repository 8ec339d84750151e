#include "postgres.h"

#include "fmgr.h"

#include "pg/base/settings.h"
#include "pg/parallel/workers.h"
#include "pg/plan/hooks.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	define_settings();
	install_planner_hook();
	install_nodes();
}
