#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "cpu/cpu_device.h"
#include "engine/search/engine.h"
#include "pg/base/settings.h"
#include "pg/search/levelled.h"
#include "pg/search/sections.h"

/* Where the samples of a job come from. */
typedef enum Method
{
	METHOD_PLAIN,   /* this query needs nothing but the batch's values */
	METHOD_PAIR,    /* whole series, without the levels that they share */
	METHOD_QUERY,   /* without the query's levels */
	METHOD_WINDOWS, /* each group of the plan is a section */
	METHOD_SLIDING  /* z-scored by the plan */
} Method;

/* A section under METHOD_WINDOWS is searched for one query, at levels that suit its length. */
typedef struct WindowGroup
{
	uint32 rival;
	const double *levels;
} WindowGroup;

/* One series, and the contest that it is being searched for. */
typedef struct SeriesTask
{
	Leveller *leveller;
	const Piece *piece;
	const float *rounded;
	Rounding rounding;
	ExactSeries series;
	bool is_lossy;
	MemoryContext context;
	LevelPlan plan; /* the last, since the next query may have the same width */

	uint32 number;
	const JobQuery *query; /* that leads the contest */
	uint32 query_count;
	Method method;
	ExactSeries exact_query; /* only under 'none' */
	double levels[MAX_CHANNELS];
	WindowGroup *groups;
} SeriesTask;

/* It lasts until the next is asked for. */
static const LevelPlan *
plan_for(SeriesTask *task, uint32 width)
{
	if (task->plan.width != Min(width, task->series.length))
	{
		MemoryContext caller = MemoryContextSwitchTo(task->context);

		host_release(&current_host, task->plan.starts);
		host_release(&current_host, task->plan.levels);
		task->plan = plan_levels(&task->series, width);
		MemoryContextSwitchTo(caller);
	}
	return &task->plan;
}

static bool
needs_plan(SeriesTask *task, uint32 width)
{
	return may_need_levels(&task->series, width) && plan_for(task, width)->is_needed;
}

static Method
choose_raw_method(SeriesTask *task)
{
	const Request *request = task->leveller->request;
	bool needs_level;

	task->exact_query = request_exact_query(request, task->number);
	needs_level = rounding_from(&task->exact_query, NULL).needs_level;
	if (request->options.is_whole)
		return needs_level || task->rounding.needs_level ? METHOD_PAIR : METHOD_PLAIN;
	needs_level |= task->rounding.is_coarse && has_narrow_channel(&task->exact_query);
	return needs_level && find_levels(&task->exact_query, task->levels) ? METHOD_QUERY
	                                                                    : METHOD_PLAIN;
}

static void
begin_contest(SeriesTask *task, uint32 number)
{
	const Request *request = task->leveller->request;
	const Options *options = &request->options;

	task->number = number;
	task->query = &request_queries(request)[number];
	task->query_count = contest_size(task->query, request->query_count - number);
	task->method = METHOD_PLAIN;
	if (options->normalization == NORMALIZATION_NONE)
		task->method = choose_raw_method(task);
	else if (options->normalization == NORMALIZATION_SLIDING &&
	         needs_plan(task, query_width(options, task->query->length)))
		task->method = METHOD_SLIDING;
	for (uint32 at = 0; has_windows(options) && at < task->query_count; at++)
		if (task->method == METHOD_PLAIN && task->query[at].length <= task->series.length &&
		    needs_plan(task, task->query[at].length))
			task->method = METHOD_WINDOWS;
}

static float *
allocate_floats(const SeriesTask *task, uint32 length)
{
	return allocate_array((size_t) task->series.channels * length + MAX_LANES, sizeof(float));
}

