#include "postgres.h"

#include "access/relation.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_oper.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "pg/base/backend_host.h"
#include "pg/base/settings.h"
#include "pg/source/columns.h"
#include "pg/source/statement.h"
#include "pg/source/series_walk.h"

/*
 * Where a statement starts in the index. None asks for equality, because an index on time alone
 * could then give the order, and it would read the rows of every series to find those of one.
 */
typedef enum Seek
{
	SEEK_FIRST_KEY,
	SEEK_PAST_KEY,
	SEEK_FROM_KEY,
	SEEK_NULL_KEY,
	SEEK_COUNT
} Seek;

struct SeriesWalk
{
	MemoryContext context;
	const SampleColumns *columns;
	KeyOrder *order;

	const char *filter;
	ParamListInfo values; /* the filter's, and then one for each column of the key */
	int filter_values;
	Statement *statements[SEEK_COUNT];

	/* If the call chooses keys, these are visited. */
	NullableDatum *chosen;
	int chosen_count;
	int visited;

	/* If not, this statement finds the next series, or is SEEK_COUNT at the end. */
	Seek next;

	/* The current series. */
	NullableDatum key;
	bool is_key_known;
	bool is_found;
	bool has_enough;
	RowTaker take;
	void *argument;
};

/* The operator that keeps the keys from or past a given one, or NULL if the type has none. */
static char *
seek_operator(Oid type, Seek seek, bool is_descending)
{
	Oid less;
	Oid greater;
	Oid chosen;

	get_sort_group_operators(type, true, false, true, &less, NULL, &greater, NULL);
	if (seek == SEEK_PAST_KEY)
		chosen = is_descending ? less : greater;
	else
		chosen = get_negator(is_descending ? greater : less);
	return OidIsValid(chosen) ? operator_sql(chosen) : NULL;
}

/* A comparison of rows names one operator for all their columns, so it may be impossible. */
static bool
append_comparison(const SeriesWalk *walk, Relation relation, Seek seek, bool is_descending,
                  StringInfo sql)
{
	const List *key = walk->columns->key;
	const char *shared = NULL;

	appendStringInfoString(sql, " AND (");
	for (int at = 0; at < list_length(key); at++)
	{
		Form_pg_attribute column = column_at(relation, list_nth_int(key, at));
		const char *own = seek_operator(getBaseType(column->atttypid), seek, is_descending);

		if (own == NULL || (shared != NULL && strcmp(own, shared) != 0))
			return false;
		shared = own;
		appendStringInfo(sql, "%s%s", at > 0 ? ", " : "", column_sql(column));
	}
	appendStringInfo(sql, ") %s (", shared);
	for (int at = 0; at < list_length(key); at++)
		appendStringInfo(sql, "%s$%d", at > 0 ? ", " : "", walk->filter_values + at + 1);
	appendStringInfoChar(sql, ')');
	return true;
}

static bool
compares_keys(Seek seek)
{
	return seek == SEEK_PAST_KEY || seek == SEEK_FROM_KEY;
}

/* A key of several columns is part of a primary key, so it has no NULL. */
static bool
may_have_null_key(const SeriesWalk *walk)
{
	return list_length(walk->columns->key) == 1;
}

/* Returns NULL if it cannot be written. */
static char *
seek_sql(const SeriesWalk *walk, Relation relation, Seek seek, bool is_descending)
{
	const SampleColumns *columns = walk->columns;
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfo(&sql, "%s%s", columns->select, walk->filter);
	if (compares_keys(seek) && !append_comparison(walk, relation, seek, is_descending, &sql))
		return NULL;
	if (!compares_keys(seek) && may_have_null_key(walk))
		appendStringInfo(&sql, " AND source.%s IS %sDISTINCT FROM NULL",
		                 column_names(relation, columns->key), seek == SEEK_NULL_KEY ? "NOT " : "");
	appendStringInfoString(&sql, " ORDER BY ");
	foreach (cell, columns->key)
		appendStringInfo(&sql, "source.%s%s, ",
		                 column_names(relation, list_make1_int(lfirst_int(cell))),
		                 is_descending ? " DESC" : "");
	appendStringInfo(&sql, "source.%s DESC", column_names(relation, list_make1_int(columns->time)));
	return sql.data;
}

