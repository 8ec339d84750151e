/*
 * The kernels of 'sliding'.
 *
 * A run's sums are a chain of dependent steps, in the order that tally.h fixes. So each lane takes
 * a run of its own, through the same steps. The lanes do not look for gaps: one leaves a sum that
 * is not finite, and those runs are then done again by the code of tally.h.
 */

#define GROUP_SAMPLES (LANES * RUN_LENGTH)

/* The compiler turns this into vector instructions, unless it has unrolled it first. */
#define EACH_LANE(lane)                                                                            \
	NO_UNROLL                                                                                      \
	for (int(lane) = 0; (lane) < LANES; (lane)++)

/* A sample from each of a group's runs. */
typedef union Column
{
	Floats vector;
	float lanes[LANES];
} Column;

/* A tally in each lane, without its pivot and count. */
typedef struct Sums
{
	double sum[LANES];
	double squares[LANES];
} Sums;

SPECIALIZED void
load_group(const float *values, Column *columns)
{
	const float *runs[LANES];

	EACH_LANE (lane)
		runs[lane] = values + (size_t) lane * RUN_LENGTH;
	for (size_t at = 0; at < RUN_LENGTH; at += STEP_COLUMNS)
		transpose(runs, at, &columns[at].vector);
}

SPECIALIZED void
store_group(const Column *columns, float *values)
{
	float *runs[LANES];

	EACH_LANE (lane)
		runs[lane] = values + (size_t) lane * RUN_LENGTH;
	for (size_t at = 0; at < RUN_LENGTH; at += STEP_COLUMNS)
		transpose_back(&columns[at].vector, runs, at);
}

SPECIALIZED void
extend_sums(const Sums *sums, const Column *samples, const Column *pivots, Sums *result)
{
	EACH_LANE (lane)
	{
		double deviation = (double) samples->lanes[lane] - pivots->lanes[lane];

		result->sum[lane] = sums->sum[lane] + deviation;
		result->squares[lane] = sums->squares[lane] + deviation * deviation;
	}
}

/* As tally_whole_run, for the group from this run on. */
SPECIALIZED void
tally_group(const Pyramid *pyramid, uint32_t run)
{
	Tally *tallies = pyramid_level(pyramid, RUN_SHIFT) + run;
	Column samples[RUN_LENGTH];
	Sums terms[RUN_LENGTH / 2];

	load_group(pyramid->values + (size_t) run * RUN_LENGTH, samples);
	for (int at = 0; at < RUN_LENGTH / 2; at++)
	{
		extend_sums(&(Sums){0}, &samples[at], &samples[0], &terms[at]);
		extend_sums(&terms[at], &samples[at + RUN_LENGTH / 2], &samples[0], &terms[at]);
	}
	UNROLL
	for (int half = RUN_LENGTH / 4; half > 0; half /= 2)
		for (int at = 0; at < half; at++)
			EACH_LANE (lane)
			{
				terms[at].sum[lane] += terms[at + half].sum[lane];
				terms[at].squares[lane] += terms[at + half].squares[lane];
			}
	EACH_LANE (lane)
		if (terms->squares[lane] < INFINITY)
			tallies[lane] =
				(Tally){samples->lanes[lane], RUN_LENGTH, terms->sum[lane], terms->squares[lane]};
		else
			pyramid_build(pyramid, RUN_SHIFT, run + lane);
}

TARGET static void
tally(const Pyramid *pyramid, uint32_t from, uint32_t to)
{
	uint32_t run = from / RUN_LENGTH;

	for (; run + LANES <= to / RUN_LENGTH; run += LANES)
		tally_group(pyramid, run);
	for (; run < to / RUN_LENGTH; run++)
		pyramid_build(pyramid, RUN_SHIFT, run);
}

/* Whether its runs have cores, and none of its windows is shifted to stay inside the series. */
SPECIALIZED bool
group_is_regular(const Pyramid *pyramid, Framing framing, uint32_t position)
{
	return framing.width >= RUN_LENGTH && position >= framing.lead &&
	       position - framing.lead + GROUP_SAMPLES - 1 <= pyramid->length - framing.width;
}

/* As tally_run and score_run. Returns false if any run needs more care. */
SPECIALIZED bool
score_group(const Pyramid *pyramid, Framing framing, uint32_t position, const Tally *cores,
            float *scores)
{
	const float *first = pyramid->values + (position - framing.lead);
	Column leaving[RUN_LENGTH];
	Column entering[RUN_LENGTH];
	Column values[RUN_LENGTH];
	Column pivots;
	uint32_t counts[LANES];
	Sums before[RUN_LENGTH];
	Sums rest[RUN_LENGTH]; /* the core, and what has entered */
	uint32_t troubles[LANES];
	uint32_t trouble = 0;

	EACH_LANE (lane)
	{
		pivots.lanes[lane] = cores[lane].pivot;
		counts[lane] = cores[lane].count + RUN_LENGTH - 1;
		rest[0].sum[lane] = cores[lane].sum;
		rest[0].squares[lane] = cores[lane].squares;
		troubles[lane] = cores[lane].count == 0;
	}
	load_group(first, leaving);
	load_group(first + framing.width - 1, entering);
	load_group(pyramid->values + position, values);

	before[RUN_LENGTH - 1] = (Sums){0};
	for (int at = RUN_LENGTH - 1; at > 0; at--)
		extend_sums(&before[at], &leaving[at - 1], &pivots, &before[at - 1]);
	for (int at = 1; at < RUN_LENGTH; at++)
		extend_sums(&rest[at - 1], &entering[at], &pivots, &rest[at]);
	for (int at = 0; at < RUN_LENGTH; at++)
		EACH_LANE (lane)
		{
			Tally window = {pivots.lanes[lane], counts[lane],
			                before[at].sum[lane] + rest[at].sum[lane],
			                before[at].squares[lane] + rest[at].squares[lane]};
			double spread = tally_spread(window);

			values[at].lanes[lane] = quick_zscore(window, values[at].lanes[lane]);
			troubles[lane] |= !is_moderate(spread) & (spread != 0);
		}
	store_group(values, scores);
	EACH_LANE (lane)
		trouble |= troubles[lane];
	return trouble == 0;
}

TARGET static void
slide(const Pyramid *shared, uint32_t width, uint32_t from, uint32_t to, float *result)
{
	const Pyramid pyramid = *shared; /* so that no store can be taken to change it */
	const Framing framing = sliding_framing(&pyramid, width);
	Tally cores[LANES];
	RunTallies runs[LANES];

	for (; from < to; from += GROUP_SAMPLES)
	{
		uint32_t count = min_u32(LANES, divide_up(to - from, RUN_LENGTH));

		for (uint32_t at = 0; at < count; at++)
			cores[at] = tally_core(&pyramid, framing, from + at * RUN_LENGTH);
		if (to - from >= GROUP_SAMPLES && group_is_regular(&pyramid, framing, from) &&
		    score_group(&pyramid, framing, from, cores, result + from))
			continue;
		for (uint32_t at = 0, position = from; at < count; at++, position += RUN_LENGTH)
			if (run_is_complete(&pyramid, position, cores[at]))
				tally_run(&pyramid, framing, position, cores[at], &runs[at]);
		for (uint32_t at = 0, position = from; at < count; at++, position += RUN_LENGTH)
			if (!run_is_complete(&pyramid, position, cores[at]) ||
			    !score_run(&runs[at], pyramid.values + position, result + position))
				slide_one_by_one(&pyramid, framing, position, result + position);
	}
}
