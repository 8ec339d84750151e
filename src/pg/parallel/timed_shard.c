/*
 * The aggregate gpusdtw_shard for readings and chunks. It keeps its rows, and then reads them as a
 * relation in their layout, so a shard follows the same rules as the coordinator. It reads nothing
 * else: an aggregate that opened a table would let a caller past the foreign table's limits.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "pg/base/compat.h"
#include "pg/parallel/scan.h"
#include "pg/parallel/timed_shard.h"

enum
{
	STATE_ARGUMENT,
	KEY_ARGUMENT,
	TIME_ARGUMENT,
	REQUEST_ARGUMENT,
	READING_ARGUMENT,
	VALUES_ARGUMENT
};

/* A reading has these, then since and until, the column of the rate, and the settings. */
static const Argument sent_arguments[] = {ARGUMENT_MAX_GAP, ARGUMENT_STEP, ARGUMENT_ORIGIN};
static const char *const sent_settings[] = {"TimeZone", "DateStyle", "IntervalStyle"};

/* What a reader needs to open the table for itself, with the length of each one's type. */
static const struct
{
	Argument argument;
	int length;
} share_arguments[] = {{ARGUMENT_SOURCE, sizeof(Oid)},
                       {ARGUMENT_KEY_COLUMN, NAMEDATALEN},
                       {ARGUMENT_TIME_COLUMN, NAMEDATALEN},
                       {ARGUMENT_VALUE_COLUMN, NAMEDATALEN},
                       {ARGUMENT_VALUE_COLUMNS, -1},
                       {ARGUMENT_KEYS, -1},
                       {ARGUMENT_WANTED_KEYS, -1},
                       {ARGUMENT_SINCE, -1},
                       {ARGUMENT_UNTIL, -1},
                       {ARGUMENT_MAX_GAP, -1},
                       {ARGUMENT_STEP, -1},
                       {ARGUMENT_ORIGIN, -1}};

/* Only a column of rates has this name on a shard. */
#define RATE_COLUMN "rate"

typedef struct TimedAnswer
{
	BestMatches *best;
	Location *locations; /* the start and the end of each match, from twice its tag */
} TimedAnswer;

static void
send_text(StringInfo bytes, const char *text)
{
	pq_sendbyte(bytes, text != NULL);
	if (text != NULL)
		appendBinaryStringInfo(bytes, text, (int) strlen(text) + 1);
}

static char *
receive_text(StringInfo bytes)
{
	const char *text = pq_getmsgbyte(bytes) ? pq_getmsgrawstring(bytes) : NULL;

	if (text == NULL)
		return NULL;
	pg_verifymbstr(text, (int) strlen(text), false);
	return pstrdup(text);
}

static StringInfoData
bytes_of(const bytea *value)
{
	return (StringInfoData){(char *) VARDATA_ANY(value), (int) VARSIZE_ANY_EXHDR(value)};
}

/* The bounds go as they were parsed, since 'now' would be another time on each shard. */
static bytea *
reading_of(const TimedTable *table)
{
	KeyType time_type = key_type_of(getBaseType(table->time.atttypid));
	StringInfoData bytes;

	pq_begintypsend(&bytes);
	send_text(&bytes, table->rate_column != 0 ? RATE_COLUMN
	                                          : text_argument(&table->arguments, ARGUMENT_RATE));
	for (size_t at = 0; at < lengthof(sent_arguments); at++)
		send_text(&bytes, text_argument(&table->arguments, sent_arguments[at]));
	send_text(&bytes, key_to_text(time_type, table->since));
	send_text(&bytes, key_to_text(time_type, table->until));
	for (size_t at = 0; at < lengthof(sent_settings); at++)
		send_text(&bytes, GetConfigOption(sent_settings[at], false, false));
	return pq_endtypsend(&bytes);
}

