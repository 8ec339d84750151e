#include "postgres.h"

#include "utils/json.h"

#include "pg/watch/ledger.h"

/* In the order of their enum. */
static const char *const kind_words[] = {"gap", "hole", "unfinished", NULL};

Moment
ledger_parse_moment(const Ledger *ledger, const char *text)
{
	Moment moment = {text != NULL};
	Problem problem;

	if (text == NULL)
		return moment;
	if (!timeline_parse(ledger->timeline, ARGUMENT_PROGRESS, text, &moment.time, &problem))
		ereport(ERROR, errcode(problem.sqlstate), errmsg("\"%s\" has no point on the grid", text),
		        errhint("Set done_at to a finite time, or to NULL to search the whole series."));
	moment.text = MemoryContextStrdup(ledger->context, text);
	return moment;
}

const char *
ledger_print_moment(const Ledger *ledger, Moment *moment)
{
	if (moment->is_set && moment->text == NULL)
		moment->text =
			MemoryContextStrdup(ledger->context, timeline_print(ledger->timeline, moment->time, 0));
	return moment->text;
}

bool
is_earlier(const Ledger *ledger, const Moment *a, const Moment *b)
{
	return a->is_set && b->is_set && is_after(ledger->timeline, b->time, &a->time);
}

bool
raise_moment(const Ledger *ledger, Moment *moment, Moment other)
{
	if (!other.is_set || !is_after(ledger->timeline, other.time, time_or_null(moment)))
		return false;
	*moment = other;
	return true;
}

void
lower_moment(const Ledger *ledger, Moment *moment, Moment other)
{
	if (!other.is_set || is_earlier(ledger, &other, moment))
		*moment = other;
}

static _Noreturn void
refuse_state(void)
{
	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION), errmsg("gpusdtw_state is not valid"),
	        errhint("Set it to NULL to go on from done_at, with no gap open."));
}

/* Returns NULL if the object lacks it. */
static JsonbValue *
find_member(JsonbContainer *object, const char *name, enum jbvType type, JsonbValue *value)
{
	if (!JsonContainerIsObject(object))
		refuse_state();
	value = getKeyJsonValueFromContainer(object, name, (int) strlen(name), value);
	if (value != NULL && value->type != type)
		refuse_state();
	return value;
}

static char *
find_text(JsonbContainer *object, const char *name)
{
	JsonbValue value;

	if (find_member(object, name, jbvString, &value) == NULL)
		return NULL;
	return pnstrdup(value.val.string.val, value.val.string.len);
}

static Opening
parse_opening(const Ledger *ledger, JsonbContainer *object)
{
	const char *kind = find_text(object, "kind");
	const char *rows = find_text(object, "rows");

	return (Opening){
		kind != NULL ? choose_word("kind", kind, kind_words) : OPENING_GAP,
		ledger_parse_moment(ledger, find_text(object, "after")),
		ledger_parse_moment(ledger, find_text(object, "before")),
		rows != NULL ? strtol(rows, NULL, 10) % (MOST_ROWS_IN_GAP + 1) : 0,
		ledger_parse_moment(ledger, find_text(object, "alerted_to")),
		ledger_parse_moment(ledger, find_text(object, "alerted_from")),
		{ledger_parse_moment(ledger, find_text(object, "seen_to")), find_text(object, "writers")}};
}

static Opening *
append_opening(Ledger *ledger, Opening opening)
{
	MemoryContext caller = MemoryContextSwitchTo(ledger->context);
	Opening *copy = palloc(sizeof(Opening));

	*copy = opening;
	ledger->openings = lappend(ledger->openings, copy);
	MemoryContextSwitchTo(caller);
	return copy;
}

/* Only the user sets done_at back before an alert. What comes after it is then searched afresh. */
static void
parse_state(Ledger *ledger, JsonbContainer *state)
{
	Moment done = ledger->tail.after;
	JsonbValue list;
	bool is_set_back;

	ledger->tail = parse_opening(ledger, state);
	ledger->tail.after = done;
	ledger->since = ledger_parse_moment(ledger, done.is_set ? find_text(state, "since") : NULL);
	is_set_back = ledger->tail.alerted_to.is_set &&
	              is_after(ledger->timeline, ledger->tail.alerted_to.time, time_or_null(&done));
	if (is_set_back)
		ledger->tail.alerted_to = done;
	if (is_earlier(ledger, &done, &ledger->since))
		ledger->since = done;
	ledger->is_changed = is_set_back;
	if (find_member(state, "open", jbvBinary, &list) == NULL)
		return;
	for (uint32 at = 0; at < JsonContainerSize(list.val.binary.data); at++)
	{
		JsonbValue *element = JsonContainerIsArray(list.val.binary.data)
		                          ? getIthJsonbValueFromContainer(list.val.binary.data, at)
		                          : NULL;
		Opening opening;

		if (element == NULL || element->type != jbvBinary)
			refuse_state();
		opening = parse_opening(ledger, element->val.binary.data);
		if (!is_set_back || is_earlier(ledger, &opening.before, &done))
			append_opening(ledger, opening);
	}
}

