/* A hash table that tells keys apart by their bytes. That is quick, but equal keys may differ. */
#ifndef GPUSDTW_KEY_TABLE_H
#define GPUSDTW_KEY_TABLE_H

#include "pg/base/keys.h"

/* The first member of the caller's entries. */
typedef struct KeyEntry
{
	NullableDatum key;
	struct KeyEntry *next;
	struct KeyEntry *follower; /* the one that was entered after it, the last time */
} KeyEntry;

typedef struct KeyTable
{
	KeyType type;
	size_t entry_size;
	MemoryContext context; /* of the entries; what they point to belongs in it or under it */
	struct slots_hash *slots;

	/* In the order of their arrival. That of their hashes would be the worst for another table. */
	KeyEntry *first;
	KeyEntry *last;
	KeyEntry *recent;
} KeyTable;

/* It lives under the current memory context. */
extern KeyTable key_table_create(KeyType type, size_t entry_size);
extern void key_table_clear(KeyTable *table);

/* The rest of a new entry is zeros. */
extern void *key_table_enter(KeyTable *table, NullableDatum key);

extern bool keys_are_identical(const KeyType *type, NullableDatum a, NullableDatum b);

#endif