/* Only a worker of this server receives these, and it has the leader's settings and clock. */
static bytea *
share_reading_of(const TimedTable *table)
{
	Arguments arguments = table->arguments;
	StringInfoData bytes;

	/* To choose it again could repeat a notice. */
	if (list_length(table->key) == 1)
		arguments.given[ARGUMENT_KEY_COLUMN] =
			(NullableDatum){NameGetDatum(&key_column(table, 0)->attname)};
	pq_begintypsend(&bytes);
	for (size_t at = 0; at < lengthof(share_arguments); at++)
	{
		NullableDatum given = arguments.given[share_arguments[at].argument];
		int length = share_arguments[at].length;
		char *end;

		if (!given.isnull && length < 0)
			given.value = PointerGetDatum(PG_DETOAST_DATUM(given.value));
		enlargeStringInfo(&bytes, (int) datumEstimateSpace(given.value, given.isnull,
		                                                   length == sizeof(Oid), length));
		end = bytes.data + bytes.len;
		datumSerialize(given.value, given.isnull, length == sizeof(Oid), length, &end);
		bytes.len = (int) (end - bytes.data);
	}
	return pq_endtypsend(&bytes);
}

ParamListInfo
timed_shard_parameters(const TimedTable *table, ParamListInfo values, const Request *request,
                       bool is_for_share)
{
	int count = values->numParams;
	ParamListInfo parameters = makeParamList(count + 2);

	memcpy(parameters->params, values->params, count * sizeof(ParamExternData));
	parameters->params[count] =
		bytea_parameter(is_for_share ? share_reading_of(table) : reading_of(table))->params[0];
	parameters->params[count + 1] = bytea_parameter(request)->params[0];
	return parameters;
}

static void
receive_argument(Arguments *arguments, Argument argument, StringInfo bytes)
{
	const char *text = receive_text(bytes);

	if (text != NULL)
		arguments->given[argument] = (NullableDatum){CStringGetTextDatum(text), false};
}

static NullableDatum
name_of_column(TupleDesc columns, int at)
{
	return (NullableDatum){NameGetDatum(&TupleDescAttr(columns, at)->attname), false};
}

/* It also takes on the coordinator's settings, until the caller ends its level of them. */
static Arguments
receive_reading(const ShardRows *state)
{
	StringInfoData bytes = bytes_of(state->reading);
	TupleDesc columns = state->columns;
	int count = columns->natts - SAMPLE_VALUE;
	Datum *names = palloc(count * sizeof(Datum));
	Arguments arguments;

	for (int at = 0; at < ARGUMENT_COUNT; at++)
		arguments.given[at] = ABSENT;
	receive_argument(&arguments, ARGUMENT_RATE, &bytes);
	for (size_t at = 0; at < lengthof(sent_arguments); at++)
		receive_argument(&arguments, sent_arguments[at], &bytes);
	receive_argument(&arguments, ARGUMENT_SINCE, &bytes);
	receive_argument(&arguments, ARGUMENT_UNTIL, &bytes);
	for (size_t at = 0; at < lengthof(sent_settings); at++)
		set_config_option(sent_settings[at], receive_text(&bytes), PGC_USERSET, PGC_S_SESSION,
		                  GUC_ACTION_SAVE, true, ERROR, false);

	arguments.given[ARGUMENT_KEY_COLUMN] = name_of_column(columns, SAMPLE_KEY);
	arguments.given[ARGUMENT_TIME_COLUMN] = name_of_column(columns, SAMPLE_TIME);
	if (has_argument(&arguments, ARGUMENT_RATE))
	{
		arguments.given[ARGUMENT_VALUE_COLUMN] = name_of_column(columns, SAMPLE_VALUE);
		if (count > 1)
			namestrcpy(&TupleDescAttr(columns, SAMPLE_VALUE + 1)->attname, RATE_COLUMN);
		return arguments;
	}
	for (int at = 0; at < count; at++)
		names[at] = name_of_column(columns, SAMPLE_VALUE + at).value;
	arguments.given[ARGUMENT_VALUE_COLUMNS] = (NullableDatum){
		PointerGetDatum(construct_array(names, count, NAMEOID, NAMEDATALEN, false, TYPALIGN_CHAR))};
	return arguments;
}

static int
argument_of_column(int column)
{
	return column < SAMPLE_VALUE ? KEY_ARGUMENT + column : VALUES_ARGUMENT + column - SAMPLE_VALUE;
}

static void
end_rows(Datum state)
{
	tuplestore_end(((ShardRows *) DatumGetPointer(state))->rows);
}

