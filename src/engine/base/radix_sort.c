#include "engine/base/radix_sort.h"

#include <string.h>

#include "engine/base/parts.h"

#define DIGIT_BITS 9
#define DIGITS (1 << DIGIT_BITS)
#define PART_VALUES 65536

typedef struct Pass
{
	uint64_t *from;
	uint64_t *to;
	uint32_t (*places)[DIGITS]; /* for each part: how many have each digit, then where they go */
	int shift;
} Pass;

static void
count_digits(void *argument, size_t from, size_t to)
{
	const Pass pass = *(const Pass *) argument;
	uint32_t *counts = pass.places[from / PART_VALUES];

	memset(counts, 0, DIGITS * sizeof(uint32_t));
	for (size_t at = from; at < to; at++)
		counts[(pass.from[at] >> pass.shift) % DIGITS]++;
}

static void
move_values(void *argument, size_t from, size_t to)
{
	const Pass pass = *(const Pass *) argument;
	uint32_t *places = pass.places[from / PART_VALUES];

	for (size_t at = from; at < to; at++)
		pass.to[places[(pass.from[at] >> pass.shift) % DIGITS]++] = pass.from[at];
}

uint64_t *
radix_sort(Host *host, uint64_t *values, size_t count, int low_bit, int end_bit)
{
	size_t parts = (count + PART_VALUES - 1) / PART_VALUES;
	Pass pass = {values, host_allocate(host, count, sizeof(uint64_t)),
	             host_allocate(host, parts, DIGITS * sizeof(uint32_t)), low_bit};

	while (pass.shift < end_bit)
	{
		uint32_t place = 0;

		spread_parts(host, count_digits, &pass, count, PART_VALUES);
		for (int digit = 0; digit < DIGITS; digit++)
			for (size_t part = 0; part < parts; part++)
			{
				place += pass.places[part][digit];
				pass.places[part][digit] = place - pass.places[part][digit];
			}
		spread_parts(host, move_values, &pass, count, PART_VALUES);
		pass = (Pass){pass.to, pass.from, pass.places, pass.shift + DIGIT_BITS};
	}
	host_release(host, pass.to);
	host_release(host, pass.places);
	return pass.from;
}

void
radix_sort_records(Host *host, void *records, size_t count, size_t size, size_t offset)
{
	uint64_t *order;
	char *copy;

	if (count < 2)
		return;
	order = host_allocate(host, count, sizeof(uint64_t));
	copy = memcpy(host_allocate(host, count, size), records, count * size);
	for (size_t at = 0; at < count; at++)
	{
		uint32_t key;

		memcpy(&key, copy + at * size + offset, sizeof(key));
		order[at] = (uint64_t) key << 32 | at;
	}
	order = radix_sort(host, order, count, 32, 64);
	for (size_t at = 0; at < count; at++)
		memcpy((char *) records + at * size, copy + (uint32_t) order[at] * size, size);
	host_release(host, order);
	host_release(host, copy);
}
