#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "engine/base/clock.h"
#include "pg/watch/breaks.h"
#include "pg/watch/passes.h"

/* How many rows settle the matches at a gap's end is not known, so a pass may ask for more. */
#define FIRST_CHUNKS_BEYOND 1
#define BEYOND_GROWTH 4

/* The search of one opening. */
typedef struct Pass
{
	Watch *watch;
	Ledger *ledger;
	const char *key;
	Opening *opening;
	Hold *hold;
	Period former_gap; /* whose holes stay open; it has no end if there is none */

	/* The outcome of the last group. */
	Moment bookmark; /* no later match can start at or before it */
	bool is_finished;
	bool is_held;
	bool is_cut;
	int64 left_out;
} Pass;

/* Of 'sliding', whose samples depend on their neighbours; otherwise 0. */
static uint32
sliding_width(const Watch *watch)
{
	return watch->request->options.normalization == NORMALIZATION_SLIDING
	           ? request_purpose(watch->request).width
	           : 0;
}

/* The samples on either side of a new one that it may change. */
static uint32
margin_of(const Watch *watch)
{
	return (sliding_width(watch) + 1) / 2;
}

/* A match that has a changed sample lies within so many of a new one. */
static uint32
reach_of(const Watch *watch)
{
	uint32 points = request_queries(watch->request)->length;

	return (has_windows(&watch->request->options) ? points : 2 * points) + margin_of(watch);
}

/* At the end of a series, a sample's stretch is shifted back to stay inside. */
uint32
watch_lookback(const Watch *watch)
{
	return watch->flush ? sliding_width(watch) : sliding_width(watch) / 2;
}

static bool
is_tail(const Pass *pass)
{
	return pass->opening == &pass->ledger->tail;
}

static Period
period_of(Ledger *ledger, Opening *opening)
{
	ledger_print_moment(ledger, &opening->after);
	ledger_print_moment(ledger, &opening->before);
	return (Period){opening->after, opening->before, ledger->since};
}

/* Turns each value that is out of range into a gap. Only one that is new is a fault. */
static void
screen_values(const Pass *pass, SampleGroup *group)
{
	const Timeline *timeline = pass->ledger->timeline;
	Faults *faults = pass->watch->source->table->faults;
	Period period = {pass->opening->after, pass->opening->before, pass->ledger->since};

	for (size_t at = 0; at < group->count; at++)
	{
		Time time = group->samples[at].time;
		double *values = sample_values(group, &group->samples[at]);

		CHECK_FOR_INTERRUPTS();
		for (size_t channel = 0; channel < group->channels; channel++)
		{
			if (!takes_part(pass->watch->request, channel) ||
			    is_in_range(faults, channel, values[channel]) || !isfinite(values[channel]))
				continue;
			values[channel] = NAN;
			if (group->laid != NULL)
				group->laid->values[channel * group->laid->length + group->laid->elements[at]] =
					NAN;
			if (!faults->has_more && period_compare(timeline, time, &period) == 0)
				faults_note(faults, group->key_type, group->key,
				            psprintf("has a value that is out of range, at %s",
				                     timeline_print(timeline, time, 0)));
		}
	}
}

/*
 * Each channel of weight 0 becomes a copy of one that takes part. It then makes no gap, hole or
 * reading of its own, and holds no sample back.
 */
static void
mute_channels(const Request *request, SampleGroup *group)
{
	const LaidSeries *laid = group->laid;
	size_t kept = first_kept_channel(request);

	for (size_t channel = 0; group->count > 0 && channel < group->channels; channel++)
	{
		if (takes_part(request, channel))
			continue;
		CHECK_FOR_INTERRUPTS();
		for (const Sample *sample = group->samples; sample < group->samples + group->count;
		     sample++)
			sample_values(group, sample)[channel] = sample_values(group, sample)[kept];
		if (laid != NULL)
			memcpy(laid->values + channel * laid->length, laid->values + kept * laid->length,
			       laid->length * sizeof(double));
	}
}

static Tail
lay_out_group(const Pass *pass, SampleGroup *group)
{
	const Watch *watch = pass->watch;
	Series shape = {.channels = group->channels, .length = group->count > 0};
	Problem problem;
	Tail tail;

	if (!check_channels(&shape, watch->request->options.channels, "the query", &problem))
		report_problem(ERROR, key_describe("series", group->key_type, group->key), &problem);
	screen_values(pass, group);
	mute_channels(watch->request, group);
	tail =
		tail_lay_out(pass->ledger->timeline, group, time_or_null(&pass->opening->after),
	                 sliding_width(watch), watch->flush && !group->is_continued && !group->is_cut);
	tail.has_channels_apart = !watch->source->table->has_chunks;
	return tail;
}

