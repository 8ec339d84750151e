/* What is wrong with a series or a query. The caller knows which it is, and whether to go on. */
#ifndef GPUSDTW_PROBLEM_H
#define GPUSDTW_PROBLEM_H

typedef struct Problem
{
	int sqlstate;
	const char *complaint; /* follows the subject: "is empty" */
	const char *hint;      /* or NULL */
} Problem;

/* Returns false, for the caller to return in turn. */
static inline bool
complain(Problem *problem, int sqlstate, const char *complaint, const char *hint)
{
	*problem = (Problem){sqlstate, complaint, hint};
	return false;
}

static inline void
report_problem(int level, const char *subject, const Problem *problem)
{
	ereport(level, errcode(problem->sqlstate), errmsg("%s %s", subject, problem->complaint),
	        problem->hint != NULL ? errhint("%s", problem->hint) : 0);
}

static inline void
add_context(void *line)
{
	/* A position in text of our own would be shown as one in the user's statement. */
	errposition(0);
	errcontext("%s", (const char *) line);
}

/* Messages get this line of context until the caller puts `previous` back on the stack. */
static inline void
push_context(ErrorContextCallback *context, const char *line)
{
	*context = (ErrorContextCallback){error_context_stack, add_context, unconstify(char *, line)};
	error_context_stack = context;
}

#endif
