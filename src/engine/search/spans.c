/*
 * A span is a run of chosen blocks with a lead before it. It is swept from a column of zeros, which
 * stands for whatever paths may enter there. So its minima are lower bounds however long a match
 * is, and they are exact for the usual match, which begins within the lead.
 */
#include "engine/search/spans.h"

#include <string.h>

#include "engine/base/radix_sort.h"
#include "engine/search/policy.h"

#define WORD_BITS 64

static uint32_t
block_count(const Spans *spans)
{
	return spans->run->stream.length / BLOCK_COLUMNS;
}

/* With one to spare, for bits that are shifted past the end. */
static size_t
word_count(const Spans *spans)
{
	return divide_up(block_count(spans), WORD_BITS) + 1;
}

static void
choose_none(Spans *spans)
{
	memset(spans->chosen, 0, word_count(spans) * sizeof(uint64_t));
}

Spans
spans_create(Run *run, const SubsequenceMethods *methods, Limits *limits, uint32_t query_length)
{
	Spans spans = {run, methods, limits, divide_up(query_length + query_length / 4, BLOCK_COLUMNS)};

	spans.most_blocks = SPAN_LEADS * spans.lead_blocks;
	spans.chosen = host_allocate(run->host, word_count(&spans), sizeof(uint64_t));
	choose_none(&spans);
	return spans;
}

void
spans_release(Spans *spans)
{
	Host *host = spans->run->host;

	host_release(host, spans->chosen);
	host_release(host, spans->sweeps);
	host_release(host, spans->scored);
	scores_release(&spans->scores, host);
}

void
spans_choose(Spans *spans, uint32_t first_block, uint64_t bits)
{
	uint64_t *words = spans->chosen + first_block / WORD_BITS;
	uint32_t shift = first_block % WORD_BITS;

	words[0] |= bits << shift;
	words[1] |= bits >> 1 >> (WORD_BITS - 1 - shift);
}

void
spans_choose_all(Spans *spans, uint32_t first_block, uint32_t end_block)
{
	for (; first_block < end_block; first_block += WORD_BITS)
		spans_choose(spans, first_block,
		             UINT64_MAX >> (WORD_BITS - min_u32(end_block - first_block, WORD_BITS)));
}

static bool
is_chosen(const Spans *spans, uint32_t block)
{
	return (spans->chosen[block / WORD_BITS] >> (block % WORD_BITS) & 1) != 0;
}

static void
add_span(Spans *spans, uint32_t first_block, uint32_t end_block)
{
	spans->sweeps = host_reserve(spans->run->host, spans->sweeps, &spans->sweep_capacity,
	                             spans->sweep_count + 1, sizeof(Sweep));
	spans->sweeps[spans->sweep_count++] = (Sweep){0, first_block, end_block};
}

static void
cut_spans(Spans *spans)
{
	spans->sweep_count = 0;
	for (uint32_t word = 0; word < word_count(spans); word++)
		for (uint64_t bits = spans->chosen[word]; bits != 0; bits &= bits - 1)
		{
			uint32_t block = word * WORD_BITS + lowest_bit(bits);
			uint32_t first = block - min_u32(block, spans->lead_blocks);
			Sweep *last = spans->sweep_count > 0 ? &spans->sweeps[spans->sweep_count - 1] : NULL;

			if (last != NULL && first <= last->end_segment &&
			    block - last->first_segment < spans->most_blocks)
				last->end_segment = block + 1;
			else
				add_span(spans, first, block + 1);
		}
}

/* A GPU's wave sweeps a few spans side by side, and takes as long as the longest of them. */
static void
put_longest_first(Spans *spans)
{
	Host *host = spans->run->host;
	uint32_t most = spans->most_blocks;
	uint64_t *order = host_allocate(host, spans->sweep_count, sizeof(uint64_t));

	for (size_t at = 0; at < spans->sweep_count; at++)
	{
		Sweep span = spans->sweeps[at];

		order[at] =
			(uint64_t) (most - (span.end_segment - span.first_segment)) << 32 | span.first_segment;
	}
	order = radix_sort(host, order, spans->sweep_count, 32, 64 - __builtin_clz(most));
	for (size_t at = 0; at < spans->sweep_count; at++)
	{
		uint32_t first = (uint32_t) order[at];

		spans->sweeps[at] = (Sweep){0, first, first + most - (uint32_t) (order[at] >> 32)};
	}
	host_release(host, order);
}

/* Sweeps as many of the spans as one call may take, and lowers *count to that. */
static const float *
sweep_some(Spans *spans, SweepKind kind, Sweep *sweeps, size_t *count)
{
	Run *run = spans->run;
	uint64_t most_blocks = (uint64_t) run->tilings->tiles * run->tilings->sweep_segments;
	uint32_t blocks = 0;
	size_t taken = 0;
	const float *minima;

	for (; taken < *count && blocks < most_blocks; taken++)
	{
		uint32_t length = sweeps[taken].end_segment - sweeps[taken].first_segment;

		/* The device has room for as many minima as the stream has blocks. */
		if (blocks + length > block_count(spans))
			break;
		sweeps[taken].skipped_blocks = sweeps[taken].first_segment - blocks;
		blocks += length;
	}
	*count = taken;
	spans->swept_blocks += blocks;
	run_check(run, spans->methods->sweep(run->device, kind, sweeps, taken));
	run_check(run, spans->methods->minima(run->device, blocks, &minima));
	return minima;
}

