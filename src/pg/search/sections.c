#include "postgres.h"

#include <float.h>

#include "lib/binaryheap.h"
#include "miscadmin.h"

#include "cpu/norm/normalize.h"
#include "engine/norm/tally.h"
#include "pg/search/sections.h"

/* This leaves room in a staging buffer for the rest of the chunks at both ends. */
#define MOST_SECTION_FLOATS (STAGING_FLOATS / 8 * 7)

/* Without windows a job has several copies of its samples. */
#define MOST_NORMALIZED_FLOATS (STAGING_FLOATS / 4)

/* So that a match touches at most one border, and the overlaps are a small part. */
#define LEAST_SECTION_REACHES 8

static bool
can_be_cut(const Request *request)
{
	const Options *options = &request->options;

	return is_one_contest(request) &&
	       (has_windows(options) || (options->warping == WARPING_LIMITED &&
	                                 options->normalization != NORMALIZATION_ZSCORE));
}

Sections *
sections_allocate(const Request *request, uint32 reach, int count)
{
	Sections *sections = palloc(sizeof(Sections));

	*sections =
		(Sections){backend_host(CurrentMemoryContext),
	               request,
	               reach,
	               allocate_array(count, sizeof(Section)),
	               count,
	               .witnesses = {FLT_MAX, Min(request->options.k, request->options.per_row)}};
	return sections;
}

Sections *
sections_create(const Request *request, uint64 length)
{
	const Options *options = &request->options;
	uint32 points = request_reach(request);
	uint32 reach = has_windows(options) ? points : 2 * points - 1;
	uint64 floats = Min((uint64) work_mem * 1024,
	                    has_windows(options) ? MOST_SECTION_FLOATS : MOST_NORMALIZED_FLOATS);
	uint64 longest = Max(floats / options->channels, (uint64) LEAST_SECTION_REACHES * reach);
	uint64 step;
	Sections *sections;

	if (length <= longest || !can_be_cut(request))
		return NULL;
	sections = sections_allocate(request, reach, (int) ((length - 1) / longest + 1));
	step = length / sections->count;
	for (int at = 0; at < sections->count; at++)
	{
		uint64 from = at * step + Min((uint64) at, length % sections->count);

		sections->list[at] = (Section){sections, from, length};
		if (at > 0)
			sections->list[at - 1].to = from + reach - 1;
	}
	return sections;
}

/*
 * The bits of a z-score depend on how its samples fall into the tallies. So these are read from
 * where a tally of every level starts, and past every window and run that the section depends on.
 */
static void
read_sliding(const Section *section, Recording *recording, float *values)
{
	Options options = section->all->request->options;
	uint32 width = query_width(&options, request_queries(section->all->request)->length);
	uint64 margin = (uint64) width + UINT64CONST(2) * RUN_LENGTH;
	uint64 alignment = RUN_LENGTH;
	uint64 length = section->to - section->from;
	uint64 from;
	uint64 to = Min(section->to + margin, recording->length);
	float *scores;

	while (alignment <= width)
		alignment *= LEVEL_FAN;
	from = (Max(section->from, margin) - margin) / alignment * alignment;
	if ((to - from) * options.channels > MaxArraySize)
		recording_array_length(recording, "Pass a smaller width.");
	scores = allocate_array((to - from) * options.channels, sizeof(float));
	recording_read(recording, from, (uint32) (to - from), scores);
	options.width = width;
	normalize_query(best_kernels(), &current_host, &options, scores, (uint32) (to - from));
	for (size_t channel = 0; channel < options.channels; channel++)
		memcpy(values + channel * length, scores + channel * (to - from) + (section->from - from),
		       length * sizeof(float));
}

void
section_read(const Section *section, Recording *recording, float *values)
{
	MemoryContext caller = enter_scratch("gpusdtw section");

	if (section->all->request->options.normalization == NORMALIZATION_SLIDING)
		read_sliding(section, recording, values);
	else
		recording_read(recording, section->from, (uint32) (section->to - section->from), values);
	leave_scratch(caller);
}

void
section_shape_job(const Section *section, Options *options, JobQuery *query)
{
	if (options->normalization == NORMALIZATION_SLIDING)
		options->normalization = NORMALIZATION_NONE;
	query->bound = Min(query->bound, section->all->witnesses.value);
}

static int
compare_ends(const void *a, const void *b, void *unused)
{
	uint32 first = ((const Match *) a)->end;
	uint32 second = ((const Match *) b)->end;

	return (first > second) - (first < second);
}

