#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "pg/index/rows.h"
#include "pg/source/columns.h"

/* A numeric whose float8 is within these converts without an error. */
#define LEAST_DECIMAL 1e-300
#define GREATEST_DECIMAL 1e300

static void
describe_key(RowShape *shape)
{
	Oid hash = InvalidOid;
	ListCell *cell;

	key_sql(shape->heap, shape->key, &shape->format.key_type);
	if (list_length(shape->key) > 1)
		shape->key_row =
			lookup_rowtype_tupdesc_copy(RECORDOID, row_key_modifier(shape->heap, shape->key));
	foreach (cell, shape->key)
	{
		Form_pg_attribute column = column_at(shape->heap, lfirst_int(cell));

		hash =
			lookup_type_cache(column->atttypid, TYPECACHE_EQ_OPR | TYPECACHE_HASH_PROC)->hash_proc;
		if (!OidIsValid(hash))
			return;
		shape->collation = column->attcollation;
	}
	if (OidIsValid(hash))
		fmgr_info(shape->key_row != NULL ? F_HASH_RECORD : hash, &shape->hash);
}

RowShape
row_shape(Relation heap, List *key, int time, List *values)
{
	RowShape shape = {heap,
	                  key,
	                  time,
	                  values,
	                  time,
	                  .format = {.time_length = column_at(heap, time)->attlen,
	                             .channels = list_length(values),
	                             .is_narrow = true},
	                  .time_type = getBaseType(column_at(heap, time)->atttypid)};
	ListCell *cell;

	describe_key(&shape);
	foreach (cell, list_concat_copy(key, values))
		shape.last_column = Max(shape.last_column, lfirst_int(cell));
	foreach (cell, values)
	{
		Oid type = getBaseType(column_at(heap, lfirst_int(cell))->atttypid);

		shape.value_types[foreach_current_index(cell)] = type;
		shape.has_decimal_values |= type == NUMERICOID;
		shape.format.is_narrow &= is_narrow_type(type);
	}
	return shape;
}

RowShape
shape_of_index(Relation heap, Relation index)
{
	const int16 *columns = index->rd_index->indkey.values;
	int time = index->rd_index->indnkeyatts - 1;
	List *key = NIL;
	List *values = NIL;

	for (int at = 0; at < time; at++)
		key = lappend_int(key, columns[at]);
	for (int at = time + 1; at < index->rd_index->indnatts; at++)
		values = lappend_int(values, columns[at]);
	return row_shape(heap, key, columns[time], values);
}

static inline NullableDatum
column_of(const TupleTableSlot *slot, int number)
{
	return (NullableDatum){slot->tts_values[number - 1], slot->tts_isnull[number - 1]};
}

/* The columns are by their places in the shape's key. */
static NullableDatum
form_key(const RowShape *shape, const NullableDatum *columns)
{
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];

	if (shape->key_row == NULL)
		return shape->key != NIL ? columns[0] : ABSENT;
	for (int at = 0; at < list_length(shape->key); at++)
	{
		values[at] = columns[at].value;
		nulls[at] = columns[at].isnull;
	}
	return (NullableDatum){HeapTupleGetDatum(heap_form_tuple(shape->key_row, values, nulls))};
}

void
read_key_and_time(const RowShape *shape, TupleTableSlot *slot, NullableDatum *row)
{
	NullableDatum columns[INDEX_MAX_KEYS];

	slot_getsomeattrs(slot, shape->last_column);
	for (int at = 0; at < list_length(shape->key); at++)
		columns[at] = column_of(slot, list_nth_int(shape->key, at));
	row[SAMPLE_KEY] = form_key(shape, columns);
	row[SAMPLE_TIME] = column_of(slot, shape->time);
}

static inline double
double_of(Oid type, Datum value)
{
	switch (type)
	{
		case FLOAT4OID:
			return DatumGetFloat4(value);
		case FLOAT8OID:
			return DatumGetFloat8(value);
		case INT2OID:
			return DatumGetInt16(value);
		case INT8OID:
			return (double) DatumGetInt64(value);
		case NUMERICOID:
			return DatumGetFloat8(DirectFunctionCall1(numeric_float8, value));
		default:
			return DatumGetInt32(value);
	}
}

void
read_values(const RowShape *shape, const TupleTableSlot *slot, NullableDatum *row)
{
	for (int at = 0; at < (int) shape->format.channels; at++)
	{
		NullableDatum value = column_of(slot, list_nth_int(shape->values, at));

		if (!value.isnull)
			value.value = Float8GetDatum(double_of(shape->value_types[at], value.value));
		row[SAMPLE_VALUE + at] = value;
	}
}

static bool
is_external(const RowShape *shape, const TupleTableSlot *slot, int number)
{
	NullableDatum column = column_of(slot, number);

	return !column.isnull && column_at(shape->heap, number)->attlen == -1 &&
	       VARATT_IS_EXTERNAL(DatumGetPointer(column.value));
}

