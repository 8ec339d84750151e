#include "engine/profile/window_table.h"

void
window_table_withdraw(WindowTable *table, uint32_t window)
{
	table->kinds[window] = WINDOW_ABSENT;
	table->weights[window] = NAN;
	if (table->radius > 0)
		table->lenses.offsets[window] = INFINITY;
}

uint32_t
end_of_earlier(const WindowTable *table, uint32_t window)
{
	uint32_t low = 0;
	uint32_t high = window;

	while (low < high)
	{
		uint32_t middle = (low + high) / 2;

		if (table->first_later[middle] <= window)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
