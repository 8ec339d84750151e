#include "postgres.h"

#include "common/hashfn.h"
#include "utils/datum.h"

#include "pg/base/backend_host.h"
#include "pg/time/key_table.h"

typedef struct Slot
{
	NullableDatum key;
	KeyEntry *entry;
	uint32 hash;
	char status;
} Slot;

static inline uint32
hash_key(const KeyType *type, NullableDatum key)
{
	if (key.isnull)
		return 0;
	if (type->by_value)
		return murmurhash32((uint32) key.value ^ murmurhash32((uint64) key.value >> 32));
	return datum_image_hash(key.value, false, type->length);
}

static inline bool
have_same_bytes(const KeyType *type, NullableDatum a, NullableDatum b)
{
	if (a.isnull || b.isnull)
		return a.isnull == b.isnull;
	return type->by_value ? a.value == b.value
	                      : datum_image_eq(a.value, b.value, false, type->length);
}

bool
keys_are_identical(const KeyType *type, NullableDatum a, NullableDatum b)
{
	return have_same_bytes(type, a, b);
}

#define SH_PREFIX slots
#define SH_ELEMENT_TYPE Slot
#define SH_KEY_TYPE NullableDatum
#define SH_KEY key
#define SH_HASH_KEY(slots, key) hash_key((slots)->private_data, key)
#define SH_EQUAL(slots, a, b) have_same_bytes((slots)->private_data, a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(slots, slot) (slot)->hash
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

KeyTable
key_table_create(KeyType type, size_t entry_size)
{
	return (KeyTable){type, entry_size, new_context("gpusdtw keys")};
}

void
key_table_clear(KeyTable *table)
{
	MemoryContextReset(table->context);
	*table = (KeyTable){table->type, table->entry_size, table->context};
}

static KeyEntry *
look_up(KeyTable *table, NullableDatum key)
{
	bool is_known;
	Slot *slot;

	if (table->slots == NULL)
		table->slots = slots_create(table->context, 16, &table->type);
	slot = slots_insert(table->slots, key, &is_known);
	if (is_known)
		return slot->entry;
	slot->entry = MemoryContextAllocZero(table->context, table->entry_size);
	slot->key = slot->entry->key = key_copy(table->type, (RowKey){key}, table->context).value;
	*(table->last != NULL ? &table->last->next : &table->first) = slot->entry;
	table->last = slot->entry;
	return slot->entry;
}

/* Rows tend to come by key, or from each key in turn. */
void *
key_table_enter(KeyTable *table, NullableDatum key)
{
	KeyEntry *recent = table->recent;
	KeyEntry *entry = recent != NULL ? recent->follower : NULL;

	if (entry == NULL || !have_same_bytes(&table->type, entry->key, key))
		entry = look_up(table, key);
	if (recent != NULL)
		recent->follower = entry;
	table->recent = entry;
	return entry;
}
