#include "engine/search/band.h"

#include <math.h>

/* Far more than one operation of a bound or of an alignment can be off by. */
#define ROUNDING_ERROR 5e-7

/* The queue holds the points in reach that no later one beats. */
static void
slide_extreme(const float *points, uint32_t length, Band band, float sign, uint32_t *queue,
              float *extremes, uint32_t count)
{
	size_t head = 0;
	size_t tail = 0;
	uint32_t next = 0;

	for (int64_t sample = 0; sample < count; sample++)
	{
		for (; next < length && next <= sample - band.low; queue[tail++] = next++)
			while (tail > head && sign * points[queue[tail - 1]] <= sign * points[next])
				tail--;
		while (head + 1 < tail && queue[head] < sample - band.high)
			head++;
		extremes[sample] = sample == 0 ? points[0] : points[queue[head]];
	}
}

void
envelope_fill(Envelope envelope, const float *points, uint32_t length, Band band, uint32_t *queue)
{
	slide_extreme(points, length, band, -1, queue, envelope.lows, envelope.count);
	slide_extreme(points, length, band, 1, queue, envelope.highs, envelope.count);
}

double
rounding_growth(double terms)
{
	return exp(ROUNDING_ERROR * (terms + 16));
}
