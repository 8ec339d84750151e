#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parse_oper.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "pg/base/keys.h"
#include "pg/base/settings.h"

KeyType
key_type_of(Oid type)
{
	KeyType key_type = {type};

	get_typlenbyval(type, &key_type.length, &key_type.by_value);
	return key_type;
}

Datum
key_copy_value(KeyType type, Datum value, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	Datum copy = datumCopy(value, false, type.length);

	MemoryContextSwitchTo(caller);
	return copy;
}

static void
start_printing(KeyPrinter *printer)
{
	Oid type = printer->type.type;
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(type, &output, &is_varlena);
	fmgr_info(output, &printer->output);
	if (type == UUIDOID || type == VARCHAROID || type == NUMERICOID || type == INT2OID)
		return;
	printer->nest_level = NewGUCNestLevel();
	set_for_nest_level("datestyle", "ISO");
	set_for_nest_level("intervalstyle", "postgres");
	set_for_nest_level("timezone", "UTC");
	set_for_nest_level("extra_float_digits", "3");
	set_for_nest_level("bytea_output", "hex");
}

char *
key_print(KeyPrinter *printer, NullableDatum key)
{
	if (key.isnull)
		return NULL;

	/* These need no setting and no lookup. */
	if (printer->type.type == INT4OID)
		return DatumGetCString(DirectFunctionCall1(int4out, key.value));
	if (printer->type.type == INT8OID)
		return DatumGetCString(DirectFunctionCall1(int8out, key.value));
	if (printer->type.type == TEXTOID)
		return TextDatumGetCString(key.value);
	if (!OidIsValid(printer->output.fn_oid))
		start_printing(printer);
	return OutputFunctionCall(&printer->output, key.value);
}

void
key_printer_end(KeyPrinter *printer)
{
	if (printer->nest_level > 0)
		AtEOXact_GUC(true, printer->nest_level);
}

char *
key_to_text(KeyType type, NullableDatum key)
{
	KeyPrinter printer = {type};
	char *text = key_print(&printer, key);

	key_printer_end(&printer);
	return text;
}

int
key_compare(const char *a, const char *b)
{
	return a == NULL || b == NULL ? (a == NULL) - (b == NULL) : strcmp(a, b);
}

KeyOrder *
key_order_create(KeyType type, Oid collation)
{
	KeyOrder *order = palloc(sizeof(KeyOrder));

	*order = (KeyOrder){type, .support = {CurrentMemoryContext, collation}};
	get_sort_group_operators(type.type, true, false, false, &order->less, NULL, NULL, NULL);
	PrepareSortSupportFromOrderingOp(order->less, &order->support);
	return order;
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

char *
key_describe(const char *noun, KeyType type, NullableDatum key)
{
	if (!OidIsValid(type.type))
		return psprintf("the %s", noun);
	if (key.isnull)
		return psprintf("a %s with no key", noun);
	return psprintf("the %s with key \"%s\"", noun, key_to_text(type, key));
}
