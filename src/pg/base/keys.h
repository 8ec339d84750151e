/* Rows' keys, which may be of any type until they are returned as text. */
#ifndef GPUSDTW_KEYS_H
#define GPUSDTW_KEYS_H

#include "fmgr.h"
#include "utils/sortsupport.h"

typedef struct KeyType
{
	Oid type;
	int16 length;
	bool by_value;
} KeyType;

/* For a search whose keys are all NULL. */
#define NO_KEY_TYPE ((KeyType){InvalidOid, 0, true})

extern KeyType key_type_of(Oid type);

typedef struct RowKey
{
	NullableDatum value;
	int64 tag;  /* the caller's own, which comes back with the row's matches */
	char *text; /* once it has been printed */
} RowKey;

extern Datum key_copy_value(KeyType type, Datum value, MemoryContext context);

/* Copies it into the context. */
static inline RowKey
key_copy(KeyType type, RowKey key, MemoryContext context)
{
	if (!key.value.isnull && !type.by_value)
		key.value.value = key_copy_value(type, key.value.value, context);
	key.text = NULL;
	return key;
}

/*
 * Prints keys the same whatever the session's settings, in the current memory context. Those
 * settings stay changed from the first key until key_printer_end.
 */
typedef struct KeyPrinter
{
	KeyType type;
	FmgrInfo output;
	int nest_level;
} KeyPrinter;

/* Returns NULL for a NULL key. */
extern char *key_print(KeyPrinter *printer, NullableDatum key);
extern void key_printer_end(KeyPrinter *printer);

/* Both of the above, for one key. */
extern char *key_to_text(KeyType type, NullableDatum key);

/* Bytewise, with NULL last. */
extern int key_compare(const char *a, const char *b);

/*
 * Compares keys as GROUP BY does, with NULL last. Equal keys can be spelled differently, as 1.0 and
 * 1.00 are, so their text cannot tell series apart.
 */
typedef struct KeyOrder
{
	KeyType type;
	Oid less;
	SortSupportData support;
} KeyOrder;

extern KeyOrder *key_order_create(KeyType type, Oid collation);
extern int key_order_compare(KeyOrder *order, NullableDatum a, NullableDatum b);

/* For qsort_arg and bsearch_arg, on elements that begin with a NullableDatum. */
extern int key_order_compare_elements(const void *a, const void *b, void *order);

/* For messages: `the series with key "7"`, where the noun is "series". */
extern char *key_describe(const char *noun, KeyType type, NullableDatum key);

#endif
