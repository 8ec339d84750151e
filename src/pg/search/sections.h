/*
 * A series that is too long for one job is searched in sections, which overlap so that every
 * alignment lies wholly in one of them. This chooses the series' matches from theirs.
 *
 * Each section's matches are right until one of them overlaps a better match of its neighbour.
 * Nothing can cross that better match, so it becomes the section's border, and the section is
 * searched again. That may in turn change the section after it, but each border moves only when a
 * match is taken there.
 */
#ifndef GPUSDTW_SECTIONS_H
#define GPUSDTW_SECTIONS_H

#include "pg/search/best_matches.h"

#define UNCUT_HINT                                                                                 \
	"Use normalization => 'shape', or limited warping with 'none' or 'sliding'. Or pass since and until."

typedef struct Section
{
	struct Sections *all;
	uint64 from;
	uint64 to;

	/* Of its last job, best first. */
	uint64 searched_from;
	Match *matches;
	uint32 match_count;
	uint32 taken;
} Section;

typedef struct Sections
{
	BackendHost memory;
	const Request *request;
	uint32 reach; /* the most samples of a match */
	Section *list;
	int count;

	/* Alignments so far apart that each stands for a match of its own, at no greater cost. */
	Cutoff witnesses;
	uint64 next_witness;

	/*
	 * NULL, or a bit for each sample that a match has taken. Then the sections may overlap in any
	 * way. They keep their borders, and whoever searches one must make gaps of those samples.
	 */
	uint8 *taken_samples;
} Sections;

/* Returns NULL if the series must be searched whole, or is short enough for that. */
extern Sections *sections_create(const Request *request, uint64 length);

/* With room for so many sections, which the caller lists. */
extern Sections *sections_allocate(const Request *request, uint32 reach, int count);

/* Writes the samples for the section's job. Under 'sliding', they are normalized already. */
extern void section_read(const Section *section, Recording *recording, float *values);

extern void section_shape_job(const Section *section, Options *options, JobQuery *query);
extern void section_keep_matches(Section *section, const JobMatches *found);

static inline bool
is_sample_taken(const Sections *sections, uint64 at)
{
	return sections->taken_samples[at / BITS_PER_BYTE] >> at % BITS_PER_BYTE & 1;
}

/* It must have kept the section's new matches when it returns. */
typedef void (*SectionSearch)(void *argument, Section *section);

/* Once every section has been searched, adds the matches of the query that `like` names. */
extern void sections_choose(Sections *sections, KeyedMatch like, BestMatches *best,
                            SectionSearch search_again, void *argument);

#endif