/* The holes of a tail that have not been cleared for bridging. */
typedef struct NewHoles
{
	const Pass *pass;
	Moment cleared_to;
	uint32 first_element;
	Moment seen_to; /* the end of the last, if there is any */
	bool has_met_gap;
} NewHoles;

/* The gaps inside an unfinished opening are not noted, so rows may arrive there unannounced. */
static void
note_hole(void *argument, const Break *found)
{
	NewHoles *holes = argument;
	const Pass *pass = holes->pass;

	holes->has_met_gap |= found->is_gap && holes->seen_to.is_set && pass->opening->before.is_set;
	if (found->is_gap || holes->has_met_gap ||
	    !is_after(pass->ledger->timeline, found->before.time, time_or_null(&holes->cleared_to)))
		return;
	if (!holes->seen_to.is_set)
		holes->first_element = found->element;
	holes->seen_to = found->before;
}

/*
 * Ends the tail's final samples at the first hole that a writer may yet fill. Later writers do not
 * prolong the wait, so a table that is always being written holds no series back for good.
 */
static bool
hold_back(Pass *pass, Tail *tail)
{
	const Watch *watch = pass->watch;
	Hold *hold = pass->hold;
	const char *awaited = writers_left(watch->writers, watch->source->table, hold->writers);
	NewHoles holes = {pass, awaited == NULL ? hold->seen_to : (Moment){0}};

	visit_breaks(tail, pass->opening->after, note_hole, &holes);
	if (awaited == NULL && holes.seen_to.is_set)
	{
		hold->seen_to = holes.seen_to;
		awaited = writers_now(watch->writers, watch->source->table);
		pass->ledger->is_changed = true;
	}
	pass->ledger->is_changed |= key_compare(hold->writers, awaited) != 0;
	hold->writers = awaited != NULL ? MemoryContextStrdup(pass->ledger->context, awaited) : NULL;
	if (awaited == NULL || !holes.seen_to.is_set)
		return false;
	tail->final = Min(tail->final, holes.first_element);
	tail->is_complete = false;
	return true;
}

/* The elements of a tail that a pass is about. */
typedef struct Bounds
{
	uint32 first_changed; /* a match that ends before it has been considered already */
	uint32 changed_end;   /* and so has one that starts here or later, or it is the tail's */
	bool has_reached_end; /* of the opening */
} Bounds;

/* Also sets where the tail's matches may start. */
static Bounds
find_bounds(const Pass *pass, Tail *tail)
{
	const Opening *opening = pass->opening;
	const Ledger *ledger = pass->ledger;
	uint32 margin = margin_of(pass->watch);
	Bounds bounds = {tail->first - Min(tail->first, margin), PG_UINT32_MAX};

	if (!is_tail(pass))
		tail->first -= Min(tail->first, reach_of(pass->watch));
	if (opening->alerted_to.is_set)
		tail->first = max_u32(tail->first, tail_find(tail, opening->alerted_to.time, false));
	if (ledger->since.is_set)
		tail->first = max_u32(tail->first, tail_find(tail, ledger->since.time, true));
	if (!opening->before.is_set)
		return bounds;
	bounds.has_reached_end =
		tail->has_news && !is_after(tail->timeline, opening->before.time, &tail->latest);
	bounds.changed_end = tail_find(tail, opening->before.time, true) + margin;
	return bounds;
}

static AlertScan
score_pass(const Pass *pass, const Tail *tail, Bounds bounds)
{
	const Watch *watch = pass->watch;
	const Moment *next_alert = &pass->opening->alerted_from;
	uint32 barred =
		next_alert->is_set ? tail_find(tail, next_alert->time, true) : tail->laid.length;
	uint64 wanted = Min((uint64) bounds.changed_end + 2 * (uint64) reach_of(watch), barred);
	AlertScan scan = score_tail(watch->request, tail, (uint32) wanted);

	scan.is_complete |= barred < tail->laid.length && tail->first + scan.count >= barred;
	watch->statistics->rows += scan.count > 0;
	watch->statistics->samples += (int64) scan.count * scan.options.channels;
	watch->statistics->cells += (double) scan.count * scan.options.channels * scan.point_count;
	return scan;
}

/* Lists the alerts by the tail's elements. Returns the first at which another could start. */
static uint32
find_alerts(const Tail *tail, const AlertScan *scan, Bounds bounds, List **alerts)
{
	uint32 from = 0;
	Match alert;

	while (next_alert(scan, &current_host, &from, &alert))
	{
		alert.start += tail->first;
		alert.end += tail->first;
		if (alert.start >= bounds.changed_end)
			return alert.start;
		if (alert.end >= bounds.first_changed)
			*alerts = lappend(*alerts, memcpy(palloc(sizeof(Match)), &alert, sizeof(Match)));
		from = tail_after(tail, alert.end) - tail->first;
	}
	return tail->first + from;
}

