#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_oper.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "pg/base/settings.h"
#include "pg/source/columns.h"
#include "pg/source/row_filter.h"
#include "pg/source/series_walk.h"
#include "pg/source/statement.h"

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

/* The bits that tell apart the statements for some times of one series. */
#define RANGE_OF_NULL_KEY 1
#define RANGE_HAS_START 2
#define RANGE_HAS_END 4
#define RANGE_IS_FORWARD 8
#define RANGE_COUNT 16

struct SeriesWalk
{
	MemoryContext context;
	const TimedTable *table;
	RowTaker take;
	void *argument;

	RowFilter
		filter; /* its own values are followed by one for each column of the key, and two times */
	int filter_values;
	Statement *statements[SEEK_COUNT];
	Statement *ranges[RANGE_COUNT]; /* each is planned when it is first needed */
	bool is_descending;             /* by key, when the times descend */

	int visited; /* of the table's chosen keys */
	Seek next;   /* without those: the one that finds the next series, or SEEK_COUNT at the end */

	/* The current series. */
	NullableDatum key;
	bool is_key_known;
	bool is_found;
	bool has_enough;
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
append_comparison(const SeriesWalk *walk, Seek seek, bool is_descending, StringInfo sql)
{
	const TimedTable *table = walk->table;
	const char *shared = NULL;

	for (int at = 0; at < list_length(table->key); at++)
	{
		const char *own =
			seek_operator(getBaseType(key_column(table, at)->atttypid), seek, is_descending);

		if (own == NULL || (shared != NULL && strcmp(own, shared) != 0))
			return false;
		shared = own;
	}
	appendStringInfo(sql, " AND (%s) %s (", columns_sql(table->relation, table->key), shared);
	for (int at = 0; at < list_length(table->key); at++)
		appendStringInfo(sql, "%s$%d", at > 0 ? ", " : "", walk->filter_values + at + 1);
	appendStringInfoChar(sql, ')');
	return true;
}

static bool
compares_keys(Seek seek)
{
	return seek == SEEK_PAST_KEY || seek == SEEK_FROM_KEY;
}

static void
append_order(const TimedTable *table, bool has_falling_keys, bool has_falling_times, StringInfo sql)
{
	appendStringInfoString(sql, " ORDER BY ");
	for (int at = 0; at < list_length(table->key); at++)
		appendStringInfo(sql, "source.%s%s, ",
		                 quote_identifier(NameStr(key_column(table, at)->attname)),
		                 has_falling_keys ? " DESC" : "");
	appendStringInfo(sql, "source.%s%s", quote_identifier(NameStr(table->time.attname)),
	                 has_falling_times ? " DESC" : "");
}

/* Returns NULL if it cannot be written. */
static char *
seek_sql(const SeriesWalk *walk, Seek seek, bool is_descending)
{
	const TimedTable *table = walk->table;
	StringInfo sql = makeStringInfo();

	appendStringInfoString(sql, walk->filter.sql.data);
	if (compares_keys(seek) && !append_comparison(walk, seek, is_descending, sql))
		return NULL;
	if (!compares_keys(seek) && may_have_null_key(table))
		appendStringInfo(sql, " AND %s%s", seek == SEEK_NULL_KEY ? "" : "NOT ",
		                 null_key_sql(table));
	append_order(table, is_descending, true, sql);
	return sql->data;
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
			/* The planner sorts even what it has proved empty, like a NOT NULL column's NULLs. */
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
	int value_count = walk->filter.values->numParams;

	set_for_nest_level("jit", "off");
	set_for_nest_level("enable_sort", "off");
	set_for_nest_level("enable_incremental_sort", "off");
	set_for_nest_level("enable_mergejoin", "off");

	/* The key has no value yet, not even for an estimate. */
	walk->filter.values->numParams = walk->filter_values;
	statement_plan(statement, false);
	walk->filter.values->numParams = value_count;
	AtEOXact_GUC(true, nest_level);
}

static bool
is_needed(const SeriesWalk *walk, Seek seek)
{
	if (seek == SEEK_NULL_KEY)
		return may_have_null_key(walk->table);
	if (seek == SEEK_PAST_KEY && walk->table->key == NIL)
		return false;
	return (seek == SEEK_FROM_KEY) == (walk->table->chosen != NULL);
}

static bool
plan_seeks(SeriesWalk *walk, bool is_descending)
{
	for (Seek seek = 0; seek < SEEK_COUNT; seek++)
	{
		const char *sql;
		Statement *statement;

		if (!is_needed(walk, seek))
			continue;
		sql = seek_sql(walk, seek, is_descending);
		if (sql == NULL)
			return false;
		statement = statement_parse(sql, walk->table->name, walk->filter.values);
		plan_without_sorting(walk, statement);
		if (!follows_indexes(statement->plan->planTree,
		                     compares_keys(seek) ? walk->filter_values + 1 : 0))
			return false;
		statement->has_enough = &walk->has_enough;
		walk->statements[seek] = statement;
	}
	walk->is_descending = is_descending;
	return true;
}

SeriesWalk *
series_walk_plan(const TimedTable *table, RowTaker take, void *argument)
{
	SeriesWalk *walk = palloc(sizeof(SeriesWalk));
	RowFilter filter = filter_by_time(table);

	*walk =
		(SeriesWalk){CurrentMemoryContext, table, take, argument, filter, filter.values->numParams};
	for (int at = 0; at < list_length(table->key); at++)
		filter.values->params[filter.values->numParams++] = (ParamExternData){
			.isnull = true, .ptype = getBaseType(key_column(table, at)->atttypid)};
	for (int at = 0; at < 2; at++)
		filter.values->params[filter.values->numParams++] =
			(ParamExternData){.isnull = true, .ptype = table->timeline->clock.base_type};

	/* The second order is that of an index on (key, time DESC). */
	return plan_seeks(walk, true) || plan_seeks(walk, false) ? walk : NULL;
}

static void
visit_row(void *argument, const NullableDatum *row)
{
	SeriesWalk *walk = argument;

	if (!walk->is_key_known)
		walk->key =
			key_copy(walk->table->order->type, (RowKey){row[SAMPLE_KEY]}, walk->context).value;
	else if (key_order_compare(walk->table->order, walk->key, row[SAMPLE_KEY]) != 0)
	{
		walk->has_enough = true;
		return;
	}
	walk->is_key_known = walk->is_found = true;
	walk->has_enough = !walk->take(walk->argument, row);
}

static void
pass_key(const SeriesWalk *walk)
{
	ParamExternData *parameters = walk->filter.values->params + walk->filter_values;

	for (int at = 0; at < list_length(walk->table->key); at++)
	{
		NullableDatum part = part_of_key(walk->table->key, walk->key, at);

		parameters[at].value = part.value;
		parameters[at].isnull = part.isnull;
	}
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
	statement_visit(walk->statements[seek], visit_row, walk);
	return walk->is_found;
}

static bool
next_chosen(SeriesWalk *walk)
{
	while (walk->visited < walk->table->chosen_count)
	{
		walk->key = walk->table->chosen[walk->visited++];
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

		if (seek == SEEK_NULL_KEY || walk->table->key == NIL)
			walk->next = SEEK_COUNT;
		else if (is_found)
			walk->next = SEEK_PAST_KEY;
		else
			walk->next = may_have_null_key(walk->table) ? SEEK_NULL_KEY : SEEK_COUNT;
		if (is_found)
			return true;
	}
	return false;
}

bool
series_walk_next(SeriesWalk *walk)
{
	return walk->table->chosen != NULL ? next_chosen(walk) : next_of_all(walk);
}

/* With `= ANY`, the key still counts in the order, so an index on time alone cannot give that. */
static char *
range_sql(const SeriesWalk *walk, int range)
{
	const TimedTable *table = walk->table;
	int last = walk->filter.values->numParams;
	bool is_forward = range & RANGE_IS_FORWARD;
	StringInfo sql = makeStringInfo();

	appendStringInfoString(sql, walk->filter.sql.data);
	if (range & RANGE_OF_NULL_KEY)
		appendStringInfo(sql, " AND %s", null_key_sql(table));
	for (int at = 0; !(range & RANGE_OF_NULL_KEY) && at < list_length(table->key); at++)
		appendStringInfo(sql,
		                 at == 0 && get_array_type(getBaseType(key_column(table, at)->atttypid))
		                     ? " AND %s ANY (ARRAY[$%d])"
		                     : " AND %s $%d",
		                 equals_sql(table, at), walk->filter_values + at + 1);
	if (range & RANGE_HAS_START)
		appendStringInfo(sql, " AND %s OPERATOR(pg_catalog.>) $%d", column_sql(&table->time),
		                 last - 1);
	if (range & RANGE_HAS_END)
		appendStringInfo(sql, " AND %s OPERATOR(pg_catalog.<) $%d", column_sql(&table->time), last);
	append_order(table, walk->is_descending != is_forward, !is_forward, sql);
	return sql->data;
}

/* The current series' rows strictly between two times, either of which may be NULL. */
typedef struct Range
{
	NullableDatum start;
	NullableDatum end;
	bool is_forward;
	RowTaker take;
	void *argument;
	bool has_enough;
} Range;

static void
visit_row_in_range(void *argument, const NullableDatum *row)
{
	Range *range = argument;

	range->has_enough = !range->take(range->argument, row);
}

static void
run_range(SeriesWalk *walk, Range range)
{
	ParamExternData *bounds = walk->filter.values->params + walk->filter.values->numParams - 2;
	int kind = (walk->key.isnull && may_have_null_key(walk->table)) * RANGE_OF_NULL_KEY |
	           !range.start.isnull * RANGE_HAS_START | !range.end.isnull * RANGE_HAS_END |
	           range.is_forward * RANGE_IS_FORWARD;

	CHECK_FOR_INTERRUPTS();
	if (walk->ranges[kind] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(walk->context);

		walk->ranges[kind] =
			statement_parse(range_sql(walk, kind), walk->table->name, walk->filter.values);
		plan_without_sorting(walk, walk->ranges[kind]);
		MemoryContextSwitchTo(caller);
	}
	pass_key(walk);
	bounds[0].value = range.start.value;
	bounds[0].isnull = range.start.isnull;
	bounds[1].value = range.end.value;
	bounds[1].isnull = range.end.isnull;
	walk->ranges[kind]->has_enough = &range.has_enough;
	statement_visit(walk->ranges[kind], visit_row_in_range, &range);
	walk->ranges[kind]->has_enough = NULL;
}

static NullableDatum
value_of(const SeriesWalk *walk, const Moment *moment)
{
	const Timeline *timeline = walk->table->timeline;

	if (!moment->is_set)
		return ABSENT;
	if (timeline->grid == NULL)
		return (NullableDatum){clock_recall(&timeline->clock, moment->time.original)};
	return (NullableDatum){
		parse_argument(ARGUMENT_PROGRESS, timeline->clock.base_type, moment->text)};
}

void
series_walk_period(SeriesWalk *walk, const Period *period, RowTaker take, void *argument)
{
	run_range(walk, (Range){walk->table->has_chunks ? ABSENT : value_of(walk, &period->after),
	                        value_of(walk, &period->before), false, take, argument});
}

/* Finds the time of the row that comes after so many. */
typedef struct Countdown
{
	int64 rows;
	KeyType type;
	MemoryContext context;
	NullableDatum time;
} Countdown;

static bool
count_down(void *argument, const NullableDatum *row)
{
	Countdown *countdown = argument;

	if (countdown->rows-- > 0)
		return true;
	countdown->time =
		key_copy(countdown->type, (RowKey){row[SAMPLE_TIME]}, countdown->context).value;
	return false;
}

void
series_walk_from_beyond(SeriesWalk *walk, const Period *period, int64 beyond, bool *is_cut,
                        RowTaker take, void *argument)
{
	Countdown countdown = {beyond, walk->table->timeline->clock.type, CurrentMemoryContext, ABSENT};

	if (period->before.is_set)
		run_range(walk,
		          (Range){value_of(walk, &period->before), ABSENT, true, count_down, &countdown});
	*is_cut = !countdown.time.isnull;
	run_range(walk, (Range){ABSENT, countdown.time, false, take, argument});
}
