/*
 * Euclidean costs between windows, along the diagonals of the matrix of all pairs.
 *
 * A pair's cost is defined by direct_total and rounded_cost, which every device follows to the bit.
 * Few pairs need that sum. Along a diagonal, the covariance of windows i and j takes one step
 * (Zimmerman et al. 2019):
 *
 *     likeness(i, j) = likeness(i-1, j-1) + rise[i] swing[j] + swing[i] rise[j]
 *     cost(i, j)     = 2 length (1 - likeness(i, j) weight[i] weight[j])
 *
 * For raw values, the likeness is minus the cost itself. Then a window's rise is the sample that
 * has entered it, and its swing is the one that has left.
 *
 * A running sum drifts, and a spike ruins it. So each step also adds to a bound on its error. A
 * pair is passed over if, even with that error, it beats neither window's nearest neighbour.
 * Otherwise the bound usually leaves only one cost that it can have. If not, the direct sum
 * decides, and the running sum starts again from that. So a device may round its steps as it likes.
 *
 * Several channels each have a running sum, which takes a leap of rows at a time. A pair's likeness
 * is then their total, with the weights applied, and with each window's bias:
 *
 *     bias = (1 - the squared gains of the channels that are not flat) / 2, or 0 for raw values
 *
 * A flat channel has a weight of 0. One bound serves for the errors of a whole leap, so a window's
 * noise and its peak weight are the greatest from there to MAX_LEAP_ROWS windows later. A direct
 * sum does not mend the running sums, so a device starts them again if it needs many.
 */
#ifndef GPUSDTW_DIAGONAL_H
#define GPUSDTW_DIAGONAL_H

#include "engine/profile/window_table.h"

/* A step over raw values is off by less than this much of the greatest sum that it forms. */
#define RAW_STEP_ERROR 0x1p-50

#define MAX_LEAP_ROWS 32

/* The pairs (row, row + diagonal), within these ranges. The first diagonal is at least 1. */
typedef struct Swath
{
	uint32_t first_row;
	uint32_t end_row;
	uint32_t first_diagonal;
	uint32_t end_diagonal;
} Swath;

typedef struct RunningSum
{
	double likeness;
	double error;
} RunningSum;

/*
 * The rows of the swath where `width` diagonals from this one can meet a candidate. There may be
 * none. Their columns stay within `width` of the table's count.
 */
ON_ANY_DEVICE Swath
trimmed_swath(const WindowTable *table, Swath swath, uint32_t diagonal, uint32_t width)
{
	uint32_t column = table->next_candidate[swath.first_row + diagonal];
	uint32_t reach = diagonal + width - 1;
	Swath trimmed = {column > swath.first_row + reach ? column - reach : swath.first_row,
	                 column < table->count ? min_u32(swath.end_row, table->count - diagonal) : 0,
	                 diagonal, diagonal + width};

	return trimmed;
}

/* `sum` is of the products about the means, or for raw values of the squared differences. */
ON_ANY_DEVICE RunningSum
start_running(const WindowTable *table, uint32_t row, uint32_t column, double sum)
{
	RunningSum centred = {sum, table->start_noise * table->noises[row] * table->noises[column]};
	RunningSum raw = {-sum, table->tolerance * sum};

	return table->is_normalized ? centred : raw;
}

ON_ANY_DEVICE double
direct_term(const WindowTable *table, size_t row, size_t column, size_t at)
{
	double difference =
		(table->values[row + at] - table->means[row]) * table->weights[row] -
		(table->values[column + at] - table->means[column]) * table->weights[column];

	return difference * difference;
}

/* The last terms have a loop of their own, because gcc 12 vectorizes a condition on the slot
 * wrongly. */