static Moment
moment_at(const Ledger *ledger, const Tail *tail, uint32 element)
{
	size_t sample = tail_sample_at(tail, element);
	Time time = tail->group.samples[sample].time;
	uint32 steps = element - tail->laid.elements[sample];

	if (steps == 0)
		return (Moment){true, time};
	return ledger_parse_moment(ledger, timeline_print(tail->timeline, time, steps));
}

/* A series' passes come in order of time, so its alerts are sorted by their numbers. */
static void
give_alert(const Pass *pass, const Tail *tail, const Match *alert)
{
	MemoryContext caller = enter_scratch("gpusdtw alert");
	Watch *watch = pass->watch;
	const LaidSeries *laid = &tail->laid;

	result_rows_add_located(watch->alerts,
	                        &(KeyedMatch){.cost = alert->cost,
	                                      .end = watch->alert_count++,
	                                      .key = unconstify(char *, pass->key)},
	                        source_locate(watch->source, laid->tag, laid->offset + alert->start),
	                        source_locate(watch->source, laid->tag, laid->offset + alert->end));
	ledger_note_alert(pass->ledger, moment_at(pass->ledger, tail, alert->start),
	                  moment_at(pass->ledger, tail, alert->end));
	leave_scratch(caller);
}

/* Whether an unfinished opening goes on to cover the break, or a finished one ends before it. */
static bool
is_left_over(const Pass *pass, const Break *found)
{
	const Moment *end = pass->is_finished ? &pass->opening->before : &pass->bookmark;

	if (!pass->opening->before.is_set)
		return false;
	return !end->is_set || (!found->before.is_set && !pass->is_finished) ||
	       (found->after.is_set && !is_earlier(pass->ledger, &found->after, end));
}

static bool
was_in_gap(const Pass *pass, const Break *found)
{
	return is_earlier(pass->ledger, &found->after, &pass->former_gap.before) &&
	       is_after(pass->ledger->timeline, found->before.time,
	                time_or_null(&pass->former_gap.after));
}

static void
open_break(void *argument, const Break *found)
{
	const Pass *pass = argument;
	const Opening *parent = pass->opening;
	Ledger *ledger = pass->ledger;
	Opening opening = {found->is_gap ? OPENING_GAP : OPENING_HOLE,
	                   found->after,
	                   found->before,
	                   found->rows,
	                   parent->alerted_to,
	                   parent->alerted_from};

	if (!found->has_room || found->rows > MOST_ROWS_IN_GAP ||
	    (found->before.is_set &&
	     !is_after(ledger->timeline, found->before.time, time_or_null(&parent->after))))
		return;
	if (!found->after.is_set && !ledger->tail.after.is_set && !pass->bookmark.is_set)
		return;
	if (is_left_over(pass, found))
	{
		/* Rows may arrive in it unannounced, and their holes have not been seen. */
		if (found->is_gap && !pass->is_held)
			lower_moment(ledger, &pass->hold->seen_to, found->after);
		return;
	}
	if (!found->is_gap && !found->is_long && !was_in_gap(pass, found))
		return;
	if (!found->before.is_set)
		opening.before = parent->before;
	if (!ledger_overlaps(ledger, &opening))
		ledger_add(ledger, &opening);
}

/* The time before a series' first row is open from the `since` of the call that got past that. */
static void
note_since(const Pass *pass)
{
	const TimedTable *table = pass->watch->source->table;
	Moment *since = &pass->ledger->since;
	Problem problem;

	since->is_set = !table->since.isnull &&
	                timeline_place(table->timeline, table->since.value, &since->time, &problem);
	pass->ledger->is_changed = true;
}

void
watch_group(Watch *watch, SampleGroup *group)
{
	Pass *pass = watch->pass;
	Ledger *ledger = pass->ledger;
	Tail tail = lay_out_group(pass, group);
	Bounds bounds = find_bounds(pass, &tail);
	List *alerts = NIL;
	ListCell *cell;
	AlertScan scan;
	double began;
	uint32 next_start;

	pass->is_cut = group->is_cut;
	pass->is_held = tail.has_news && hold_back(pass, &tail);
	began = clock_seconds();
	scan = score_pass(pass, &tail, bounds);
	next_start = find_alerts(&tail, &scan, bounds, &alerts);
	watch->statistics->kernel_seconds += clock_seconds() - began;
	watch->statistics->losses.overlapping += Max(group->left_out - pass->left_out, 0);
	pass->left_out = Max(pass->left_out, group->left_out);

	pass->is_finished =
		bounds.has_reached_end && (scan.is_complete || next_start >= bounds.changed_end);
	raise_moment(ledger, &pass->bookmark,
	             ledger_parse_moment(ledger, tail_done_at(&tail, next_start)));
	if (!ledger->tail.after.is_set && pass->bookmark.is_set)
		note_since(pass);
	visit_breaks(&tail, pass->opening->after, open_break, pass);
	foreach (cell, alerts)
		give_alert(pass, &tail, lfirst(cell));
	ledger->is_changed |=
		raise_moment(ledger, &pass->opening->after, pass->bookmark) && !is_tail(pass);
	group->done = time_or_null(&pass->opening->after);
	group->has_enough = pass->is_finished || pass->is_held;
}

