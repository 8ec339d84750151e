/* What a table must be to hold a standing query's progress, and whose turn it is to use it. */
#ifndef GPUSDTW_PROGRESS_TABLE_H
#define GPUSDTW_PROGRESS_TABLE_H

/*
 * Waits until no other transaction has called with this table. Then it checks the table and the
 * caller's privileges, and adds the columns that a table of 0.2.0's shape lacks.
 */
extern void take_progress_table(Oid id);

/* For a caller that is connected to SPI. */
extern void execute_sql(const char *sql, int count, Oid *types, Datum *values);

#endif
