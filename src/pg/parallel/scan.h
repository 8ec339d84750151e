/* Searching every row of a source: in this process, with parallel workers or on shards. */
#ifndef GPUSDTW_SCAN_H
#define GPUSDTW_SCAN_H

#include "pg/parallel/reader.h"
#include "pg/search/result_rows.h"
#include "pg/search/search.h"

/* It chooses among the ways below. `schema` is the extension's. */
extern void scan_source(Source *source, const Request *request, Oid schema, ResultRows *rows);

/* The same for each of a relation of queries. A bad one gives a warning and no matches. */
extern void scan_for_queries(Source source, Source queries, Options options,
                             const Arguments *arguments, Oid schema, ResultRows *rows);

/* Reads every row in this process, and returns the search for the caller to end. */
extern Search *scan_alone(const Source *source, const Request *request, BestMatches *best);

/* Returns NULL if the source should have no workers, or if the matches outgrow work_mem. */
extern BestMatches *scan_with_workers(const Source *source, const Request *request);

/* Its node, and the last stage of planning its statement. That leaves any other statement alone. */
extern const NodeKind scan_node;
extern void put_readers_on_top(PlannerInfo *root, RelOptInfo *rows, RelOptInfo *top);

/*
 * Plans the statement with a node of that kind on top, which returns byteas and finds `detail` at
 * the end of its private list. Returns false, with no plan, if it should have no workers.
 */
extern bool plan_with_readers(Statement *statement, const NodeKind *kind, int detail);

/* The node for a table of readings, and what group_in_parallel points to. */
extern const NodeKind run_node;
extern int group_with_workers(const TimedTable *table, const RowFilter *filter, bool is_narrow,
                              Grouping *grouping);

/*
 * The node for chunks, and for readings that have an index. Its matches go into `rows`, and only
 * their statistics come back.
 */
extern const NodeKind chunk_node;
extern BestMatches *scan_shares_with_workers(const Source *source, const Request *request,
                                             ResultRows *rows);

/*
 * For a foreign table, a view of one, or a table with some foreign partitions: a Source for each
 * table that holds whole series of it, local ones too. For any other source it is NIL.
 */
extern List *list_shards(Source *source, char *schema);

/*
 * Adds each shard's matches to `best`, or to `rows` if they have times. Returns the sources that
 * the caller must still search.
 */
extern List *search_shards(Source *source, List *shards, const Request *request, char *schema,
                           BestMatches *best, ResultRows *rows);

extern void install_shard_hook(void);

#endif
