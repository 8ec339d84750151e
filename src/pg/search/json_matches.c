#include "postgres.h"

#include "miscadmin.h"

#include "pg/search/json_matches.h"

static void
report_too_many(void)
{
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
	        errmsg("the matches of sdtw_agg exceed the 256 MB that a jsonb value can hold"),
	        errhint("Call sdtw_search on a view, which can return any number of matches. "
	                "Or give k, or a lower max_distance."));
}

static void
refuse_spill(void *unused, BestMatches *best)
{
	report_too_many();
}

/* Under a lower k, a match with a long key may yet give way to one with a short key. */
static bool
keeps_every_match(const BestMatches *best)
{
	return best->options.k >= TOO_MANY_FOR_JSON;
}

void
json_limit_matches(BestMatches *best)
{
	if (!keeps_every_match(best))
		return;
	best->byte_limit = JENTRY_OFFLENMASK;
	best->spill = refuse_spill;
}

void
json_check_room(const BestMatches *best)
{
	/* best->bytes has a KeyedMatch for each, and a terminator after each key. */
	size_t least = best->bytes + best->count * (MIN_JSON_MATCH_BYTES - sizeof(KeyedMatch) - 1);

	if (keeps_every_match(best) && (least > JENTRY_OFFLENMASK || best->count >= TOO_MANY_FOR_JSON))
		report_too_many();
}

static void
push_member(JsonbParseState **json, const char *name, JsonbValue value)
{
	JsonbValue key = {jbvString, {.string = {(int) strlen(name), unconstify(char *, name)}}};

	pushJsonbValue(json, WJB_KEY, &key);
	pushJsonbValue(json, WJB_VALUE, &value);
}

static JsonbValue
json_number(double number)
{
	return (JsonbValue){jbvNumeric, {.numeric = DatumGetNumeric(decimal_of_float(number))}};
}

static Jsonb *
json_of_match(const KeyedMatch *match, Metric metric)
{
	JsonbParseState *json = NULL;
	JsonbValue key = {jbvNull};

	if (match->key != NULL)
		key = (JsonbValue){jbvString, {.string = {(int) strlen(match->key), match->key}}};
	pushJsonbValue(&json, WJB_BEGIN_OBJECT, NULL);
	push_member(&json, "key", key);
	push_member(&json, "distance", json_number(distance_of_cost(metric, match->cost)));
	push_member(&json, "start_pos", json_number(match->start + 1));
	push_member(&json, "end_pos", json_number(match->end + 1));
	return JsonbValueToJsonb(pushJsonbValue(&json, WJB_END_OBJECT, NULL));
}

/* As in jsonb.h, an element is aligned, and its length includes the padding before it. */
static void
append_element(StringInfo array, size_t index, size_t count, const Jsonb *element)
{
	size_t first = offsetof(Jsonb, root.children) + count * sizeof(JEntry);
	size_t start = array->len;

	while (array->len != (int) INTALIGN(array->len))
		appendStringInfoChar(array, '\0');
	appendBinaryStringInfo(array, VARDATA(element), (int) (VARSIZE(element) - VARHDRSZ));
	if (array->len - VARHDRSZ > JENTRY_OFFLENMASK)
		report_too_many();
	((Jsonb *) array->data)->root.children[index] =
		JENTRY_ISCONTAINER | (index % JB_OFFSET_STRIDE == 0 ? JENTRY_HAS_OFF | (array->len - first)
	                                                        : array->len - start);
}

/* JsonbValueToJsonb would need the whole array as a tree, at eight times the result's size. */
Jsonb *
json_of_matches(BestMatches *best)
{
	StringInfoData array;
	size_t count = 0;

	if (best != NULL)
	{
		json_check_room(best);
		best_matches_sort(best);
		count = best->count;
	}
	initStringInfo(&array);
	appendStringInfoSpaces(&array, (int) (offsetof(Jsonb, root.children) + count * sizeof(JEntry)));
	((Jsonb *) array.data)->root.header = JB_FARRAY | count;

	for (size_t at = 0; at < count; at++)
	{
		MemoryContext caller = enter_scratch("gpusdtw match");

		CHECK_FOR_INTERRUPTS();
		append_element(&array, at, count, json_of_match(&best->list[at], best->options.metric));
		leave_scratch(caller);
	}
	SET_VARSIZE(array.data, array.len);
	return (Jsonb *) array.data;
}