Ledger *
ledger_parse(Timeline *timeline, const char *done_at, Jsonb *state)
{
	Ledger *ledger = palloc(sizeof(Ledger));

	*ledger = (Ledger){timeline, CurrentMemoryContext, .is_changed = true};
	ledger->tail.after = ledger->tail.alerted_to = ledger_parse_moment(ledger, done_at);
	if (state != NULL)
		parse_state(ledger, &state->root);
	return ledger;
}

static void
print_member(StringInfo json, const char *name, const char *text)
{
	if (text == NULL)
		return;
	appendStringInfo(json, "%s\"%s\":", json->data[json->len - 1] == '{' ? "" : ",", name);
	escape_json(json, text);
}

/* What the tail has in common with the other openings. */
static void
print_bounds(const Ledger *ledger, Opening *opening, StringInfo json)
{
	print_member(json, "alerted_to", ledger_print_moment(ledger, &opening->alerted_to));
	print_member(json, "alerted_from", ledger_print_moment(ledger, &opening->alerted_from));
	print_member(json, "seen_to", ledger_print_moment(ledger, &opening->hold.seen_to));
	print_member(json, "writers", opening->hold.writers);
}

char *
ledger_print_state(Ledger *ledger)
{
	StringInfo json = makeStringInfo();
	ListCell *cell;

	appendStringInfoString(json, "{\"open\":[");
	foreach (cell, ledger->openings)
	{
		Opening *opening = lfirst(cell);

		appendStringInfoString(json, foreach_current_index(cell) > 0 ? ",{" : "{");
		print_member(json, "kind", opening->kind != OPENING_GAP ? kind_words[opening->kind] : NULL);
		print_member(json, "after", ledger_print_moment(ledger, &opening->after));
		print_member(json, "before", ledger_print_moment(ledger, &opening->before));
		print_member(json, "rows", opening->rows > 0 ? psprintf("%d", (int) opening->rows) : NULL);
		print_bounds(ledger, opening, json);
		appendStringInfoChar(json, '}');
	}
	appendStringInfoChar(json, ']');
	print_member(json, "since", ledger_print_moment(ledger, &ledger->since));
	print_bounds(ledger, &ledger->tail, json);
	appendStringInfoChar(json, '}');
	return json->data;
}

void
ledger_remove(Ledger *ledger, Opening *opening)
{
	ledger->openings = list_delete_ptr(ledger->openings, opening);
	ledger->is_changed = true;
	pfree(opening);
}

static double
length_of(const Ledger *ledger, const Opening *opening)
{
	const Timeline *timeline = ledger->timeline;

	if (timeline->grid != NULL)
		return (double) grid_steps_between(timeline->grid, opening->after.time,
		                                   opening->before.time);
	return clock_step(&timeline->clock, opening->after.time, opening->before.time);
}

/*
 * Forgets the least recent one that has two ends. The longest is spared, because it may be the one
 * in which a sensor's real rows arrive, before those of a wrong clock.
 */
static void
forget_surplus(Ledger *ledger, OpeningKind kind)
{
	List *rivals = NIL;
	ListCell *cell;
	int oldest = 1;

	foreach (cell, ledger->openings)
	{
		Opening *opening = lfirst(cell);

		if (opening->kind == kind && opening->after.is_set && opening->before.is_set)
			rivals = lappend(rivals, opening);
	}
	if (list_length(rivals) > MOST_OPEN_GAPS + 1)
	{
		if (!(length_of(ledger, linitial(rivals)) > length_of(ledger, lsecond(rivals))))
			oldest = 0;
		ledger_remove(ledger, list_nth(rivals, oldest));
	}
	list_free(rivals);
}

Opening *
ledger_add(Ledger *ledger, const Opening *opening)
{
	Opening *added = append_opening(ledger, *opening);

	ledger->is_changed = true;
	if (opening->kind != OPENING_UNFINISHED)
		forget_surplus(ledger, opening->kind);
	return added;
}

static bool
starts_before_end(const Ledger *ledger, const Opening *a, const Opening *b)
{
	return !a->after.is_set || !b->before.is_set || is_earlier(ledger, &a->after, &b->before);
}

bool
ledger_overlaps(const Ledger *ledger, const Opening *opening)
{
	ListCell *cell;

	foreach (cell, ledger->openings)
	{
		const Opening *other = lfirst(cell);

		if (other->kind != OPENING_UNFINISHED && starts_before_end(ledger, opening, other) &&
		    starts_before_end(ledger, other, opening))
			return true;
	}
	return false;
}

void
ledger_note_alert(Ledger *ledger, Moment start, Moment end)
{
	ListCell *cell;

	foreach (cell, ledger->openings)
	{
		Opening *opening = lfirst(cell);

		if (!opening->before.is_set || is_earlier(ledger, &start, &opening->before))
			raise_moment(ledger, &opening->alerted_to, end);
		else if (!opening->alerted_from.is_set ||
		         is_earlier(ledger, &start, &opening->alerted_from))
			opening->alerted_from = start;
	}
	raise_moment(ledger, &ledger->tail.alerted_to, end);
	raise_moment(ledger, &ledger->tail.after, end);
	ledger->is_changed = true;
}
