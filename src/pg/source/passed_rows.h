/* Rows that are in no relation: those that a statement passes as a source, and those of a shard. */
#ifndef GPUSDTW_PASSED_ROWS_H
#define GPUSDTW_PASSED_ROWS_H

#include "utils/queryenvironment.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

typedef struct NamedRows
{
	Relation relation;             /* has only a name and columns, and must not be closed */
	QueryEnvironment *environment; /* for offer_rows: SQL finds the rows there by that name */
} NamedRows;

extern NamedRows name_rows(const char *name, TupleDesc columns, Tuplestorestate *rows);

/*
 * The rows for which gpusdtw_rows returned the id, or NULL if it stands for none. They are a key
 * and a series, or else a key, a time and a value for each channel. A call's column names do not
 * apply to them, so that they can stand beside any table.
 */
extern const NamedRows *passed_rows(Oid id);

#define PASSED_KEY 1
#define PASSED_SERIES 2
#define PASSED_TIME 2

static inline bool
are_readings(const NamedRows *passed)
{
	return RelationGetNumberOfAttributes(passed->relation) > PASSED_TIME;
}

#endif
