/*
 * The arguments of our SQL functions, read by name.
 *
 * One C function serves every version of its SQL declaration, so a call may lack the arguments that
 * a later version added. An argument that a call lacks is NULL, and NULL stands for the default.
 * Where an earlier release had another default, old_defaults.h gives it.
 */
#ifndef GPUSDTW_ARGUMENTS_H
#define GPUSDTW_ARGUMENTS_H

#include "fmgr.h"
#include "utils/jsonb.h"

#define ABSENT ((NullableDatum){0, true})

/* The aggregates that have JSON options, as bits. */
#define OF_SDTW_AGG 1
#define OF_DTW_AVERAGE 2

typedef enum Argument
{
#define ARGUMENT(constant, name, type, aggregates) constant,
#include "pg/base/argument_table.h"
#undef ARGUMENT
	ARGUMENT_COUNT
} Argument;

typedef struct Arguments
{
	NullableDatum given[ARGUMENT_COUNT];
} Arguments;

/* It keeps the names' positions in fn_extra. It skips an argument that has no name. */
extern Arguments arguments_of_call(FunctionCallInfo fcinfo);

/* The argument at each of the function's positions, or UNNAMED_ARGUMENT. It too uses fn_extra. */
#define UNNAMED_ARGUMENT ARGUMENT_COUNT
extern const Argument *argument_positions(FmgrInfo *function);

/* An aggregate's options, from the JSON at that position, if the call has it. It uses fn_extra. */
extern Arguments arguments_of_json(FunctionCallInfo fcinfo, int position, int aggregate);

extern const char *argument_name(Argument argument);

static inline bool
has_argument(const Arguments *arguments, Argument argument)
{
	return !arguments->given[argument].isnull;
}

static inline Datum
argument_value(const Arguments *arguments, Argument argument)
{
	Assert(has_argument(arguments, argument));
	return arguments->given[argument].value;
}

static inline Datum
argument_or(const Arguments *arguments, Argument argument, Datum otherwise)
{
	return has_argument(arguments, argument) ? arguments->given[argument].value : otherwise;
}

/* Returns NULL for NULL. */
extern char *text_argument(const Arguments *arguments, Argument argument);

/* For an integer or a float8. It is an error if that is negative or NaN. */
extern double number_argument(const Arguments *arguments, Argument argument, double otherwise);

/* For text, as choose_word. */
extern int word_argument(const Arguments *arguments, Argument argument, const char *const *words,
                         int otherwise);

/* Returns the word's place in the list, which ends with NULL. Case does not matter. */
extern int choose_word(const char *argument, const char *word, const char *const *words);

/* Reads text that was given for the argument as a value of the type. An error names both. */
extern Datum parse_modified_argument(Argument argument, Oid type, int32 modifier, const char *text);
#define parse_argument(argument, type, text) parse_modified_argument(argument, type, -1, text)

/* Where an aggregate keeps its state. It is an error if the call is not an aggregate's. */
extern MemoryContext aggregate_context(FunctionCallInfo fcinfo);

#endif
