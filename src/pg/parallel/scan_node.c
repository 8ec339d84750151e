/*
 * The search functions' reader: a node at the top of a SELECT of keys and series. The statement's
 * parameter is the request. Each reader returns its best matches, as one bytea. The node's detail
 * says whether the rows are only those of some keys.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/guc.h"

#include "pg/base/settings.h"
#include "pg/client/launcher.h"
#include "pg/parallel/scan.h"

#define NODE_NAME "gpusdtw Scan"

/* The child's columns. */
#define KEY_OF_CHILD 1
#define SERIES_OF_CHILD 2

typedef struct ScanReader
{
	Reader reader;
	BestMatches *best; /* NULL until the rows have been searched */
	bool has_returned;
} ScanReader;

/* What the planner's hook needs to know of a statement. */
typedef struct Readers
{
	const NodeKind *kind;
	int detail;
	Bulk bulk;
} Readers;

/* A worker's library may be of another version than the leader's. */
static const Request *
request_of(const EState *estate)
{
	const Request *request = (Request *) DatumGetPointer(estate->es_param_list_info->params->value);

	request_check(request);
	return request;
}

static bool
search_child(Reader *reader, bool relies_on_cache)
{
	const Request *request = request_of(reader->scan.ss.ps.state);
	ExprContext *context = reader->scan.ss.ps.ps_ExprContext;
	TupleDesc columns = ExecGetResultType(outerPlanState(reader));
	BestMatches *best = best_matches_create(request);
	Search *search = search_begin(
		request, key_type_of(TupleDescAttr(columns, KEY_OF_CHILD - 1)->atttypid), best);
	bool may_go_on = !relies_on_cache || search_rely_on_cache(search);
	TupleTableSlot *row;
	NullableDatum series;

	best->byte_limit = (size_t) work_mem * 1024;
	best->shared = reader_cutoffs(reader);
	while (may_go_on && !best->overflowed && (row = reader_next_row(reader, &series)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
		Piece piece = piece_of_array((RowKey){0}, series);

		piece.key.value.value = slot_getattr(row, KEY_OF_CHILD, &piece.key.value.isnull);
		search_add(search, &piece);
		MemoryContextSwitchTo(caller);
		ResetExprContext(context);
	}
	if (!search_end(search) && !best->overflowed)
		return false;
	best->statistics.readers = best->statistics.rows > 0;
	((ScanReader *) reader)->best = best;
	return true;
}

static void
begin(CustomScanState *scan, EState *estate, int flags)
{
	Reader *reader = (Reader *) scan;

	outerPlanState(scan) = ExecInitNode(outerPlan(scan->ss.ps.plan), estate, flags);
	reader->division = linitial_int(((const CustomScan *) scan->ss.ps.plan)->custom_private);
	reader->series_column = SERIES_OF_CHILD;
	reader->search = search_child;
}

static TupleTableSlot *
execute(CustomScanState *scan)
{
	ScanReader *state = (ScanReader *) scan;
	TupleTableSlot *slot = ExecClearTuple(scan->ss.ps.ps_ResultTupleSlot);

	if (state->has_returned)
		return NULL;
	if (state->best == NULL)
		search_child(&state->reader, false);
	state->has_returned = true;
	slot->tts_values[0] = PointerGetDatum(best_matches_serialize(state->best));
	slot->tts_isnull[0] = false;
	return ExecStoreVirtualTuple(slot);
}

static void
end(CustomScanState *scan)
{
	ExecEndNode(outerPlanState(scan));
}

/* Nothing scans the top of a statement again. */
const NodeKind scan_node = {{NODE_NAME, reader_create},
                            sizeof(ScanReader),
                            {NODE_NAME, begin, execute, end, READER_METHODS}};

static Plan *
create_scan_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets,
                 List *restrictions, List *children)
{
	CustomScan *plan = makeNode(CustomScan);

	plan->scan.plan.targetlist = plan->custom_scan_tlist = targets;
	outerPlan(plan) = linitial(children);
	plan->custom_private = path->custom_private;
	plan->methods = &((const Readers *) root->glob->boundParams->paramFetchArg)->kind->plan;
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {NODE_NAME, create_scan_plan};

/* Where the rows cannot be divided, one reader takes them all. Its child may still have workers. */
void
put_readers_on_top(PlannerInfo *root, RelOptInfo *rows, RelOptInfo *top)
{
	ParamListInfo parameters = root->glob->boundParams;
	const Readers *readers = parameters != NULL ? parameters->paramFetchArg : NULL;
	Bulk bulk;
	CustomPath *custom;
	Param matches = {.xpr.type = T_Param, PARAM_EXTERN, 1, BYTEAOID, -1};
	Division division;
	Path *child;

	if (root->query_level > 1 || readers == NULL || parameters->paramCompileArg != &path_methods)
		return;
	bulk = readers->bulk;

	/* Readings are never TOASTed, and an index or a partition may hold all that are wanted. */
	if (readers->kind == &run_node)
		bulk.bytes = Min(bulk.pages, rows->cheapest_total_path->total_cost) * BLCKSZ;
	if (readers->kind == &scan_node && readers->detail)
		bulk.bytes =
			measure_holders(root, rows, lsecond_node(TargetEntry, root->processed_tlist)->expr)
				.bytes;
	if (readers->kind == &chunk_node && readers->detail > 0)
	{
		bulk.bytes = readers->detail * 1024.0 * 1024;
		child = divide_keys(root, rows, lsecond_node(TargetEntry, root->processed_tlist)->expr,
		                    bulk, &division);
	}
	else if (readers->kind == &chunk_node)
		child = divide_keys(root, rows, lthird_node(TargetEntry, root->processed_tlist)->expr, bulk,
		                    &division);
	else
		child = divide_rows(root, rows, lsecond_node(TargetEntry, root->processed_tlist)->expr,
		                    bulk, &division);

	/* The parameter only stands for the matches in the target list, because it is a bytea too. */
	custom = makeNode(CustomPath);
	custom->path = (Path){
		T_CustomPath, T_CustomScan, top, create_empty_pathtarget(), .parallel_safe = child != NULL,
		.rows = 1};
	add_column_to_pathtarget(custom->path.pathtarget, (Expr *) copyObject(&matches), 0);
	root->processed_tlist = make_tlist_from_pathtarget(custom->path.pathtarget);
	custom->custom_paths = list_make1(child != NULL ? child : rows->cheapest_total_path);
	custom->custom_private = list_make2_int(division, readers->detail);
	custom->methods = &path_methods;
	top->pathlist =
		list_make1(child != NULL ? gather_readers(root, &custom->path, bulk) : &custom->path);
}

static Bulk
measure_statement(const Statement *statement)
{
	List *named;
	List *other_dependencies;
	bool has_policies;
	List *relations = NIL;
	ListCell *cell;
	Bulk bulk = {0};

	extract_query_dependencies((Node *) statement->query, &named, &other_dependencies,
	                           &has_policies);
	foreach (cell, named)
		relations =
			list_concat(relations, find_all_inheritors(lfirst_oid(cell), AccessShareLock, NULL));
	foreach (cell, relations)
		measure_relation(lfirst_oid(cell), 1, &bulk);
	return bulk;
}

/* The settings last only for planning, so that functions in a user's view do not run under them. */
bool
plan_with_readers(Statement *statement, const NodeKind *kind, int detail)
{
	Readers readers = {kind, detail, measure_statement(statement)};
	int workers = count_workers(readers.bulk);
	int nest_level;

	if (workers == 0)
		return false;
	nest_level = NewGUCNestLevel();
	set_for_nest_level("max_parallel_workers_per_gather", psprintf("%d", workers));
	set_for_nest_level("min_parallel_table_scan_size", "0");
	set_for_nest_level("min_parallel_index_scan_size", "0");
	set_for_nest_level("parallel_setup_cost", "0");
	set_for_nest_level("parallel_tuple_cost", "0");

	/* A list's maker may use these two. Our hook knows the statement by them, among nested ones. */
	statement->parameters->paramCompileArg = unconstify(CustomPathMethods *, &path_methods);
	statement->parameters->paramFetchArg = &readers;
	statement_plan(statement, true);
	statement->parameters->paramFetchArg = NULL;
	AtEOXact_GUC(true, nest_level);
	return true;
}

static void
merge_matches(void *best, const NullableDatum *columns)
{
	best_matches_merge(best, best_matches_deserialize(DatumGetByteaPP(columns[0].value)));
}

BestMatches *
scan_with_workers(const Source *source, const Request *request)
{
	Statement *statement;
	BestMatches *best;

	statement = statement_parse(psprintf("SELECT %s, %s FROM %s%s", source->key, source->series,
	                                     source->relation, source->filter),
	                            source->relation, bytea_parameter(request));
	if (!plan_with_readers(statement, &scan_node, source->is_narrowed))
		return NULL;

	/* Otherwise the reader starts it, before its own workers. */
	if (!IsA(statement->plan->planTree, Gather))
		service_start();
	best = best_matches_create(request);
	statement_visit(statement, merge_matches, best);
	return best->overflowed ? NULL : best;
}
