/* The layout with one array, a whole series, in each row. */
#include "postgres.h"

#include "access/relation.h"
#include "utils/builtins.h"

#include "pg/source/columns.h"
#include "pg/source/passed_rows.h"
#include "pg/source/source.h"
#include "pg/source/wanted_keys.h"

typedef struct ArrayReader
{
	PieceVisitor visit;
	void *argument;
} ArrayReader;

static void
yield_row(void *argument, const NullableDatum *columns)
{
	const ArrayReader *reader = argument;
	Piece piece = piece_of_array((RowKey){columns[0]}, columns[1]);

	reader->visit(reader->argument, &piece);
}

/* An array is rounded only when it is read, so the purpose is not needed yet. */
static void
read_arrays(const Source *source, Purpose purpose, PieceVisitor visit, void *argument)
{
	const NamedRows *passed = passed_rows(source->id);
	ParamListInfo parameters = passed != NULL ? makeParamList(0) : NULL;

	if (passed != NULL)
		offer_rows(parameters, passed->environment);
	visit_rows(psprintf("SELECT %s, %s FROM %s%s", source->key, source->series, source->relation,
	                    source->filter),
	           parameters, source->relation, yield_row, &(ArrayReader){visit, argument});
}

static const Layout arrays_layout = {.has_series_in_rows = true, .read = read_arrays};

/* Only this process has the rows. */
static const Layout passed_layout = {.read = read_arrays};

static int
series_column(Relation relation, const ColumnChoice *choice)
{
	List *columns = all_columns(relation);
	List *candidates = columns_of_kind(relation, columns, is_numeric_array_type);

	if (!choice->series.isnull)
	{
		Form_pg_attribute column =
			column_at(relation, named_column(relation, choice->series.value));

		if (!is_numeric_array_type(column->atttypid))
			ereport(
				ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" is of type %s, not a numeric array", NameStr(column->attname),
			           format_type_be(column->atttypid)),
				errhint(
					"Name a column of real[], float8[], smallint[], integer[], bigint[] or numeric[]."));
		return column->attnum;
	}

	if (candidates == NIL)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("relation \"%s\" has no numeric array column",
		           RelationGetRelationName(relation)),
			errdetail("Its columns are: %s.", column_names(relation, columns)),
			choice->series_argument == NULL || strcmp(choice->series_argument, "series_column") == 0
				? errhint(
					  "If each row has a time and a reading, use sdtw_search_samples. Otherwise search a view that builds each series with array_agg.")
				: errhint(
					  "It needs an array in each row. Check the order of the relations, or pass a view that builds the arrays."));
	if (list_length(candidates) > 1)
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
		        errmsg("relation \"%s\" has several numeric array columns",
		               RelationGetRelationName(relation)),
		        errhint("Pass one of them as %s: %s.", choice->series_argument,
		                column_names(relation, candidates)));
	return linitial_int(candidates);
}

static List *
key_columns(Relation relation, const ColumnChoice *choice, int series)
{
	List *columns;

	if (!choice->key.isnull)
		return list_make1_int(named_column(relation, choice->key.value));
	columns = primary_key_columns(relation);
	if (columns != NIL || choice->key_argument == NULL)
		return columns;

	columns = list_delete_int(all_columns(relation), series);
	if (list_length(columns) > 1)
		ereport(NOTICE,
		        errmsg("using column \"%s\" as the key of \"%s\"",
		               NameStr(column_at(relation, linitial_int(columns))->attname),
		               RelationGetRelationName(relation)),
		        errhint("It has no primary key. Pass %s to choose.", choice->key_argument));
	return list_truncate(columns, 1);
}

static Source
open_passed(Oid id, Relation relation)
{
	ColumnChoice choice = {{NameGetDatum(&column_at(relation, PASSED_SERIES)->attname)}};
	Source source = {
		.layout = &passed_layout,
		.id = id,
		.relation = RelationGetRelationName(relation),
		.series = column_names(relation, list_make1_int(series_column(relation, &choice))),
		.filter = "",
	};

	source.key = key_sql(relation, list_make1_int(PASSED_KEY), &source.key_type);
	return source;
}

static Source
open_stored(Oid id, ColumnChoice choice)
{
	Relation relation = open_relation(id);
	char kind = relation->rd_rel->relkind;
	int series = series_column(relation, &choice);
	List *key = key_columns(relation, &choice, series);
	Source source = {
		.layout = &arrays_layout,
		.id = id,
		.relation = relation_sql(id),
		.series = column_names(relation, list_make1_int(series)),
		.filter =
			choice.wanted_keys != NULL ? wanted_keys_sql(*choice.wanted_keys, relation, key) : "",
		.is_table = kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE ||
	                kind == RELKIND_MATVIEW,
	};

	source.is_narrowed = source.filter[0] != '\0';
	source.key = key_sql(relation, key, &source.key_type);
	relation_close(relation, NoLock);
	return source;
}

Source
arrays_open(Oid id, ColumnChoice choice)
{
	const NamedRows *passed = passed_rows(id);

	return passed != NULL ? open_passed(id, passed->relation) : open_stored(id, choice);
}