static bool
is_convertible(Datum decimal)
{
	double size = fabs(float_of_decimal(decimal));

	if (size == 0)
		return DatumGetBool(
			DirectFunctionCall2(numeric_eq, decimal, DirectFunctionCall1(int4_numeric, 0)));
	return (size >= LEAST_DECIMAL && size <= GREATEST_DECIMAL) || !is_finite_decimal(decimal);
}

bool
is_packable(const RowShape *shape, HeapTuple tuple, TupleTableSlot *slot)
{
	bool may_be_external = HeapTupleHasExternal(tuple);

	if (!may_be_external && !shape->has_decimal_values)
		return true;
	slot_getsomeattrs(ExecStoreHeapTuple(tuple, slot, false), shape->last_column);
	for (int number = 1; may_be_external && number <= shape->last_column; number++)
		if (is_external(shape, slot, number) &&
		    (number == shape->time || list_member_int(shape->key, number) ||
		     list_member_int(shape->values, number)))
			return false;
	for (int at = 0; at < (int) shape->format.channels; at++)
	{
		NullableDatum value = column_of(slot, list_nth_int(shape->values, at));

		if (shape->value_types[at] == NUMERICOID && !value.isnull && !is_convertible(value.value))
			return false;
	}
	return true;
}

uint32
hash_of_key(RowShape *shape, NullableDatum key)
{
	if (key.isnull || !OidIsValid(shape->hash.fn_oid))
		return 0;
	return DatumGetUInt32(FunctionCall1Coll(&shape->hash, shape->collation, key.value));
}

int64
rough_time(const RowShape *shape, Datum time)
{
	double number;

	switch (shape->time_type)
	{
		case INT2OID:
			return DatumGetInt16(time);
		case INT4OID:
		case DATEOID:
			return DatumGetInt32(time);
		case FLOAT4OID:
		case FLOAT8OID:
			number = double_of(shape->time_type, time);
			break;
		case NUMERICOID:
			number = float_of_decimal(time);
			break;
		default:
			return DatumGetInt64(time);
	}
	return order_of_float(number);
}

void
append_count(StringInfo bytes, uint32 count)
{
	uint8 packed[MAX_PACKED_TIME_BYTES];

	appendBinaryStringInfo(bytes, (const char *) packed,
	                       (int) (pack_time(&(Stepper){0}, count, packed) - packed));
}

void
append_key(const RowShape *shape, NullableDatum key, StringInfo bytes)
{
	for (int at = 0; at < list_length(shape->key); at++)
	{
		Form_pg_attribute column = column_at(shape->heap, list_nth_int(shape->key, at));
		NullableDatum part = part_of_key(shape->key, key, at);
		const char *data = DatumGetPointer(part.value);
		int size = column->attlen;
		int64 word;

		if (part.isnull)
		{
			append_count(bytes, 0);
			continue;
		}
		if (column->attbyval)
		{
			store_att_byval(&word, part.value, size);
			data = (const char *) &word;
		}
		else if (size < 0)
		{
			const struct varlena *whole = PG_DETOAST_DATUM_PACKED(part.value);

			data = VARDATA_ANY(whole);
			size = (int) VARSIZE_ANY_EXHDR(whole);
		}
		append_count(bytes, size + 1);
		appendBinaryStringInfo(bytes, data, size);
	}
}

static Datum
unpack_column(const FormData_pg_attribute *column, const uint8 *at, uint32 size)
{
	int64 word = 0;
	char *copy;

	if (column->attbyval)
		return fetch_att(memcpy(&word, at, column->attlen), true, column->attlen);
	copy = palloc(VARHDRSZ + size);
	if (column->attlen < 0)
		SET_VARSIZE(copy, VARHDRSZ + size);
	memcpy(column->attlen < 0 ? VARDATA(copy) : copy, at, size);
	return PointerGetDatum(copy);
}

int
place_of(const List *columns, int number)
{
	int at = 0;

	while (list_nth_int(columns, at) != number)
		at++;
	return at;
}

const uint8 *
unpack_key(const RowShape *stored, const RowShape *wanted, const uint8 *at, NullableDatum *key)
{
	NullableDatum columns[INDEX_MAX_KEYS];
	ListCell *cell;

	foreach (cell, stored->key)
	{
		uint32 size = unpack_count(&at);

		if (list_member_int(wanted->key, lfirst_int(cell)))
			columns[place_of(wanted->key, lfirst_int(cell))] =
				size == 0 ? ABSENT
						  : (NullableDatum){unpack_column(column_at(stored->heap, lfirst_int(cell)),
			                                              at, size - 1)};
		at += size - (size > 0);
	}
	*key = form_key(wanted, columns);
	return at;
}