static void
visit_opening(Pass *pass, SeriesRows *rows, int64 beyond)
{
	Period period = period_of(pass->ledger, pass->opening);

	pass->watch->pass = pass;
	rows->visit_period(rows, &period, reach_of(pass->watch) + sliding_width(pass->watch), beyond);
}

/* For an unfinished opening that ends at or before the bookmark. */
static void
search_gap(Pass *pass, SeriesRows *rows)
{
	int64 beyond = pass->watch->source->table->has_chunks ? FIRST_CHUNKS_BEYOND
	                                                      : 2 * (int64) reach_of(pass->watch);

	pass->hold = &pass->opening->hold;
	pass->former_gap = (Period){pass->opening->after, pass->opening->before};
	do
	{
		visit_opening(pass, rows, beyond);
		beyond *= BEYOND_GROWTH;
	} while (pass->is_cut && !pass->is_finished && !pass->is_held);
	if (pass->is_finished)
		ledger_remove(pass->ledger, pass->opening);
}

/*
 * The gaps that end after the bookmark are searched along with the tail, from further back. That
 * search stays an opening of its own until it has caught up, so that done_at never moves back.
 */
static void
search_tail_with_gaps(Pass *pass, List *gaps, SeriesRows *rows)
{
	Ledger *ledger = pass->ledger;
	Opening whole = {OPENING_UNFINISHED, ledger->tail.after, .alerted_to = ledger->tail.alerted_to};
	ListCell *cell;

	foreach (cell, gaps)
	{
		Opening *gap = lfirst(cell);

		lower_moment(ledger, &whole.after, gap->after);
		raise_moment(ledger, &pass->former_gap.before, gap->before);
		ledger_remove(ledger, gap);
	}
	pass->former_gap.after = whole.after;
	pass->opening = ledger_add(ledger, &whole);
	visit_opening(pass, rows, 0);
	if (pass->bookmark.is_set && !is_earlier(ledger, &pass->bookmark, &ledger->tail.after))
	{
		ledger->tail.after = pass->bookmark;
		ledger_remove(ledger, pass->opening);
	}
}

static bool
has_been_written(Ledger *ledger, Opening *opening, SeriesRows *rows)
{
	Period period = period_of(ledger, opening);

	return rows->count(rows, &period, opening->rows + 1) != opening->rows;
}

static List *
insert_by_time(const Ledger *ledger, List *openings, Opening *opening)
{
	int at = 0;

	while (at < list_length(openings) &&
	       is_earlier(ledger, &((Opening *) list_nth(openings, at))->before, &opening->before))
		at++;
	return list_insert_nth(openings, at, opening);
}

void
watch_series(Watch *watch, Ledger *ledger, const char *key, SeriesRows *rows)
{
	Pass last = {watch, ledger, key, &ledger->tail, &ledger->tail.hold};
	List *behind = NIL;
	List *ahead = NIL;
	bool is_held = false;
	ListCell *cell;

	/* This call may see nothing but one gap, which is then no reason to doubt max_gap. */
	if (ledger->tail.after.is_set && list_length(ledger->openings) < MOST_OPEN_GAPS)
		ledger->timeline->has_short_step = true;
	foreach (cell, ledger->openings)
	{
		Opening *opening = lfirst(cell);
		bool is_ahead = !opening->before.is_set || is_after(ledger->timeline, opening->before.time,
		                                                    time_or_null(&ledger->tail.after));
		bool is_new = opening->kind != OPENING_UNFINISHED;

		if (is_new && !has_been_written(ledger, opening, rows))
			continue;

		/* The new rows may have holes that the tail has not seen. */
		if (is_new && is_ahead)
			lower_moment(ledger, &last.hold->seen_to, opening->after);
		ledger->is_changed |= is_new;
		opening->kind = OPENING_UNFINISHED;
		if (is_ahead)
			ahead = lappend(ahead, opening);
		else
			behind = insert_by_time(ledger, behind, opening);
	}
	foreach (cell, behind)
	{
		Pass pass = {watch, ledger, key, lfirst(cell)};

		search_gap(&pass, rows);
		is_held |= pass.is_held && !pass.is_finished;
	}
	watch->pass = &last;
	if (ahead != NIL)
		search_tail_with_gaps(&last, ahead, rows);
	else
		rows->visit_new(rows);
	watch->pass = NULL;
	watch->held_count += is_held || last.is_held;
}
