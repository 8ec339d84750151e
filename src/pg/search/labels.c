#include "postgres.h"

#include "utils/datum.h"

#include "pg/search/labels.h"

/* A contest cannot be split, so every job has all of these, at every scale and in every channel. */
#define MOST_LABEL_POINTS (UINT32_C(1) << 24)

typedef struct Label
{
	char *key;
	char *subject; /* for messages */
	Series query;
} Label;

typedef struct Labels
{
	MemoryContext context;
	KeyType key_type;
	List *list;
	uint64 point_count;
} Labels;

static void
report_too_many(void)
{
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
	        errmsg("sdtw_label has too many queries"),
	        errdetail("Counting every scale, it takes up to %u queries with %u values in all.",
	                  MAX_JOB_QUERIES, MOST_LABEL_POINTS),
	        errhint("Keep a few examples of each kind, or narrow the range of scales."));
}

static void
keep_label(void *argument, Piece *piece)
{
	Labels *labels = argument;
	MemoryContext caller = MemoryContextSwitchTo(labels->context);
	Label *label = palloc(sizeof(Label));
	Problem problem = {ERRCODE_NULL_VALUE_NOT_ALLOWED, "is NULL",
	                   "Leave that row out, with a view."};

	label->key = key_to_text(labels->key_type, piece->key.value);
	label->subject = key_describe("query", labels->key_type, piece->key.value);
	if (piece_is_null(piece) ||
	    !series_open(datumCopy(piece->array, false, -1), &label->query, &problem))
		report_problem(ERROR, label->subject, &problem);
	labels->list = lappend(labels->list, label);
	labels->point_count += label->query.size;
	if (list_length(labels->list) > (int) MAX_JOB_QUERIES ||
	    labels->point_count > MOST_LABEL_POINTS)
		report_too_many();
	MemoryContextSwitchTo(caller);
}

static int
compare_labels(const ListCell *a, const ListCell *b)
{
	return key_compare(((const Label *) lfirst(a))->key, ((const Label *) lfirst(b))->key);
}

static void
add_label(RequestBuilder *builder, Label *label, const Label *leader, ResultRows *rows)
{
	uint32 first = request_query_count(builder);
	Problem problem;

	if (!check_channels(&label->query, leader->query.channels, leader->subject, &problem))
		report_problem(ERROR, label->subject, &problem);
	if (label->query.length > 0 && !request_can_take(builder, &label->query, MOST_LABEL_POINTS))
		report_too_many();
	if (!request_add(builder, &label->query, &problem))
		report_problem(ERROR, label->subject, &problem);
	warn_if_lossy(label->query.rounding, label->subject);
	result_rows_add_scales(rows, label->key, builder, first);
}

/* Of rivals that tie, the first wins. So they go in the order of their keys. */
const Request *
request_for_labels(Options options, const Arguments *arguments, const Source *queries,
                   ResultRows *rows)
{
	RequestBuilder builder = request_begin(options, arguments, 0);
	MemoryContext caller = enter_scratch("gpusdtw labels");
	Labels labels = {CurrentMemoryContext, queries->key_type};
	ListCell *cell;

	builder.are_rivals = true;
	source_read(queries, (Purpose){options.normalization, 1}, keep_label, &labels);
	list_sort(labels.list, compare_labels);
	foreach (cell, labels.list)
		add_label(&builder, lfirst(cell), linitial(labels.list), rows);
	leave_scratch(caller);
	return request_end(&builder);
}
