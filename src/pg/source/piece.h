/* Some samples of one series: what a layout yields, and all that the code above it sees. */
#ifndef GPUSDTW_PIECE_H
#define GPUSDTW_PIECE_H

#include "pg/base/keys.h"
#include "pg/base/series.h"
#include "pg/base/value_id.h"
#include "pg/source/recording.h"

/*
 * Its samples are an array or a recording, which is not fetched until the piece is opened, or else
 * floats in memory. Either way, series_read then writes them straight to where they are needed.
 */
typedef struct Piece
{
	RowKey key;           /* with a tag that leads back to the times */
	Datum array;          /* or 0 */
	Series series;        /* unless they are in memory, from piece_open on */
	Recording *recording; /* or NULL; a search reads it in stretches, and does not open it */
} Piece;

static inline Piece
piece_of_array(RowKey key, NullableDatum array)
{
	return (Piece){key, array.isnull ? 0 : array.value};
}

/* The samples that are cached under this id. */
static inline Piece
piece_of_id(RowKey key, const ValueId *id)
{
	return (Piece){key, value_id_to_pointer(id)};
}

/* A row whose series is NULL has a key, but cannot be opened. */
static inline bool
piece_is_null(const Piece *piece)
{
	return piece->array == 0 && piece->series.channels == 0;
}

/* Returns false unless its samples can be cached. It fetches nothing: see value_id_from_pointer. */
static inline bool
piece_find_id(const Piece *piece, ValueId *id)
{
	return piece->array != 0 && value_id_from_pointer(piece->array, id);
}

static inline bool
piece_open(Piece *piece, Problem *problem)
{
	if (piece->recording != NULL)
		piece->series = recording_read_whole(piece->recording);
	return piece->array == 0 || series_open(piece->array, &piece->series, problem);
}

/* Frees the copy that opening may have made. */
static inline void
piece_close(const Piece *piece)
{
	if (piece->array != 0 && PointerGetDatum(piece->series.array) != piece->array)
		pfree(piece->series.array);
}

#endif
