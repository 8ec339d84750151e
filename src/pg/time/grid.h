/*
 * The points to which readings are moved to make them evenly spaced: the multiples of a step, from
 * an origin. Only float times are placed with rounding.
 *
 * A point is a Time whose order is the point's number. Its `original` orders the readings at
 * that point. Where the number does not fit, the order is the least or the greatest int64, and
 * `original` finds the number in the clock's file.
 */
#ifndef GPUSDTW_GRID_H
#define GPUSDTW_GRID_H

#include "pg/base/arguments.h"
#include "pg/base/problem.h"
#include "pg/time/samples.h"

/* Stands for any distance that is too great to count. */
#define MANY_STEPS PG_UINT64_MAX

typedef struct Grid Grid;

/* Returns NULL if the call has no step. The clock must outlive the grid. */
extern Grid *grid_create(Clock *clock, const Arguments *arguments);

/* For placing float8, numeric or, with a whole step, bigint. `first` gets the origin's point. */
extern Grid *grid_create_at(Clock *clock, Datum origin, double step, Time *first);

/* Finds the nearest point, the later on a tie. A point that is out of range is still given. */
extern bool grid_place(Grid *grid, Datum time, Time *point, Problem *problem);

/* The same for a numeric, on a grid whose times are not whole. */
extern bool grid_place_decimal(Grid *grid, Datum time, Time *point, Problem *problem);

/* Whether the point's order may be that of other points too. */
extern bool grid_is_far(const Grid *grid, Time point);

extern uint64 grid_steps_between(const Grid *grid, Time earlier, Time later);

/* Whether two points that are so many steps apart have a gap between them, rather than a line. */
extern bool grid_has_gap(const Grid *grid, Time earlier, Time later, uint64 steps);

/*
 * Raises an error if the grid is of days from the default origin, and these readings, which come
 * about a step apart, lie so near the edge between two points that some share one or skip one.
 */
extern void grid_check_days(const Grid *grid, const SampleGroup *sorted);

/* The time that so many steps take, as clock_step would give it. */
extern double grid_duration(const Grid *grid, uint64 steps);

/*
 * Prints the time that comes so many steps after the point. An exact one, read as a numeric, gives
 * the same point back, even where the times' floats are too coarse.
 */
extern char *grid_print(const Grid *grid, Time point, int64 steps, bool is_exact);

#endif
