#include "postgres.h"

#include "lib/stringinfo.h"
#include "nodes/value.h"

#include "pg/source/faults.h"

#define MOST_LISTED_FAULTS 20

void
faults_note(Faults *faults, KeyType type, NullableDatum key, const char *complaint)
{
	String *sentence;
	MemoryContext caller;

	if (faults->has_more)
		return;
	sentence = makeString(psprintf("%s %s", key_describe("series", type, key), complaint));
	if (list_member(faults->sentences, sentence))
		return;
	faults->has_more = list_length(faults->sentences) == MOST_LISTED_FAULTS;
	caller = MemoryContextSwitchTo(faults->context);
	if (!faults->has_more)
		faults->sentences = lappend(faults->sentences, makeString(pstrdup(strVal(sentence))));
	MemoryContextSwitchTo(caller);
}

void
faults_warn(const Faults *faults)
{
	StringInfo others = makeStringInfo();

	if (faults->sentences == NIL)
		return;
	for (int at = 1; at < list_length(faults->sentences); at++)
		appendStringInfo(others, "%sAlso, %s.", at > 1 ? "\n" : "",
		                 strVal(list_nth(faults->sentences, at)));
	if (faults->has_more)
		appendStringInfoString(others, "\nThere are more.");
	ereport(
		WARNING, errcode(ERRCODE_DATA_EXCEPTION), errmsg("%s", strVal(linitial(faults->sentences))),
		others->len > 0 ? errdetail("%s", others->data) : 0,
		errhint(
			"A value above %g in magnitude%s counts as a gap, and any other such row is left out.",
			faults->greatest_value, faults->gains != NULL ? ", with or without its weight," : ""));
}