static ShardRows *
begin_rows(FunctionCallInfo fcinfo)
{
	MemoryContext caller = MemoryContextSwitchTo(aggregate_context(fcinfo));
	const Aggref *call = AggGetAggref(fcinfo);
	ShardRows *state = palloc0(sizeof(ShardRows));

	if (call == NULL || PG_ARGISNULL(REQUEST_ARGUMENT) || PG_ARGISNULL(READING_ARGUMENT))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("gpusdtw_shard is only for the search functions to call"));
	state->request = (const Request *) PG_GETARG_BYTEA_P_COPY(REQUEST_ARGUMENT);
	request_check(state->request);
	require_sound(is_one_contest(state->request) && !state->request->options.is_whole);
	state->reading = PG_GETARG_BYTEA_P_COPY(READING_ARGUMENT);
	state->columns = CreateTemplateTupleDesc(SAMPLE_VALUE + PG_NARGS() - VALUES_ARGUMENT);
	for (int at = 0; at < state->columns->natts; at++)
	{
		const Node *value =
			(Node *) list_nth_node(TargetEntry, call->args, argument_of_column(at) - 1)->expr;
		AttrNumber number = (AttrNumber) (at + 1);

		TupleDescInitEntry(state->columns, number, psprintf("column_%d", number), exprType(value),
		                   exprTypmod(value), 0);
		TupleDescInitEntryCollation(state->columns, number, exprCollation(value));
	}
	TupleDescFinalize(state->columns);
	state->byte_limit = MAX_SHARD_BYTES;
	state->rows = tuplestore_begin_heap(false, false, work_mem);
	AggRegisterCallback(fcinfo, end_rows, PointerGetDatum(state));
	MemoryContextSwitchTo(caller);
	return state;
}

/* A chunk in a TOAST table is kept as its pointer, by which the GPU's cache knows it. */
PG_FUNCTION_INFO_V1(gpusdtw_timed_shard_transition);
Datum
gpusdtw_timed_shard_transition(PG_FUNCTION_ARGS)
{
	ShardRows *state = PG_ARGISNULL(STATE_ARGUMENT)
	                       ? begin_rows(fcinfo)
	                       : (ShardRows *) PG_GETARG_POINTER(STATE_ARGUMENT);
	Datum values[FUNC_MAX_ARGS];
	bool nulls[FUNC_MAX_ARGS];

	for (int at = 0; at < state->columns->natts; at++)
	{
		values[at] = PG_GETARG_DATUM(argument_of_column(at));
		nulls[at] = PG_ARGISNULL(argument_of_column(at));
	}
	tuplestore_putvalues(state->rows, state->columns, values, nulls);
	PG_RETURN_POINTER(state);
}

static void
send_location(StringInfo bytes, Location location)
{
	pq_sendint64(bytes, location.position);
	send_text(bytes, location.time);
}

/* A shard's notices would not reach the user, and only all the shards together warrant one. */
static void
send_survey(StringInfo bytes, const TimedTable *table)
{
	pq_sendbyte(bytes, table->has_rows);
	pq_sendbyte(bytes, table->has_full_row);
	pq_sendbyte(bytes, table->timeline->has_short_step);
	pq_sendint32(bytes, table->timeline->gap_count);
	for (int at = 0; at < table->timeline->gap_count; at++)
		pq_sendfloat8(bytes, table->timeline->gaps[at]);
}

static void
receive_survey(StringInfo bytes, TimedTable *table)
{
	Timeline *timeline = table->timeline;

	table->has_rows |= pq_getmsgbyte(bytes) != 0;
	table->has_full_row |= pq_getmsgbyte(bytes) != 0;
	timeline->has_short_step |= pq_getmsgbyte(bytes) != 0;
	for (uint32 left = pq_getmsgint(bytes, sizeof(uint32)); left > 0; left--)
	{
		double gap = pq_getmsgfloat8(bytes);

		require_sound(isfinite(gap));
		if (timeline->gap_count < SURVEYED_GAPS)
			timeline->gaps[timeline->gap_count++] = gap;
	}
}

static bytea *
answer_from(const Source *source, const ShardRows *state)
{
	BestMatches *best = best_matches_create(state->request);
	StringInfoData bytes;
	bytea *matches;

	best->byte_limit = state->byte_limit;
	best->shared = state->shared;
	search_end(scan_alone(source, state->request, best));
	best->statistics.readers = !state->is_counted;
	best_matches_sort(best);
	pq_begintypsend(&bytes);
	pq_sendint32(&bytes, (uint32) best->count);
	for (size_t at = 0; at < best->count; at++)
	{
		KeyedMatch *match = &best->list[at];
		MemoryContext caller = enter_scratch("gpusdtw match");

		CHECK_FOR_INTERRUPTS();
		send_location(&bytes, source_locate(source, match->tag, match->start));
		send_location(&bytes, source_locate(source, match->tag, match->end));
		match->tag = (int64) at;
		leave_scratch(caller);
	}
	send_survey(&bytes, source->table);
	matches = best_matches_serialize(best);
	appendBinaryStringInfo(&bytes, VARDATA(matches), (int) VARSIZE(matches) - VARHDRSZ);
	return pq_endtypsend(&bytes);
}

