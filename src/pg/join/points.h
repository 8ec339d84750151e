/* The points of a join, read into memory as float64, with their keys as text. */
#ifndef GPUSDTW_POINTS_H
#define GPUSDTW_POINTS_H

#include "pg/base/backend_host.h"
#include "pg/source/source.h"

typedef struct KeyList
{
	text **keys; /* each may be NULL */
	size_t count;
	size_t capacity;
} KeyList;

/* Its maker sets the first two members. */
typedef struct Points
{
	BackendHost memory;
	double epsilon;
	uint32 dimensions; /* 0 until there is an array */
	char *first_point; /* that one, for messages */
	double *coordinates;
	size_t capacity;
	KeyList usable;   /* for each point in `coordinates` */
	KeyList unusable; /* the rows that are NULL, or have a coordinate that is not finite */

	/* Keys are packed into blocks. */
	char *key_room;
	size_t key_room_size;
} Points;

/* Adds the rows of the source, or raises an error that names one that does not fit. */
extern void points_read(Points *points, const Source *source);

#endif
