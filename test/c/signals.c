#include "signals.h"

uint32_t
random_below(Random *random, uint32_t limit)
{
	*random = *random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (uint32_t) (((*random >> 32) * limit) >> 32);
}

static float
noise(Random *random)
{
	return (float) random_below(random, 1 << 24) / (1 << 23) - 1;
}

static float
bump(float distance, float width)
{
	float inside = 1 - (distance / width) * (distance / width);

	return inside > 0 ? inside * inside : 0;
}

void
signal_fill(Random *random, Signal kind, float *values, uint32_t count)
{
	float level = (float) random_below(random, 4);
	float phase = (float) random_below(random, 300);

	for (uint32_t at = 0; at < count; at++)
		switch (kind)
		{
			case SIGNAL_NOISE:
				values[at] = noise(random);
				break;
			case SIGNAL_WALK:
				values[at] = level += noise(random);
				break;
			case SIGNAL_BEATS:
				phase = phase < 300 ? phase + 1 : 30 * noise(random);
				level = 0.999F * level + noise(random);
				values[at] = level + 4 * noise(random) + 20 * bump(phase - 60, 20) +
				             250 * bump(phase - 120, 9) + 50 * bump(phase - 220, 40);
				break;
			case SIGNAL_DIGITS:
				values[at] = (float) random_below(random, 4);
				break;
			case SIGNAL_PLATEAUS:
				if (random_below(random, count / 6 + 2) == 0)
					level = (float) random_below(random, 3);
				values[at] = level;
				break;
			case SIGNAL_RAMP:
				values[at] = (float) at;
				break;
			case SIGNAL_OFFSET:
				values[at] = 1e6F + noise(random);
				break;
			default:
				values[at] = level;
		}
}
