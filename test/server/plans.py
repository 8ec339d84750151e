"""Running a statement with the planner's nodes and without, and reading its plan."""

import contextlib

import psycopg

BATCHED = "gpusdtw Batched Search"
FUNCTION = "gpusdtw Search Function"


@contextlib.contextmanager
def without_nodes(db):
    db.execute("SET gpusdtw.enable_nodes = off")
    try:
        yield
    finally:
        db.execute("RESET gpusdtw.enable_nodes")


def outcome(db, statement):
    """Its rows, or the code and message of its error."""
    try:
        return db.execute(statement, prepare=False).fetchall()
    except psycopg.OperationalError:
        raise
    except psycopg.Error as error:
        return f"{error.sqlstate} {error.diag.message_primary}"


def plain_outcome(db, statement):
    with without_nodes(db):
        return outcome(db, statement)


def plan_nodes(db, statement, options=""):
    def descend(node):
        yield node
        for child in node.get("Plans", []):
            yield from descend(child)

    explained = db.execute(f"EXPLAIN ({options} FORMAT json) {statement}", prepare=False)
    return list(descend(explained.fetchone()[0][0]["Plan"]))


def find_node(db, statement, name=BATCHED, options=""):
    """The first such node of its plan, or None."""
    for node in plan_nodes(db, statement, options):
        if name in (node.get("Custom Plan Provider"), node["Node Type"]):
            return node
    return None


def literal(values):
    return "'{" + ",".join(str(float(value)) for value in values) + "}'"
