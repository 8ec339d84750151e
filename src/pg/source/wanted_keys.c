#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parse_oper.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"

#include "pg/base/backend_host.h"
#include "pg/source/columns.h"
#include "pg/source/wanted_keys.h"

static Oid
base_type_of(Relation relation, int column)
{
	return getBaseType(column_at(relation, column)->atttypid);
}

/* Returns InvalidOid unless a list of values can choose by that column. */
static Oid
equality_of(Relation relation, int column)
{
	Oid type = base_type_of(relation, column);
	Oid equal;

	get_sort_group_operators(type, false, false, false, NULL, &equal, NULL, NULL);
	return OidIsValid(get_array_type(type)) ? equal : InvalidOid;
}

/* Returns 0, or the code of the input function's error. Before PostgreSQL 16 it can only raise it.
 */
static int
try_to_parse(Oid type, int32 modifier, char *text, Datum *value)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	volatile int code = 0;
	Oid input;
	Oid input_parameter;

	getTypeInputInfo(type, &input, &input_parameter);
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(caller);
	PG_TRY();
	{
		*value = OidInputFunctionCall(input, text, input_parameter, modifier);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
		code = error->sqlerrcode;
		if (ERRCODE_TO_CATEGORY(code) == ERRCODE_OPERATOR_INTERVENTION ||
		    ERRCODE_TO_CATEGORY(code) == ERRCODE_TRANSACTION_ROLLBACK)
		{
			CurrentResourceOwner = owner;
			ReThrowError(error);
		}
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	return code;
}

/* An integer stands for one text only where the key is an integer too. */
static bool
can_choose(const ArrayType *wanted, Relation relation, const List *columns)
{
	Oid type =
		list_length(columns) == 1 ? base_type_of(relation, linitial_int(columns)) : RECORDOID;
	const ListCell *cell;

	foreach (cell, columns)
		if (!OidIsValid(equality_of(relation, lfirst_int(cell))))
			return false;
	return columns != NIL && !IsInParallelMode() &&
	       (ARR_ELEMTYPE(wanted) == TEXTOID || type == INT2OID || type == INT4OID ||
	        type == INT8OID);
}

NullableDatum *
parse_wanted_keys(NullableDatum wanted, Relation relation, const List *columns, int *count)
{
	ArrayType *array = wanted.isnull ? NULL : DatumGetArrayTypeP(wanted.value);
	bool is_row = list_length(columns) > 1;
	int32 modifier;
	ArrayIterator iterator;
	NullableDatum given;
	NullableDatum *keys;

	if (array == NULL || !can_choose(array, relation, columns))
		return NULL;
	modifier = is_row ? row_key_modifier(relation, columns) : -1;
	iterator = array_create_iterator(array, 0, NULL);
	keys = allocate_array(ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)), sizeof(NullableDatum));
	*count = 0;
	while (array_iterate(iterator, &given.value, &given.isnull))
	{
		char *text = key_to_text(key_type_of(ARR_ELEMTYPE(array)), given);
		Datum value = 0;
		int code;

		CHECK_FOR_INTERRUPTS();
		if (text == NULL)
			continue;
		code = try_to_parse(is_row ? RECORDOID : base_type_of(relation, linitial_int(columns)),
		                    modifier, text, &value);
		if (code == 0)
			keys[(*count)++] = (NullableDatum){value, false};
		else if (ERRCODE_TO_CATEGORY(code) != ERRCODE_DATA_EXCEPTION)
			return NULL;
	}
	return keys;
}

/* Conditions on single columns let through every combination of their values, which does no harm.
 */
char *
wanted_keys_sql(NullableDatum wanted, Relation relation, const List *columns)
{
	int count;
	const NullableDatum *keys = parse_wanted_keys(wanted, relation, columns, &count);
	char *sql = "";

	for (int at = 0; keys != NULL && at < list_length(columns); at++)
	{
		int column = list_nth_int(columns, at);
		Oid type = base_type_of(relation, column);
		Oid array_type = get_array_type(type);
		ArrayBuildState *values = initArrayResult(type, CurrentMemoryContext, false);
		NullableDatum array = {0};

		for (const NullableDatum *key = keys; key < keys + count; key++)
		{
			NullableDatum part = part_of_key(columns, *key, at);

			accumArrayResult(values, part.value, part.isnull, type, NULL);
		}
		array.value = makeArrayResult(values, CurrentMemoryContext);
		sql = psprintf("%s %s %s %s ANY (%s::%s)", sql, at == 0 ? "AS source WHERE" : "AND",
		               column_sql(column_at(relation, column)),
		               operator_sql(equality_of(relation, column)),
		               quote_literal_cstr(key_to_text(key_type_of(array_type), array)),
		               format_type_extended(array_type, -1,
		                                    FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
	}
	return sql;
}