/* Gives the job the section's samples, and the query without its levels if it has to lose them. */
static void
fill_job(SeriesTask *task, const Section *section, Job *job, JobQuery *query)
{
	uint32 length = job->rows->length;
	float *points = allocate_floats(task, query->length + 1);
	const float *gains = request_gains(task->leveller->request);
	float *samples = task->method != METHOD_PLAIN ? allocate_floats(task, length) : NULL;

	job->samples = samples != NULL ? samples : task->rounded;
	if (task->method == METHOD_WINDOWS)
	{
		const WindowGroup *group = &task->groups[section - section->all->list];

		round_stretch_from(&task->series, section->from, length, group->levels, samples);
		for (uint32 at = 0; at < job->sample_count; at++)
			if (is_sample_taken(section->all, section->from + at % length))
				samples[at] = NAN;
		job->query_count = 1;
		*query = task->query[group->rival];
		query->rival = 0;
	}
	else if (task->method == METHOD_SLIDING)
		slide_by_plan(&task->series, &task->plan, section->from, length, samples);
	else if (task->method == METHOD_PAIR)
		task->is_lossy |= round_pair((ExactSeries[]){task->exact_query, task->series},
		                             (float *[]){points, samples});
	else if (task->method == METHOD_QUERY)
	{
		round_stretch_from(&task->exact_query, 0, query->length, task->levels, points);
		round_stretch_from(&task->series, section->from, length, task->levels, samples);
	}
	if (task->method == METHOD_PAIR || task->method == METHOD_QUERY)
	{
		job->points = points;
		query->offset = 0;
		if (gains != NULL)
		{
			job->options.gains_offset = query->length * task->series.channels;
			memcpy(points + job->options.gains_offset, gains,
			       task->series.channels * sizeof(float));
		}
	}
	query->bound = best_matches_bound(task->leveller->best, task->number);
	if (task->method != METHOD_PLAIN)
		section_shape_job(section, &job->options, query);
}

static void
search_section(void *argument, Section *section)
{
	SeriesTask *task = argument;
	Leveller *leveller = task->leveller;
	BestMatches *best = leveller->best;
	MemoryContext caller = enter_scratch("gpusdtw levelled job");
	BackendHost memory = backend_host(CurrentMemoryContext);
	size_t size = task->query_count * sizeof(JobQuery);
	JobQuery *queries = memcpy(palloc(size), task->query, size);
	Row row = {0, (uint32) (section->to - section->from)};
	Job job = {.options = leveller->request->options,
	           .ranked = true,
	           .query_count = task->query_count,
	           .row_count = 1,
	           .sample_count = row.length * task->series.channels,
	           .queries = queries,
	           .rows = &row,
	           .points = leveller->request->points};
	JobMatches found;

	job.options.is_exhaustive = !gpusdtw_enable_pruning;
	if (best->keeps_ties)
		job.options.k = UNBOUNDED;
	fill_job(task, section, &job, queries);
	if (leveller->cpu == NULL)
		leveller->cpu = cpu_device_create(best_kernels(), &leveller->memory.host);
	found = engine_run(&job, leveller->cpu, &memory.host);
	if (found.row_out_of_range != NO_ROW)
	{
		const RowKey *key = &task->piece->key;
		const char *hint = job.options.gains_offset > 0 ? WEIGHTED_MAGNITUDE_HINT : NULL;

		best_matches_refuse_row(
			best, (Refusal){key->tag, NULL, key_describe("series", leveller->key_type, key->value),
		                    *problem_of_magnitude(hint)});
		found.match_count = 0;
	}
	for (uint32 at = 0; task->method == METHOD_WINDOWS && at < found.match_count; at++)
		found.matches[at].query = task->groups[section - section->all->list].rival;
	section_keep_matches(section, &found);
	best->statistics.cells += (double) job.sample_count * queries->length;
	leave_scratch(caller);
}