bytea *
timed_shard_search(const ShardRows *state)
{
	int level = NewGUCNestLevel();
	Arguments arguments = receive_reading(state);
	Source source = timed_source(timed_table_of_rows(state->columns, state->rows, &arguments));
	bytea *answer;

	source.was_scanned = true;
	answer = answer_from(&source, state);
	source_close(&source);
	AtEOXact_GUC(true, level);
	return answer;
}

bytea *
timed_share_search(const ShardRows *state, Share share)
{
	char *bytes = VARDATA_ANY(unconstify(bytea *, state->reading));
	Arguments arguments;
	Source source;
	bytea *answer;

	for (int at = 0; at < ARGUMENT_COUNT; at++)
		arguments.given[at] = ABSENT;
	for (size_t at = 0; at < lengthof(share_arguments); at++)
	{
		NullableDatum *given = &arguments.given[share_arguments[at].argument];

		given->value = datumRestore(&bytes, &given->isnull);
	}
	source = timed_source_argument(&arguments);
	source.table->share = share;
	source.was_scanned = true;
	answer = answer_from(&source, state);
	source_close(&source);
	return answer;
}

PG_FUNCTION_INFO_V1(gpusdtw_timed_shard_final);
Datum
gpusdtw_timed_shard_final(PG_FUNCTION_ARGS)
{
	PG_RETURN_BYTEA_P(timed_shard_search((ShardRows *) PG_GETARG_POINTER(STATE_ARGUMENT)));
}

static TimedAnswer *
read_answer(const bytea *sent, TimedTable *table)
{
	StringInfoData bytes = bytes_of(sent);
	TimedAnswer *answer = palloc(sizeof(TimedAnswer));
	int64 count = pq_getmsgint(&bytes, sizeof(uint32));
	StringInfoData matches;

	require_sound(count < bytes.len);
	answer->locations = allocate_array(2 * count, sizeof(Location));
	for (int64 at = 0; at < 2 * count; at++)
	{
		answer->locations[at].position = pq_getmsgint64(&bytes);
		answer->locations[at].time = receive_text(&bytes);
	}
	receive_survey(&bytes, table);
	pq_begintypsend(&matches);
	appendBinaryStringInfo(&matches, bytes.data + bytes.cursor, bytes.len - bytes.cursor);
	answer->best = best_matches_deserialize(pq_endtypsend(&matches));
	for (size_t at = 0; at < answer->best->count; at++)
		require_sound(answer->best->list[at].tag >= 0 && answer->best->list[at].tag < count);
	return answer;
}

const BestMatches *
timed_answers_keep(TimedAnswers *answers, const bytea *sent)
{
	MemoryContext caller =
		MemoryContextSwitchTo(answers->overflowed ? CurrentMemoryContext : answers->context);
	TimedAnswer *answer = read_answer(sent, answers->table);

	answers->bytes += answer->best->bytes;
	answers->overflowed |= answer->best->overflowed || answers->bytes > MAX_SHARD_BYTES;
	if (!answers->overflowed)
		answers->list = lappend(answers->list, answer);
	MemoryContextSwitchTo(caller);
	return answer->best;
}

void
timed_answers_take(const TimedAnswers *answers, BestMatches *best, ResultRows *rows)
{
	ListCell *cell;

	foreach (cell, answers->list)
	{
		const TimedAnswer *answer = lfirst(cell);

		for (size_t at = 0; at < answer->best->count; at++)
		{
			const KeyedMatch *match = &answer->best->list[at];
			const Location *ends = &answer->locations[2 * match->tag];

			result_rows_add_located(rows, match, ends[0], ends[1]);
		}
		statistics_add(&best->statistics, &answer->best->statistics);
	}
	advise_on_max_gap(answers->table->timeline);
	advise_on_value_columns(answers->table);
}
