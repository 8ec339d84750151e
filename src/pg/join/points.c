#include "postgres.h"

#include <math.h>

#include "engine/join/join.h"
#include "pg/base/series.h"
#include "pg/join/points.h"

#define KEY_BLOCK_BYTES 65536

/* Coordinates this small can differ by so little that the square is lost beside that epsilon. */
#define TINY_EPSILON 1e-140
#define TINY_COORDINATE 1e-120

/*
 * Printing keys may need five settings changed, and the user's view must not run under those. So
 * this many keys wait, and are printed together.
 */
#define MAX_UNPRINTED_KEYS 8192

typedef struct UnprintedKey
{
	NullableDatum value;
	KeyList *list;
	size_t place;
} UnprintedKey;

typedef struct Reading
{
	Points *points;
	const Source *source;
	MemoryContext key_context;
	UnprintedKey *unprinted;
	int unprinted_count;
} Reading;

static text *
keep_key(Points *points, const char *key)
{
	size_t size = VARHDRSZ + strlen(key);
	text *kept;

	if (INTALIGN(size) > points->key_room_size)
	{
		points->key_room_size = Max(INTALIGN(size), KEY_BLOCK_BYTES);
		points->key_room = host_allocate(&points->memory.host, points->key_room_size, 1);
	}
	kept = (text *) points->key_room;
	points->key_room += INTALIGN(size);
	points->key_room_size -= INTALIGN(size);
	SET_VARSIZE(kept, size);
	memcpy(VARDATA(kept), key, size - VARHDRSZ);
	return kept;
}

static void
print_keys(Reading *reading)
{
	MemoryContext caller = MemoryContextSwitchTo(reading->key_context);
	KeyPrinter printer = {reading->source->key_type};

	for (int at = 0; at < reading->unprinted_count; at++)
	{
		const UnprintedKey *key = &reading->unprinted[at];
		const char *printed = key_print(&printer, key->value);

		key->list->keys[key->place] = printed != NULL ? keep_key(reading->points, printed) : NULL;
	}
	key_printer_end(&printer);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(reading->key_context);
	reading->unprinted_count = 0;
}

static void
list_key(Reading *reading, KeyList *list, NullableDatum value)
{
	RowKey key = key_copy(reading->source->key_type, (RowKey){value}, reading->key_context);

	list->keys = host_reserve(&reading->points->memory.host, list->keys, &list->capacity,
	                          list->count + 1, sizeof(text *));
	reading->unprinted[reading->unprinted_count++] = (UnprintedKey){key.value, list, list->count++};
	if (reading->unprinted_count == MAX_UNPRINTED_KEYS)
		print_keys(reading);
}

static bool
check_shape(const Points *points, const ArrayType *array, Problem *problem)
{
	int dimensions = ARR_NDIM(array) > 0 ? ARR_DIMS(array)[0] : 0;

	if (ARR_NDIM(array) > 1)
		return complain(problem, ERRCODE_ARRAY_SUBSCRIPT_ERROR, "is an array of arrays",
		                "A point is a plain list of its coordinates.");
	if (dimensions == 0)
		return complain(problem, ERRCODE_ARRAY_SUBSCRIPT_ERROR, "has no coordinates",
		                "Make it NULL, and it will join nothing.");
	if (dimensions > MAX_DIMENSIONS)
		return complain(
			problem, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
			psprintf("has %d dimensions, and the limit is %d", dimensions, MAX_DIMENSIONS), NULL);
	if (points->dimensions != 0 && points->dimensions != (uint32) dimensions)
		return complain(problem, ERRCODE_ARRAY_SUBSCRIPT_ERROR,
		                psprintf("has %d dimension%s, but %s has %u", dimensions,
		                         dimensions == 1 ? "" : "s", points->first_point,
		                         points->dimensions),
		                NULL);
	if (points->usable.count == MAX_POINTS)
		return complain(problem, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
		                psprintf("is past the limit of %u points", MAX_POINTS), NULL);
	return true;
}

/* Writes it after the usable points, and says whether it is one. */
static bool
read_coordinates(Points *points, ArrayType *array, bool *is_usable, Problem *problem)
{
	size_t first = points->usable.count * points->dimensions;
	bool has_underflow = false;
	bool has_tiny = false;
	double *point;

	*is_usable = !array_contains_nulls(array);
	if (!*is_usable)
		return true;
	points->coordinates = host_reserve(&points->memory.host, points->coordinates, &points->capacity,
	                                   first + points->dimensions, sizeof(double));
	point = points->coordinates + first;
	if (!read_as_doubles(array, points->dimensions, point, &has_underflow) || has_underflow)
		return complain(problem, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
		                "has a coordinate that is out of range for type double precision", NULL);
	for (uint32 at = 0; at < points->dimensions; at++)
	{
		*is_usable &= fabs(point[at]) < INFINITY;
		has_tiny |= point[at] != 0 && fabs(point[at]) < TINY_COORDINATE;
	}
	return !(*is_usable && has_tiny && points->epsilon < TINY_EPSILON) ||
	       complain(problem, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
	                psprintf("is out of range: it has a coordinate below %g in magnitude",
	                         TINY_COORDINATE),
	                psprintf("Scale the points up, or make epsilon at least %g.", TINY_EPSILON));
}

static char *
describe_point(const Reading *reading, NullableDatum key)
{
	return psprintf("%s in %s", key_describe("point", reading->source->key_type, key),
	                reading->source->relation);
}

/* A point keeps all its digits, so it is read from the array, and not as floats. */
static void
read_point(void *argument, Piece *piece)
{
	Reading *reading = argument;
	Points *points = reading->points;
	ArrayType *array = piece_is_null(piece) ? NULL : DatumGetArrayTypeP(piece->array);
	bool is_usable = false;
	Problem problem;

	if (array != NULL && !check_shape(points, array, &problem))
		report_problem(ERROR, describe_point(reading, piece->key.value), &problem);
	if (array != NULL && points->dimensions == 0)
	{
		points->dimensions = ARR_DIMS(array)[0];
		points->first_point =
			MemoryContextStrdup(points->memory.context, describe_point(reading, piece->key.value));
	}
	if (array != NULL && !read_coordinates(points, array, &is_usable, &problem))
		report_problem(ERROR, describe_point(reading, piece->key.value), &problem);
	list_key(reading, is_usable ? &points->usable : &points->unusable, piece->key.value);
}

void
points_read(Points *points, const Source *source)
{
	Reading reading = {points, source, new_context("gpusdtw keys"),
	                   palloc(MAX_UNPRINTED_KEYS * sizeof(UnprintedKey))};

	source_read(source, (Purpose){NORMALIZATION_NONE, 1}, read_point, &reading);
	print_keys(&reading);
	MemoryContextDelete(reading.key_context);
	pfree(reading.unprinted);
}