static int
compare_costs(const void *a, const void *b, void *unused)
{
	float first = ((const Match *) a)->cost;
	float second = ((const Match *) b)->cost;

	return first != second ? (first > second) - (first < second) : compare_ends(a, b, unused);
}

static void
hear_witnesses(Sections *sections, const Section *section)
{
	Cutoff *witnesses = &sections->witnesses;

	qsort_interruptible(section->matches, section->match_count, sizeof(Match), compare_ends, NULL);
	for (const Match *match = section->matches; match < section->matches + section->match_count;
	     match++)
		if (section->from + match->start >= sections->next_witness &&
		    match->cost <= witnesses->value)
		{
			cutoff_add(witnesses, &sections->memory.host, match->cost);
			sections->next_witness = section->from + match->end + sections->reach;
		}
}

void
section_keep_matches(Section *section, const JobMatches *found)
{
	Host *host = &section->all->memory.host;

	host_release(host, section->matches);
	section->searched_from = section->from;
	section->match_count = found->match_count;
	section->matches = host_allocate(host, found->match_count, sizeof(Match));
	if (found->match_count > 0)
		memcpy(section->matches, found->matches, found->match_count * sizeof(Match));
	if (section->all->witnesses.k != UNBOUNDED)
		hear_witnesses(section->all, section);
	qsort_interruptible(section->matches, section->match_count, sizeof(Match), compare_costs, NULL);
}

static KeyedMatch
next_match(const Section *section, KeyedMatch like)
{
	const Match *match = &section->matches[section->taken];

	like.rival = match->query;
	like.cost = match->cost;
	like.start = section->searched_from + match->start;
	like.end = section->searched_from + match->end;
	return like;
}

/* The greatest goes first. Of two sections with one end, the earlier has every path to it. */
static int
compare_sections(Datum a, Datum b, void *unused)
{
	KeyedMatch first = next_match((const Section *) DatumGetPointer(a), (KeyedMatch){0});
	KeyedMatch second = next_match((const Section *) DatumGetPointer(b), (KeyedMatch){0});

	if (first.cost != second.cost)
		return first.cost < second.cost ? 1 : -1;
	if (first.end != second.end)
		return first.end < second.end ? 1 : -1;
	if (first.start != second.start && ((const Section *) DatumGetPointer(a))->all->taken_samples)
		return first.start < second.start ? 1 : -1;
	return (a < b) - (a > b);
}

static void
move_borders(const Sections *sections, Section *section, const KeyedMatch *match)
{
	if (section > sections->list)
		section[-1].to = Min(section[-1].to, match->start);
	if (section + 1 < sections->list + sections->count)
		section[1].from = Max(section[1].from, match->end + 1);
}

/*
 * Returns false if the match has lost a sample to a better one, so that its section must be
 * searched again. Within borders, that finds the matches that it has given already first.
 */
static bool
take_match(Sections *sections, Section *section, const KeyedMatch *match)
{
	if (sections->taken_samples == NULL)
	{
		if (match->start < section->from || match->end >= section->to)
			return false;
		move_borders(sections, section, match);
	}
	for (uint64 at = match->start; sections->taken_samples != NULL && at <= match->end; at++)
		if (is_sample_taken(sections, at))
		{
			section->taken = 0;
			return false;
		}
	for (uint64 at = match->start; sections->taken_samples != NULL && at <= match->end; at++)
		sections->taken_samples[at / BITS_PER_BYTE] |= 1 << at % BITS_PER_BYTE;
	section->taken++;
	return true;
}

void
sections_choose(Sections *sections, KeyedMatch like, BestMatches *best, SectionSearch search_again,
                void *argument)
{
	binaryheap *heap = binaryheap_allocate(sections->count, compare_sections, NULL);

	for (int at = 0; at < sections->count; at++)
		if (sections->list[at].match_count > 0)
			binaryheap_add(heap, PointerGetDatum(&sections->list[at]));
	for (uint64 taken = 0; !binaryheap_empty(heap) && !best->overflowed &&
	                       (taken < sections->witnesses.k || sections->witnesses.k == UNBOUNDED);)
	{
		Section *section = (Section *) DatumGetPointer(binaryheap_remove_first(heap));
		KeyedMatch match = next_match(section, like);

		CHECK_FOR_INTERRUPTS();
		if (match.cost > best_matches_bound(best, like.query))
			break;
		if (!take_match(sections, section, &match))
			search_again(argument, section);
		else
		{
			best_matches_add(best, match);
			taken++;
		}
		if (section->taken < section->match_count)
			binaryheap_add(heap, PointerGetDatum(section));
	}
}