static Sections *
sections_of_windows(SeriesTask *task)
{
	Sections *sections =
		sections_allocate(task->leveller->request, request_reach(task->leveller->request), 0);
	size_t size = task->series.channels * sizeof(double);

	sections->taken_samples =
		MemoryContextAllocExtended(CurrentMemoryContext, task->series.length / BITS_PER_BYTE + 1,
	                               MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	task->groups = palloc(0);
	for (uint32 rival = 0; rival < task->query_count; rival++)
	{
		const LevelPlan *plan = plan_for(task, task->query[rival].length);
		size_t count = sections->count + plan->count;

		sections->list = repalloc_huge(sections->list, count * sizeof(Section));
		task->groups = repalloc_huge(task->groups, count * sizeof(WindowGroup));
		for (size_t at = 0; at < plan->count; at++)
		{
			task->groups[sections->count] = (WindowGroup){
				rival, memcpy(palloc(size), plan->levels + at * task->series.channels, size)};
			sections->list[sections->count++] =
				(Section){sections, plan->starts[at], plan->starts[at + 1] + plan->width - 1};
		}
	}
	return sections;
}

static Sections *
sections_of_task(SeriesTask *task)
{
	const Request *request = task->leveller->request;
	Sections *sections = NULL;

	if (task->method == METHOD_WINDOWS)
		return sections_of_windows(task);
	if (task->method != METHOD_PLAIN)
		sections = sections_create(request, task->series.length);
	if (sections != NULL)
		return sections;
	if (task->piece->recording != NULL)
		recording_array_length(task->piece->recording, UNCUT_HINT);
	sections = sections_allocate(request, request_reach(request), 1);
	sections->list[0] = (Section){sections, 0, task->series.length};
	return sections;
}

static void
search_contest(SeriesTask *task)
{
	const Leveller *leveller = task->leveller;
	BestMatches *best = leveller->best;
	Sections *sections = sections_of_task(task);
	KeyedMatch like = {.query = task->number,
	                   .tag = task->piece->key.tag,
	                   .key = key_to_text(leveller->key_type, task->piece->key.value)};

	if (best->keeps_ties)
		sections->witnesses.k = best->options.per_row;
	for (int at = 0; at < sections->count; at++)
		search_section(task, &sections->list[at]);
	sections_choose(sections, like, best, search_section, task);
	if (has_windows(&best->options))
	{
		best->statistics.longest_window = Max(best->statistics.longest_window, task->query->length);
		best->statistics.longest_series =
			Max(best->statistics.longest_series, Min(task->series.length, PG_UINT32_MAX));
	}
}

/* If any query needs levels, the series is searched here for all of them. */
static bool
run_task(SeriesTask *task)
{
	Statistics *statistics = &task->leveller->best->statistics;
	uint32 count = task->leveller->request->query_count;
	bool is_needed = false;

	for (uint32 number = 0; number < count && !is_needed; number += task->query_count)
	{
		MemoryContext caller = enter_scratch("gpusdtw levelled contest");

		CHECK_FOR_INTERRUPTS();
		begin_contest(task, number);
		is_needed = task->method != METHOD_PLAIN;
		leave_scratch(caller);
	}
	if (!is_needed)
		return false;
	for (uint32 number = 0; number < count; number += task->query_count)
	{
		MemoryContext caller = enter_scratch("gpusdtw levelled contest");

		begin_contest(task, number);
		search_contest(task);
		leave_scratch(caller);
	}
	statistics_note_device(statistics, false, best_kernels()->name);
	statistics->rows++;
	statistics->samples += (int64) (task->series.length * task->series.channels);
	statistics->losses.lossy += task->is_lossy;
	return true;
}

bool
search_levelled(Leveller *leveller, const Piece *piece, const float *rounded)
{
	const Request *request = leveller->request;
	const Series *series = &piece->series;
	Recording *recording = piece->recording;
	Rounding rounding = recording != NULL ? recording->rounding : series->rounding;
	MemoryContext caller;
	bool is_searched;

	if (!(rounding.is_coarse || request->needs_levels) ||
	    request->options.normalization == NORMALIZATION_ZSCORE)
		return false;
	if (recording != NULL ? recording->has_reals : series_has_reals(series))
	{
		leveller->has_met_reals = true;
		leveller->best->statistics.losses.rounded_queries = 1;
		return false;
	}

	/* A whole row with a gap has no distance, and one that is out of range is a batch's error. */
	if (request->options.is_whole && !(greatest_magnitude(rounded, series->size) <= MAX_MAGNITUDE))
		return false;
	caller = enter_scratch("gpusdtw levelled series");
	is_searched = run_task(
		&(SeriesTask){leveller, piece, rounded, rounding,
	                  recording != NULL ? recording_exact(recording) : exact_series(series),
	                  .context = CurrentMemoryContext});
	leave_scratch(caller);
	return is_searched;
}
