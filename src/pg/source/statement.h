/* Runs statements through the executor, and hands on each row without keeping it. */
#ifndef GPUSDTW_STATEMENT_H
#define GPUSDTW_STATEMENT_H

#include "executor/spi.h"

/* It is called in a memory context that is reset after each row. */
typedef void (*RowVisitor)(void *argument, const NullableDatum *columns);

/* With no parallel plan. */
extern void visit_rows(const char *select, RowVisitor visitor, void *argument);

/* `bytes` is the statement's one parameter, a bytea; or NULL if it has none. */
extern void visit_statement(SPIPlanPtr statement, const void *bytes, RowVisitor visitor,
                            void *argument);

/* It lets both name the foreign server that an error comes from. */
extern void install_executor_hook(void);

#endif