ON_ANY_DEVICE double
direct_sum(const WindowTable *table, uint32_t row, uint32_t column)
{
	size_t whole = table->length - table->length % WINDOW_SLOTS;
	double slots[WINDOW_SLOTS] = {0};
	double sum;

	for (size_t first = 0; first < whole; first += WINDOW_SLOTS)
	{
		UNROLL_ON_GPU
		for (size_t slot = 0; slot < WINDOW_SLOTS; slot++)
			slots[slot] += direct_term(table, row, column, first + slot);
	}
	sum = sum_of_slots(slots);
	for (size_t at = whole; at < table->length; at++)
		sum += direct_term(table, row, column, at);
	return sum * (table->is_normalized ? table->length : 1);
}

ON_ANY_DEVICE double
direct_total(const WindowTable *table, uint32_t row, uint32_t column)
{
	double total = 0;

	for (uint32_t channel = 0; channel < table->channels; channel++)
		total += direct_sum(table, window_in_channel(table, row, channel),
		                    window_in_channel(table, column, channel));
	return total;
}

/* The cost at one end of what the likeness allows: `side` is 1 for the least, or -1. */
ON_ANY_DEVICE float
extreme_cost(const WindowTable *table, RunningSum running, double weight, double side)
{
	double likeness = running.likeness + side * running.error;
	double slack = 2 * side * table->tolerance;

	return rounded_cost(table, table->is_normalized
	                               ? 2.0 * table->length * (1 - likeness * weight - slack)
	                               : -likeness * (1 - slack));
}

/*
 * A neighbour from `first_rival` on can improve on the window's nearest only if the pair's
 * likeness, plus its error, times both weights, reaches this. It is NaN if none can.
 */
ON_ANY_DEVICE double
goal_for(const WindowTable *table, uint32_t window, uint32_t first_rival)
{
	Nearest nearest = nearest_read(&table->nearest[window]);
	uint32_t bits = nearest_bits(nearest);
	bool wins_ties = nearest_window(nearest) <= first_rival;
	double cost = cost_of_bits(bits);
	double slack = 3 * table->tolerance;
	double greatest_sum = INFINITY;

	if ((wins_ties && bits == 0) || window >= end_of_subjects(table))
		return NAN;
	if (wins_ties)
	{
		double half_step = (cost - cost_of_bits(bits - 1)) / 2;

		greatest_sum = cost - (half_step > table->grid ? half_step : table->grid) + table->grid / 2;
	}
	else if (bits < INFINITE_COST_BITS)
		greatest_sum = (cost + cost_of_bits(bits + 1) + table->grid) / 2;
	return table->is_normalized ? 1 - greatest_sum * table->half_per_sample - slack
	                            : -greatest_sum * (1 + slack);
}

/*
 * For a pair of compared windows that has reached a goal: offers each to the other. Returns whether
 * that took the direct sum. With several channels, `running` is their total.
 */
ON_ANY_DEVICE bool
meet_windows(const WindowTable *table, bool has_channels, uint32_t row, uint32_t column,
             RunningSum *running)
{
	bool is_mutual = table->reference_start == 0;
	double weight = has_channels ? 1 : table->weights[row] * table->weights[column];
	float cost = extreme_cost(table, *running, weight, 1);
	bool is_in_doubt;

	if (column < table->first_later[row] ||
	    (nearest_of(cost, column) >= nearest_read(&table->nearest[row]) &&
	     (!is_mutual || nearest_of(cost, row) >= nearest_read(&table->nearest[column]))))
		return false;

	is_in_doubt = cost != extreme_cost(table, *running, weight, -1);
	if (is_in_doubt)
	{
		double sum =
			has_channels ? direct_total(table, row, column) : direct_sum(table, row, column);

		cost = rounded_cost(table, sum);
		running->likeness =
			table->is_normalized ? (1 - sum / (2.0 * table->length)) / weight : -sum;
		running->error = 2 * table->tolerance * (table->is_normalized ? 1 / weight : sum);
	}
	offer_pair(table, row, column, cost);
	return is_in_doubt;
}

#endif
