#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "parser/parse_oper.h"
#include "utils/lsyscache.h"

#include "pg/source/columns.h"
#include "pg/source/key_order.h"

/* Two rows can be compared only if their columns have the same types and collations. */
static int32
register_row_type(const SampleColumns *columns)
{
	Relation relation = open_relation(columns->id);
	TupleDesc row_type = CreateTemplateTupleDesc(list_length(columns->key));

	for (int at = 0; at < row_type->natts; at++)
	{
		Form_pg_attribute column = column_at(relation, list_nth_int(columns->key, at));

		TupleDescInitEntry(row_type, (AttrNumber) (at + 1), NULL, column->atttypid, -1, 0);
		TupleDescInitEntryCollation(row_type, (AttrNumber) (at + 1), column->attcollation);
	}
	relation_close(relation, NoLock);
	return BlessTupleDesc(row_type)->tdtypmod;
}

KeyOrder *
key_order_create(const SampleColumns *columns)
{
	KeyOrder *order = palloc0(sizeof(KeyOrder));
	Oid less;

	order->type = columns->key_type;
	order->input_type = columns->key != NIL ? getBaseType(order->type.type) : InvalidOid;
	order->modifier = list_length(columns->key) > 1 ? register_row_type(columns) : -1;
	get_sort_group_operators(order->type.type, true, false, false, &less, NULL, NULL, NULL);
	order->support.ssup_cxt = CurrentMemoryContext;
	order->support.ssup_collation = columns->collation;
	PrepareSortSupportFromOrderingOp(less, &order->support);
	return order;
}

NullableDatum
key_order_parse(const KeyOrder *order, Argument argument, const char *text)
{
	return (NullableDatum){
		parse_modified_argument(argument, order->input_type, order->modifier, text), false};
}

int
key_order_compare(KeyOrder *order, NullableDatum a, NullableDatum b)
{
	return ApplySortComparator(a.value, a.isnull, b.value, b.isnull, &order->support);
}

int
key_order_compare_elements(const void *a, const void *b, void *order)
{
	CHECK_FOR_INTERRUPTS();
	return key_order_compare(order, *(const NullableDatum *) a, *(const NullableDatum *) b);
}
