/*
 * What every device is told about each window of a profile job. The host computes all of it.
 *
 * An array that describes samples has a plane for each channel. So whatever takes a window or a
 * group also takes one channel of it, as window_in_channel or group_in_channel numbers it. Only the
 * first plane tells which windows are absent.
 */
#ifndef GPUSDTW_WINDOW_TABLE_H
#define GPUSDTW_WINDOW_TABLE_H

#include <math.h>

#include "engine/base/host.h"
#include "engine/profile/nearest.h"
#include "engine/profile/profile_job.h"

/* Every array has this many elements after the last sample's, for windows that are absent. */
#define TABLE_MARGIN 64

#define GROUP_WINDOWS 16

/* A sum over a window puts term i in slot i % WINDOW_SLOTS, so that it can be vectorized. */
#define WINDOW_SLOTS 8

/* Costs between z-scores are multiples of this, so that rounding noise does not settle a tie. */
#define COST_GRID 0x1p-30

typedef enum WindowKind
{
	WINDOW_ABSENT, /* it leaves its stretch, deviates too little, or has been withdrawn */
	WINDOW_FLAT,   /* its only channel has z-scores of 0, so its costs are known without a device */
	WINDOW_COMPARED /* the only kind that a device sees */
} WindowKind;

/* warped.h explains a lens. */
typedef struct LensTable
{
	float *scales;
	float *shifts;
	float *factors;
	float *offsets; /* infinite where no window is compared */
} LensTable;

/* groups.h explains these. */
typedef struct GroupTable
{
	uint32_t count;
	uint32_t plane; /* with a margin of absent groups */
	uint32_t size;  /* of each array, with all its planes */
	LensTable lenses;

	/* A range reaches slope * |centre| + margin each way. Without a bound, that is infinite. */
	float *slopes;
	float *margins;

	/* These have GROUP_WINDOWS times as many elements; see dealt_place. */
	float *values;
	float *lows; /* the least and the greatest value within the groups' band of each sample */
	float *highs;
} GroupTable;

typedef struct WindowTable
{
	uint32_t length;
	uint32_t radius;
	uint32_t channels;
	uint32_t count;           /* of the windows, with the absent ones between stretches */
	uint32_t size;            /* of each array, or of each of its planes */
	uint32_t reference_start; /* as in ProfileShape */
	bool is_normalized;
	double grid;      /* COST_GRID, or 0 for raw values, which have no natural scale */
	double tolerance; /* above the relative error of any float64 sum over a window's channels */

	float *values;
	uint8_t *kinds;
	uint32_t *first_later;    /* the first later window that is far enough to be a neighbour */
	uint32_t *next_candidate; /* none before it can be a compared neighbour; at most `count` */
	Nearest *nearest;

	/* For Euclidean costs. diagonal.h explains these. */
	double *means;
	double *weights; /* gain / |window - mean|, or if raw the gain; NaN unless it is compared */
	double *rises;
	double *swings;
	double *noises;
	double start_noise;
	double half_per_sample; /* 1 / (2 length), because a GPU divides slowly */

	/* NULL for one channel. diagonal.h explains these too. */
	double *peak_weights;
	double *biases; /* in one plane */

	/* For warped costs, and NULL if the radius is 0. warped.h explains these. */
	LensTable lenses;
	GroupTable groups;
	float *lows; /* the least and the greatest value within the radius of each sample */
	float *highs;
	uint32_t stride;
	double growth;
} WindowTable;

/* Makes the window absent. A device learns of it when it is next refreshed. */
extern void window_table_withdraw(WindowTable *table, uint32_t window);

/* The end of the earlier windows that are far enough to be its neighbours. */
extern uint32_t end_of_earlier(const WindowTable *table, uint32_t window);

ON_ANY_DEVICE uint32_t
window_in_channel(const WindowTable *table, uint32_t window, uint32_t channel)
{
	return window + channel * table->size;
}

ON_ANY_DEVICE uint32_t
group_in_channel(const GroupTable *groups, uint32_t group, uint32_t channel)
{
	return group + channel * groups->plane;
}

/* The end of the windows whose neighbours are wanted. */
ON_ANY_DEVICE uint32_t
end_of_subjects(const WindowTable *table)
{
	return table->reference_start > 0 ? table->reference_start : table->count;
}

/* Offers each of two windows to the other, as far as their neighbours are wanted. */
ON_ANY_DEVICE void
offer_pair(const WindowTable *table, uint32_t row, uint32_t column, float cost)
{
	nearest_offer(&table->nearest[row], nearest_of(cost, column));
	if (column < end_of_subjects(table))
		nearest_offer(&table->nearest[column], nearest_of(cost, row));
}

ON_ANY_DEVICE double
sum_of_slots(const double *slots)
{
	return ((slots[0] + slots[4]) + (slots[2] + slots[6])) +
	       ((slots[1] + slots[5]) + (slots[3] + slots[7]));
}

/* The cost that a sum of squares stands for. It never falls as the sum rises. */
ON_ANY_DEVICE float
rounded_cost(const WindowTable *table, double sum)
{
	double shift = table->grid * 0x1p52;

	return sum > 0 ? (float) ((sum + shift) - shift) : 0;
}

#endif
