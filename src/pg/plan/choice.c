/*
 * The results are expressions, which each run evaluates. So a condition such as
 * `$1 IS NULL OR distance < $1` means the same whether or not the planner knew the parameter.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "pg/plan/choice.h"
#include "pg/plan/statement_shape.h"

static Expr *
number(double value)
{
	return (Expr *) makeConst(FLOAT8OID, -1, InvalidOid, sizeof(double), Float8GetDatum(value),
	                          false, FLOAT8PASSBYVAL);
}

/* In SQL, NaN is above every number. */
#define NO_BOUND number(get_float8_nan())
#define NO_MATCH number(-1)

static Expr *
extreme(MinMaxOp operation, List *bounds)
{
	MinMaxExpr *result;

	if (list_length(bounds) <= 1)
		return bounds != NIL ? linitial(bounds) : NULL;
	result = makeNode(MinMaxExpr);
	*result = (MinMaxExpr){result->xpr, FLOAT8OID, .op = operation, .args = bounds, .location = -1};
	return &result->xpr;
}

static CaseWhen *
when(Expr *condition, Expr *bound)
{
	CaseWhen *branch = makeNode(CaseWhen);

	*branch = (CaseWhen){branch->xpr, condition, bound != NULL ? bound : NO_BOUND, -1};
	return branch;
}

static Expr *
cases(Expr *subject, List *branches, Expr *otherwise)
{
	CaseExpr *result = makeNode(CaseExpr);

	*result = (CaseExpr){result->xpr,
	                     FLOAT8OID,
	                     .arg = subject,
	                     .args = branches,
	                     .defresult = otherwise != NULL ? otherwise : NO_BOUND,
	                     .location = -1};
	return &result->xpr;
}

static Expr *
value_or(Node *value, Expr *otherwise)
{
	CoalesceExpr *result = makeNode(CoalesceExpr);

	*result = (CoalesceExpr){result->xpr, exprType((Node *) otherwise),
	                         exprCollation((Node *) otherwise), list_make2(value, otherwise), -1};
	return &result->xpr;
}

/* A comparison with NULL is never true, and one with NaN is a bound that every match is within. */
static Expr *
bound_of_value(Node *value)
{
	return extreme(IS_LEAST, list_make2(value_or(value, NO_MATCH), number(get_float8_infinity())));
}

static Expr *bound_of(Expr *condition, const Var *distance);

/* NOLINTBEGIN(misc-no-recursion): it follows a tree, and checks the stack */
static Expr *
bound_of_cases(const CaseExpr *condition, const Var *distance)
{
	List *branches = NIL;
	ListCell *cell;

	foreach (cell, condition->args)
	{
		const CaseWhen *branch = lfirst(cell);

		if (!is_same_for_all_rows((Node *) branch->expr))
			return NULL;
		branches = lappend(branches, when(branch->expr, bound_of(branch->result, distance)));
	}
	return is_same_for_all_rows((Node *) condition->arg)
	           ? cases(condition->arg, branches, bound_of(condition->defresult, distance))
	           : NULL;
}

/* As in `distance IN (1, 2)`. The array's values are known only when it runs. */
static Expr *
bound_of_array(const ScalarArrayOpExpr *test, const Var *distance)
{
	Expr *comparison =
		make_opclause(test->opno, BOOLOID, false, linitial(test->args),
	                  (Expr *) makeNullConst(FLOAT8OID, -1, InvalidOid), InvalidOid, InvalidOid);

	return compared_bound(comparison, &distance->xpr, NULL) != NULL &&
	               is_same_for_all_rows(lsecond(test->args))
	           ? number(get_float8_infinity())
	           : NULL;
}

/* The greatest distance that can pass, or NULL if the condition never limits it. */
static Expr *
bound_of(Expr *condition, const Var *distance)
{
	Node *value = compared_bound(condition, &distance->xpr, NULL);
	List *bounds = NIL;
	ListCell *cell;

	check_stack_depth();
	if (value != NULL)
		return bound_of_value(value);
	if (is_same_for_all_rows((Node *) condition))
		return cases(NULL, list_make1(when(condition, NO_BOUND)), NO_MATCH);
	if (IsA(condition, BooleanTest) && ((BooleanTest *) condition)->booltesttype == IS_TRUE)
		return bound_of(((BooleanTest *) condition)->arg, distance);
	if (IsA(condition, ScalarArrayOpExpr))
		return bound_of_array((ScalarArrayOpExpr *) condition, distance);
	if (IsA(condition, CaseExpr))
		return bound_of_cases((CaseExpr *) condition, distance);
	if (!is_andclause(condition) && !is_orclause(condition))
		return NULL;
	foreach (cell, ((BoolExpr *) condition)->args)
	{
		Expr *bound = bound_of(lfirst(cell), distance);

		if (bound != NULL)
			bounds = lappend(bounds, bound);
		else if (is_orclause(condition))
			return NULL;
	}
	return extreme(is_orclause(condition) ? IS_GREATEST : IS_LEAST, bounds);
}
/* NOLINTEND(misc-no-recursion) */

