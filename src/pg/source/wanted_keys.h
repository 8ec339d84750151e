/*
 * The keys that a statement's WHERE clause lists. A source may skip the other series, and need not:
 * the statement tests each match itself.
 */
#ifndef GPUSDTW_WANTED_KEYS_H
#define GPUSDTW_WANTED_KEYS_H

#include "utils/rel.h"

/*
 * Takes ARGUMENT_WANTED_KEYS, and the columns of the key. Returns the values that might print as
 * those keys, or NULL if the source should read every series.
 */
extern NullableDatum *parse_wanted_keys(NullableDatum wanted, Relation relation,
                                        const List *columns, int *count);

/* The same as what follows the relation's name in a SELECT. It may be empty. */
extern char *wanted_keys_sql(NullableDatum wanted, Relation relation, const List *columns);

#endif
