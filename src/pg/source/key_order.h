/*
 * Reads keys from text, and compares them as GROUP BY does. Equal keys can be spelled differently,
 * as 1.0 and 1.00 are, so their text cannot tell series apart.
 */
#ifndef GPUSDTW_KEY_ORDER_H
#define GPUSDTW_KEY_ORDER_H

#include "utils/sortsupport.h"

#include "pg/source/sample_columns.h"

typedef struct KeyOrder
{
	KeyType type;
	Oid input_type; /* InvalidOid if the source has no key */
	int32 modifier;
	SortSupportData support;
} KeyOrder;

extern KeyOrder *key_order_create(const SampleColumns *columns);

/* The text is as key_print gives it, and came from that argument. */
extern NullableDatum key_order_parse(const KeyOrder *order, Argument argument, const char *text);

/* NULL is last. */
extern int key_order_compare(KeyOrder *order, NullableDatum a, NullableDatum b);

/* For qsort_arg and bsearch_arg, on elements that begin with a NullableDatum. */
extern int key_order_compare_elements(const void *a, const void *b, void *order);

#endif