/* Returns text or bigint if the operator tests that `side` is the key as that type. */
static Oid
type_of_key_test(Oid operator_id, Oid collation, const Node *side, const Var *key)
{
	if (equal(side, key))
		return get_opcode(operator_id) == F_TEXTEQ && OidIsValid(collation) &&
		               get_collation_isdeterministic(collation)
		           ? TEXTOID
		           : InvalidOid;
	return IsA(side, CoerceViaIO) && equal(((const CoerceViaIO *) side)->arg, key) &&
	               get_op_opfamily_strategy(operator_id, INTEGER_BTREE_FAM_OID) ==
	                   BTEqualStrategyNumber
	           ? INT8OID
	           : InvalidOid;
}

static Node *
cast_to(Node *value, Oid type)
{
	return coerce_to_target_type(NULL, value, exprType(value), type, -1, COERCION_IMPLICIT,
	                             COERCE_IMPLICIT_CAST, -1);
}

static Node *
keys_of_equality(const OpExpr *test, const Var *key)
{
	for (int side = 0; side < 2 && list_length(test->args) == 2; side++)
	{
		Oid type = type_of_key_test(test->opno, test->inputcollid, list_nth(test->args, side), key);
		Node *value = list_nth(test->args, 1 - side);
		ArrayExpr *array;

		if (!OidIsValid(type) || !is_same_for_all_rows(value))
			continue;
		array = makeNode(ArrayExpr);
		array->array_typeid = get_array_type(type);
		array->array_collid = get_typcollation(type);
		array->element_typeid = type;
		array->elements = list_make1(cast_to(value, type));
		array->location = -1;
		return (Node *) array;
	}
	return NULL;
}

/* A long chain of equalities stays one flat array. It changes the first list. */
static Node *
both_lists(Node *first, Node *second)
{
	ArrayExpr *both;

	if (!IsA(first, ArrayExpr) || !IsA(second, ArrayExpr))
		return (Node *) makeFuncExpr(F_ARRAY_CAT, exprType(first), list_make2(first, second),
		                             exprCollation(first), InvalidOid, COERCE_EXPLICIT_CALL);
	both = (ArrayExpr *) first;
	both->elements = list_concat(both->elements, ((ArrayExpr *) second)->elements);
	return first;
}

/* NOLINTBEGIN(misc-no-recursion): it follows a tree, and checks the stack */
/* Whether it is sure to have at most one dimension, so that it can be joined to another. */
static bool
is_flat(const Node *array)
{
	const Const *constant = (const Const *) array;
	const FuncExpr *call = (const FuncExpr *) array;

	check_stack_depth();
	if (IsA(array, Const))
		return constant->constisnull || ARR_NDIM(DatumGetArrayTypeP(constant->constvalue)) <= 1;
	if (IsA(array, ArrayCoerceExpr))
		return is_flat((const Node *) ((const ArrayCoerceExpr *) array)->arg);
	if (IsA(array, FuncExpr))
		return call->funcid == F_ARRAY_CAT && is_flat(linitial(call->args)) &&
		       is_flat(lsecond(call->args));
	return IsA(array, ArrayExpr) && !((const ArrayExpr *) array)->multidims;
}

/* An array of all the keys that can pass, or NULL if the condition does not list them. */
static Node *
keys_of(Expr *condition, const Var *key)
{
	Node *all = NULL;
	ListCell *cell;

	check_stack_depth();
	if (IsA(condition, OpExpr))
		return keys_of_equality((OpExpr *) condition, key);
	if (IsA(condition, ScalarArrayOpExpr))
	{
		const ScalarArrayOpExpr *test = (ScalarArrayOpExpr *) condition;
		Oid type = type_of_key_test(test->opno, test->inputcollid, linitial(test->args), key);

		return test->useOr && OidIsValid(type) && is_same_for_all_rows(lsecond(test->args))
		           ? cast_to(copyObject((Node *) lsecond(test->args)), get_array_type(type))
		           : NULL;
	}
	if (!is_andclause(condition) && !is_orclause(condition))
		return NULL;
	foreach (cell, ((BoolExpr *) condition)->args)
	{
		Node *keys = keys_of(lfirst(cell), key);

		if (is_andclause(condition))
			all = all != NULL ? all : keys;
		else if (keys == NULL || !is_flat(keys) || (all != NULL && exprType(all) != exprType(keys)))
			return NULL;
		else
			all = all != NULL ? both_lists(all, keys) : keys;
	}
	return all;
}
/* NOLINTEND(misc-no-recursion) */

Choice
choice_of(List *conditions, const Var *key, const Var *distance)
{
	Choice choice = {.applies = true, .conditions = conditions};
	ListCell *cell;

	if (conditions == NIL)
		return choice;
	choice.max_distance =
		eval_const_expressions(NULL, (Node *) bound_of(make_ands_explicit(conditions), distance));
	choice.keys = key != NULL ? keys_of(make_ands_explicit(conditions), key) : NULL;

	/* No key is in a NULL array. */
	if (choice.keys != NULL)
	{
		Oid type = exprType(choice.keys);
		Datum empty = PointerGetDatum(construct_empty_array(get_element_type(type)));
		Const *none = makeConst(type, -1, get_typcollation(type), -1, empty, false, false);

		choice.keys = eval_const_expressions(NULL, (Node *) value_or(choice.keys, &none->xpr));
	}
	foreach (cell, conditions)
		choice.drops_matches |= bound_of(lfirst(cell), distance) == NULL &&
		                        (key == NULL || keys_of(lfirst(cell), key) == NULL);
	return choice;
}
