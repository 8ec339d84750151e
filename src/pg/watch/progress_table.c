#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "pg/source/columns.h"
#include "pg/watch/progress_table.h"

typedef struct ProgressColumn
{
	const char *name;
	Oid type;
	bool is_added; /* by the function, if the table lacks it */
	AclMode privileges;
} ProgressColumn;

#define WRITING (ACL_SELECT | ACL_INSERT | ACL_UPDATE)

static const ProgressColumn progress_columns[] = {
	{"key", TEXTOID, false, ACL_SELECT | ACL_INSERT},
	{"done_at", TEXTOID, false, WRITING},
	{"gpusdtw_query", JSONBOID, true, WRITING},
	{"gpusdtw_state", JSONBOID, true, WRITING},
};

void
execute_sql(const char *sql, int count, Oid *types, Datum *values)
{
	int result = SPI_execute_with_args(sql, count, types, values, NULL, false, 0);

	if (result < 0)
		elog(ERROR, "could not run \"%s\": %s", sql, SPI_result_code_string(result));
}

/* ON CONFLICT would take it as an arbiter, and refuse it. */
static bool
has_deferrable_key(Relation relation, int key)
{
	bool is_found = false;
	ListCell *cell;

	foreach (cell, RelationGetIndexList(relation))
	{
		Relation index = relation_open(lfirst_oid(cell), AccessShareLock);
		Form_pg_index form = index->rd_index;

		is_found |= form->indisunique && !form->indimmediate && form->indnkeyatts == 1 &&
		            form->indkey.values[0] == key;
		relation_close(index, AccessShareLock);
	}
	return is_found;
}

/* Returns NULL if nothing is wrong. */
static const char *
describe_wrong_shape(Relation relation)
{
	char kind = relation->rd_rel->relkind;
	int key = attnameAttNum(relation, "key", false);

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
		return "It is not a table.";
	for (size_t at = 0; at < lengthof(progress_columns); at++)
	{
		const ProgressColumn *wanted = &progress_columns[at];
		int number = attnameAttNum(relation, wanted->name, false);

		if (number == InvalidAttrNumber && wanted->is_added)
			continue;
		if (number == InvalidAttrNumber)
			return psprintf("It has no column \"%s\".", wanted->name);
		if (column_at(relation, number)->atttypid != wanted->type)
			return psprintf("Its column \"%s\" is of type %s, not %s.", wanted->name,
			                format_type_be(column_at(relation, number)->atttypid),
			                format_type_be(wanted->type));
		if (column_at(relation, number)->attnotnull && number != key)
			return psprintf("Its column \"%s\" does not allow NULL.", wanted->name);
	}
	if (has_deferrable_key(relation, key))
		return "Its key is DEFERRABLE.";
	if (!equal(primary_key_columns(relation), list_make1_int(key)))
		return "Its primary key is not the column \"key\" alone.";
	return NULL;
}

static void
check_shape(Relation relation)
{
	const char *wrong = describe_wrong_shape(relation);

	if (wrong != NULL)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("relation \"%s\" cannot hold the progress of a standing query",
		           RelationGetRelationName(relation)),
			errdetail("%s", wrong),
			errhint(
				"Give each standing query a table of its own: CREATE TABLE progress (key text PRIMARY KEY, done_at text);"));
}

/* A temporary table is allowed, since whoever makes one expects it to go. */
static void
check_logged(Oid id)
{
	ListCell *cell;

	foreach (cell, find_all_inheritors(id, AccessShareLock, NULL))
		if (get_rel_persistence(lfirst_oid(cell)) == RELPERSISTENCE_UNLOGGED &&
		    get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION)
			ereport(
				ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg(
					"relation \"%s\" cannot hold the progress of a standing query, because it is UNLOGGED",
					get_rel_name(lfirst_oid(cell))),
				errdetail("A crash would empty it, and every alert would come again."),
				errhint("Run: ALTER TABLE %s SET LOGGED;", relation_sql(lfirst_oid(cell))));
}

/* Returns NULL if the table has every column. */
static char *
statement_to_add_columns(Relation relation)
{
	StringInfo sql = makeStringInfo();

	for (size_t at = 0; at < lengthof(progress_columns); at++)
		if (attnameAttNum(relation, progress_columns[at].name, false) == InvalidAttrNumber)
			appendStringInfo(sql, "%s ADD COLUMN %s %s", sql->len > 0 ? "," : "",
			                 progress_columns[at].name, format_type_be(progress_columns[at].type));
	return sql->len > 0
	           ? psprintf("ALTER TABLE %s%s;", relation_sql(RelationGetRelid(relation)), sql->data)
	           : NULL;
}

/* Returns NULL if the caller has every privilege, on the table or on its columns. */
static char *
statement_to_grant(Relation relation)
{
	Oid id = RelationGetRelid(relation);
	AclMode on_table = pg_class_aclmask(id, GetUserId(), WRITING, ACLMASK_ALL);

	for (size_t at = 0; at < lengthof(progress_columns); at++)
	{
		int number = attnameAttNum(relation, progress_columns[at].name, false);
		AclMode lacked = progress_columns[at].privileges & ~on_table;

		for (AclMode one = 1; number != InvalidAttrNumber && one <= lacked; one <<= 1)
			if ((lacked & one) &&
			    pg_attribute_aclcheck(id, (AttrNumber) number, GetUserId(), one) == ACLCHECK_OK)
				lacked &= ~one;
		if (lacked != 0)
			return psprintf("GRANT SELECT, INSERT, UPDATE ON %s TO %s;", relation_sql(id),
			                quote_identifier(GetUserNameFromId(GetUserId(), false)));
	}
	return NULL;
}

static void
check_privileges(Relation relation, const char *alter)
{
	const char *grant = statement_to_grant(relation);

	if (alter != NULL && !has_privs_of_role(GetUserId(), relation->rd_rel->relowner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
		        errmsg("the progress table \"%s\" needs columns that only its owner can add",
		               RelationGetRelationName(relation)),
		        errhint("As its owner, run: %s%s%s", alter, grant != NULL ? " " : "",
		                grant != NULL ? grant : ""));
	if (grant != NULL)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
		        errmsg("permission denied for the progress table \"%s\"",
		               RelationGetRelationName(relation)),
		        errhint("As its owner, run: %s", grant));
}

/*
 * The turn is a lock on the table as an object, which nothing else takes. Any lock on it as a
 * relation that conflicts with itself would also wait for ANALYZE and VACUUM. It comes first, so
 * that no call which waits for it stands in the way of adding the columns.
 */
void
take_progress_table(Oid id)
{
	Relation relation;
	const char *alter;

	LockDatabaseObject(RelationRelationId, id, 0, ExclusiveLock);
	relation = open_relation(id);
	check_shape(relation);
	check_logged(id);
	alter = statement_to_add_columns(relation);
	check_privileges(relation, alter);
	if (alter != NULL && relation->rd_refcnt > 1)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_IN_USE),
			errmsg(
				"the progress table \"%s\" needs columns that cannot be added while this statement reads it",
				RelationGetRelationName(relation)),
			errhint("First run: %s", alter));
	relation_close(relation, NoLock);
	if (alter == NULL)
		return;
	SPI_connect();
	execute_sql(alter, 0, NULL, NULL);
	SPI_finish();
}
