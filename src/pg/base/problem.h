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

#endif
