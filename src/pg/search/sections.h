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
} Sections;

/* Returns NULL if the series must be searched whole, or is short enough for that. */
extern Sections *sections_create(const Request *request, uint64 length);

/* Writes the samples for the section's job. Under 'sliding', they are normalized already. */
extern void section_read(const Section *section, Recording *recording, float *values);

extern void section_shape_job(const Section *section, Options *options, JobQuery *query);
extern void section_keep_matches(Section *section, const JobMatches *found);

/* It must have kept the section's new matches when it returns. */
typedef void (*SectionSearch)(void *argument, Section *section);

/* Once every section has been searched, adds the series' matches to `best`. */
extern void sections_choose(Sections *sections, KeyedMatch like, BestMatches *best,
                            SectionSearch search_again, void *argument);

#endif
