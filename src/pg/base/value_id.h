/*
 * Names for TOASTed values, under which the service caches them.
 *
 * The executor decides which rows a query sees. The cache only stands in for fetching a value
 * whose pointer the query already holds, so it cannot show a caller anything else.
 */
#ifndef GPUSDTW_VALUE_ID_H
#define GPUSDTW_VALUE_ID_H

#include "service/protocol.h"

/* Returns false unless the value is in a TOAST table. Fills in only what its pointer says. */
extern bool value_id_from_pointer(Datum value, ValueId *id);

/* Fills in the rest. Where it cannot, the id has no database, and must not be used for caching. */
extern void value_ids_complete(ValueId *ids, int count);

/* Returns the TOAST pointer again. */
extern Datum value_id_to_pointer(const ValueId *id);

/*
 * Whether the OID counter is so near its end that the cache must be emptied. Asked every second,
 * this leaves no id from one round of the counter for the next.
 */
extern bool value_ids_are_expiring(void);

#endif