/* Keeps the span's chosen blocks that are within the limit, and returns whether there is one. */
static bool
keep_scores(Spans *spans, const Sweep *span, const float *minima)
{
	size_t earlier_count = spans->scored_count;

	/* A chosen block in the lead belongs to the span before, which has a lead for it. */
	for (uint32_t block = span->first_segment == 0 ? 0 : span->first_segment + spans->lead_blocks;
	     block < span->end_segment; block++)
	{
		float cost = minima[(uint32_t) (block - span->skipped_blocks)];

		if (!is_chosen(spans, block) || cost > spans->limits->highest)
			continue;
		spans->scored = host_reserve(spans->run->host, spans->scored, &spans->scored_capacity,
		                             spans->scored_count + 1, sizeof(ScoredBlock));
		spans->scored[spans->scored_count++] = (ScoredBlock){block, cost};
	}
	return spans->scored_count > earlier_count;
}

void
spans_score(Spans *spans)
{
	size_t kept = 0;

	cut_spans(spans);
	if (spans->sweep_count > 1)
		put_longest_first(spans);
	for (size_t at = 0; at < spans->sweep_count;)
	{
		size_t taken = spans->sweep_count - at;
		const float *minima = sweep_some(spans, SWEEP_OPEN, &spans->sweeps[at], &taken);

		for (; taken > 0; taken--, at++)
			if (keep_scores(spans, &spans->sweeps[at], minima))
				spans->sweeps[kept++] = spans->sweeps[at];
	}
	spans->sweep_count = kept;
	choose_none(spans);
}

void
spans_sight(Spans *spans)
{
	for (size_t at = 0; at < spans->sweep_count;)
	{
		size_t taken = spans->sweep_count - at;
		const float *minima = sweep_some(spans, SWEEP_FRESH, &spans->sweeps[at], &taken);

		for (; taken > 0; taken--, at++)
		{
			const Sweep *next = &spans->sweeps[at];
			uint32_t length = next->end_segment - next->first_segment;

			limits_note_blocks(spans->limits, next->first_segment, length, minima);
			minima += length;
		}
	}
}

double
spans_sample(Spans *spans, double share)
{
	uint32_t blocks = block_count(spans);
	uint32_t length = min_u32(2 * spans->lead_blocks, blocks);
	uint32_t wanted = max_u32((uint32_t) (share * blocks / length), LEAST_SAMPLE_SPANS);
	uint32_t period = max_u32(blocks / wanted, length);

	spans->sweep_count = 0;
	for (uint32_t first = (period - length) / 2; first + length <= blocks; first += period)
		add_span(spans, first, first + length);
	spans_sight(spans);
	return (double) length / period;
}

/* Leaves each block that is within its limit once, and in order. */
static void
sift_scored(Spans *spans)
{
	size_t count = 0;

	radix_sort_records(spans->run->host, spans->scored, spans->scored_count, sizeof(ScoredBlock),
	                   offsetof(ScoredBlock, block));
	for (size_t at = 0; at < spans->scored_count; at++)
	{
		ScoredBlock next = spans->scored[at];
		uint32_t column = next.block * BLOCK_COLUMNS;

		if ((count == 0 || spans->scored[count - 1].block != next.block) &&
		    next.cost <= limit_between(spans->limits, column, column + BLOCK_COLUMNS))
			spans->scored[count++] = next;
	}
	spans->scored_count = count;
}

/* Scores a few of the sifted blocks again, and says whether that lead raises most of them. */
static bool
lead_raises_scores(Spans *spans, uint32_t lead_blocks)
{
	uint32_t own_lead_blocks = spans->lead_blocks;
	size_t count = spans->scored_count;
	size_t step = count / PROBED_BLOCKS;
	uint32_t unchanged = 0;

	for (size_t probe = 0; probe < PROBED_BLOCKS; probe++)
		spans_choose(spans, spans->scored[probe * step].block, 1);
	spans->lead_blocks = lead_blocks;
	spans_score(spans);
	spans->lead_blocks = own_lead_blocks;
	for (size_t probe = 0; probe < PROBED_BLOCKS; probe++)
		for (size_t at = count; at < spans->scored_count; at++)
			unchanged += spans->scored[at].block == spans->scored[probe * step].block &&
			             spans->scored[at].cost <= spans->scored[probe * step].cost;
	spans->scored_count = count;
	return unchanged < PROBED_BLOCKS / 2;
}

/*
 * If even the best matches are poor, it is cheaper for a path to enter from the zeros and skip most
 * of the query. Thousands of blocks then seem to be within the limit, and each would need a trace.
 */
static void
raise_low_scores(Spans *spans)
{
	uint32_t longest_lead = MOST_LEAD_GROWTH * spans->lead_blocks;

	if (PROBED_BLOCKS * longest_lead > MOST_PROBED_SHARE * block_count(spans))
		return;
	while (spans->scored_count >= MANY_BLOCKS && spans->lead_blocks < longest_lead &&
	       lead_raises_scores(spans, longest_lead))
	{
		spans->lead_blocks *= 2;
		for (size_t at = 0; at < spans->scored_count; at++)
			spans_choose(spans, spans->scored[at].block, 1);
		spans->scored_count = 0;
		spans_score(spans);
		sift_scored(spans);
	}
}

Scores
spans_scores(Spans *spans)
{
	sift_scored(spans);
	raise_low_scores(spans);
	spans->scores =
		scores_gather(spans->run->host, spans->scored, spans->scored_count, block_count(spans));
	return spans->scores;
}