static bool
mentions_parameter(Node *node, void *number)
{
	if (node != NULL && IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXTERN &&
		       ((Param *) node)->paramid == *(int *) number;
	return expression_tree_walker(node, mentions_parameter, number);
}

static bool
uses_parameter(List *conditions, int parameter)
{
	return parameter == 0 || mentions_parameter((Node *) conditions, &parameter);
}

/* Returns false for a node that may have to read many rows before it gives one. */
static bool
check_node(const Plan *plan, int parameter, List **inputs)
{
	switch (nodeTag(plan))
	{
		case T_IndexScan:
			return uses_parameter(((const IndexScan *) plan)->indexqual, parameter);
		case T_IndexOnlyScan:
			return uses_parameter(((const IndexOnlyScan *) plan)->indexqual, parameter);
		case T_SubqueryScan:
			*inputs = lappend(*inputs, ((const SubqueryScan *) plan)->subplan);
			return true;
		case T_Result:
		case T_NestLoop:
			if (outerPlan(plan) != NULL)
				*inputs = lappend(*inputs, outerPlan(plan));
			return true;
		case T_Sort:
			/* The planner sorts even what it has proved empty, such as a NOT NULL column's NULLs.
			 */
			return IsA(outerPlan(plan), Result) && outerPlan(outerPlan(plan)) == NULL;
		case T_Append:
			*inputs = list_concat(*inputs, ((const Append *) plan)->appendplans);
			return true;
		case T_MergeAppend:
			*inputs = list_concat(*inputs, ((const MergeAppend *) plan)->mergeplans);
			return true;
		default:
			return false;
	}
}

/* Whether the plan's rows come straight from indexes, which it enters by the parameter, if any. */
static bool
follows_indexes(Plan *plan, int parameter)
{
	List *nodes = list_make1(plan);

	for (int at = 0; at < list_length(nodes); at++)
		if (!check_node(list_nth(nodes, at), parameter, &nodes))
			return false;
	return true;
}

/* The planner costs a statement as if all its rows were read, and would often rather sort them. */
static void
plan_without_sorting(SeriesWalk *walk, Statement *statement)
{
	int nest_level = NewGUCNestLevel();
	int value_count = walk->values->numParams;

	set_for_nest_level("jit", "off");
	set_for_nest_level("enable_sort", "off");
	set_for_nest_level("enable_incremental_sort", "off");
	set_for_nest_level("enable_mergejoin", "off");

	/* The key has no value yet, not even for an estimate. */
	walk->values->numParams = walk->filter_values;
	statement_plan(statement, false);
	walk->values->numParams = value_count;
	AtEOXact_GUC(true, nest_level);
}

static bool
is_needed(const SeriesWalk *walk, Seek seek)
{
	if (seek == SEEK_NULL_KEY)
		return may_have_null_key(walk);
	if (seek == SEEK_PAST_KEY && walk->columns->key == NIL)
		return false;
	return (seek == SEEK_FROM_KEY) == (walk->chosen != NULL);
}

static bool
plan_seeks(SeriesWalk *walk, Relation relation, bool is_descending)
{
	for (Seek seek = 0; seek < SEEK_COUNT; seek++)
	{
		const char *sql;
		Statement *statement;

		if (!is_needed(walk, seek))
			continue;
		sql = seek_sql(walk, relation, seek, is_descending);
		if (sql == NULL)
			return false;
		statement = statement_parse_with(sql, walk->columns->relation, walk->values);
		plan_without_sorting(walk, statement);
		if (!follows_indexes(statement->plan->planTree,
		                     compares_keys(seek) ? walk->filter_values + 1 : 0))
			return false;
		statement->has_enough = &walk->has_enough;
		walk->statements[seek] = statement;
	}
	return true;
}

static void
set_filter(SeriesWalk *walk, Relation relation, Arguments arguments)
{
	const List *key = walk->columns->key;
	RowFilter filter;

	arguments.given[ARGUMENT_KEYS] = ABSENT;
	filter = row_filter(relation, key, walk->columns->time, &arguments);
	walk->filter = filter.sql;
	walk->filter_values = filter.values->numParams;
	walk->values = makeParamList(walk->filter_values + list_length(key));
	memcpy(walk->values->params, filter.values->params,
	       walk->filter_values * sizeof(ParamExternData));
	for (int at = 0; at < list_length(key); at++)
		walk->values->params[walk->filter_values + at] = (ParamExternData){
			.isnull = true,
			.ptype = getBaseType(column_at(relation, list_nth_int(key, at))->atttypid)};
}

/* Lists each series once. */
static void
choose_keys(SeriesWalk *walk, ArrayType *keys)
{
	ArrayIterator iterator = array_create_iterator(keys, 0, NULL);
	NullableDatum *chosen =
		allocate_array(ArrayGetNItems(ARR_NDIM(keys), ARR_DIMS(keys)), sizeof(NullableDatum));
	NullableDatum given;
	int count = 0;

	while (array_iterate(iterator, &given.value, &given.isnull))
	{
		CHECK_FOR_INTERRUPTS();
		if (!given.isnull)
			chosen[count++] =
				key_order_parse(walk->order, ARGUMENT_KEYS, TextDatumGetCString(given.value));
		else if (may_have_null_key(walk))
			chosen[count++] = ABSENT;
	}
	qsort_arg(chosen, count, sizeof(NullableDatum), key_order_compare_elements, walk->order);
	for (int at = 0; at < count; at++)
		if (at == 0 || key_order_compare(walk->order, chosen[at - 1], chosen[at]) != 0)
			chosen[walk->chosen_count++] = chosen[at];
	walk->chosen = chosen;
}

SeriesWalk *
series_walk_plan(const SampleColumns *columns, KeyOrder *order, const Arguments *arguments)
{
	SeriesWalk *walk = palloc(sizeof(SeriesWalk));
	Relation relation = open_relation(columns->id);
	bool is_planned;

	*walk = (SeriesWalk){CurrentMemoryContext, columns, order, .key = ABSENT};
	set_filter(walk, relation, *arguments);
	if (has_argument(arguments, ARGUMENT_KEYS))
		choose_keys(walk, DatumGetArrayTypeP(argument_value(arguments, ARGUMENT_KEYS)));

	/* The second order is that of an index on (key, time DESC). */
	is_planned = plan_seeks(walk, relation, true) || plan_seeks(walk, relation, false);
	relation_close(relation, NoLock);
	return is_planned ? walk : NULL;
}

static void
visit_row(void *argument, const NullableDatum *row)
{
	SeriesWalk *walk = argument;

	if (!walk->is_key_known)
		walk->key = key_copy(walk->order->type, (RowKey){row[SAMPLE_KEY]}, walk->context).value;
	else if (key_order_compare(walk->order, walk->key, row[SAMPLE_KEY]) != 0)
	{
		walk->has_enough = true;
		return;
	}
	walk->is_key_known = walk->is_found = true;
	walk->has_enough = !walk->take(walk->argument, row);
}

static void
pass_key(SeriesWalk *walk)
{
	ParamExternData *parts = walk->values->params + walk->filter_values;
	int count = list_length(walk->columns->key);

	if (count == 1)
	{
		parts->value = walk->key.value;
		parts->isnull = false;
		return;
	}
	for (int at = 0; at < count; at++)
		parts[at].value = GetAttributeByNum(DatumGetHeapTupleHeader(walk->key.value),
		                                    (AttrNumber) (at + 1), &parts[at].isnull);
}

/* Returns whether it found a series. */
static bool
run_seek(SeriesWalk *walk, Seek seek)
{
	CHECK_FOR_INTERRUPTS();
	if (compares_keys(seek))
		pass_key(walk);
	walk->is_key_known = seek == SEEK_FROM_KEY;
	walk->is_found = walk->has_enough = false;
	statement_visit(walk->statements[seek], NULL, visit_row, walk);
	return walk->is_found;
}

static bool
next_chosen(SeriesWalk *walk)
{
	while (walk->visited < walk->chosen_count)
	{
		walk->key = walk->chosen[walk->visited++];
		if (run_seek(walk, walk->key.isnull ? SEEK_NULL_KEY : SEEK_FROM_KEY))
			return true;
	}
	return false;
}

static bool
next_of_all(SeriesWalk *walk)
{
	while (walk->next != SEEK_COUNT)
	{
		Seek seek = walk->next;
		bool is_found = run_seek(walk, seek);

		if (seek == SEEK_NULL_KEY || walk->columns->key == NIL)
			walk->next = SEEK_COUNT;
		else if (is_found)
			walk->next = SEEK_PAST_KEY;
		else
			walk->next = may_have_null_key(walk) ? SEEK_NULL_KEY : SEEK_COUNT;
		if (is_found)
			return true;
	}
	return false;
}

bool
series_walk_next(SeriesWalk *walk, RowTaker take, void *argument)
{
	walk->take = take;
	walk->argument = argument;
	return walk->chosen != NULL ? next_chosen(walk) : next_of_all(walk);
}
