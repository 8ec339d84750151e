"""Adds rows to a table that exists, which may have other types, policies, or those rows already.

Such rows are copied to a temporary table, checked there, and then inserted.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import psycopg
from psycopg import sql

from gpusdtw.errors import InputError
from gpusdtw.relations import INTEGERS, NUMBERS, Relation
from gpusdtw.session import Session, trusted

STAGE = sql.Identifier("pg_temp", "gpusdtw_appended")

DECLARED_TYPES = b"""
    SELECT attname, pg_catalog.format_type(atttypid, atttypmod) FROM pg_catalog.pg_attribute
    WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped"""
REFUSES_COPY = b"""
    SELECT pg_catalog.row_security_active(oid) OR relkind = 'v' FROM pg_catalog.pg_class
    WHERE oid = $1::regclass"""
ON_KNOWN = "Pass --known-readings skip to leave such readings out, or --known-readings add."


def can_cast(column: str, needed: str, kept: str) -> bool:
    """Whether the values may fit. Those that do not are found once they are in the stage."""

    def category(name: str) -> object:
        if name == "date" or name.startswith("timestamp"):
            return "time"
        return name.removesuffix("[]") in NUMBERS, name.endswith("[]")

    return column in ("id", "label") or category(needed) == category(kept)


def refuses_copy(session: Session, table: Relation) -> bool:
    return bool(session.rows(REFUSES_COPY, str(table))[0][0])


def settle_overlaps(session: Session, table: sql.Identifier, known: str | None) -> int:
    """For a table that this load has filled. Returns how many readings it removed."""
    repeats = sql.SQL(
        """SELECT id::text AS key, at::text AS time, ctid AS place FROM (
               SELECT id, at, ctid, row_number() OVER (PARTITION BY id, at ORDER BY ctid) AS n FROM {}
           ) AS numbered WHERE n > 1"""
    ).format(table)
    if known == "skip":
        statement = sql.SQL(
            """WITH gone AS (DELETE FROM {} WHERE ctid IN (SELECT place FROM ({}) AS repeats) RETURNING 1)
               SELECT count(*) FROM gone"""
        )
        return int(session.rows(statement.format(table, repeats))[0][0])
    for key, time, _ in session.rows(repeats + sql.SQL(" LIMIT 1")) if known is None else ():
        raise InputError(f"two of the sources have a reading of {key!r} at {time}. {ON_KNOWN}")
    return 0


class Stage:
    def __init__(self, session: Session, table: Relation, schema: Mapping[str, str]) -> None:
        self.session, self.table, self.schema = session, table, schema

    @contextlib.contextmanager
    def explained(self, advice: str) -> Iterator[None]:
        try:
            yield
        except (
            psycopg.errors.InsufficientPrivilege,
            psycopg.errors.CannotCoerce,
            psycopg.errors.CheckViolation,
            psycopg.DataError,
        ) as error:
            raise InputError(
                f"the table {self.table} cannot take these rows: {error.diag.message_primary}. {advice}"
            ) from None

    def create(self, columns: sql.Composable) -> None:
        with self.explained(
            "They are checked in a temporary table, so grant TEMPORARY on the database. Readings "
            "in the loader's own types need none with --known-readings add."
        ):
            self.session.rows(sql.SQL("CREATE TABLE {} ({})").format(STAGE, columns))

    def cast(self, name: str) -> sql.Composable:
        """To the type without its length, so that a key that is too long is an error and is not cut."""
        kept = self.table.types[name]
        is_gap_null = kept in INTEGERS and self.schema[name] == "double precision"
        template = "NULLIF(new.{}, 'NaN')::{}" if is_gap_null else "new.{}::{}"
        return sql.SQL(template).format(sql.Identifier(name), trusted(kept))

    def check_nothing_is_rounded(self) -> None:
        declared: dict[str, str] = dict(self.session.rows(DECLARED_TYPES, str(self.table)))
        for name, sent in self.schema.items():
            is_whole = self.table.types[name].removesuffix("[]") in INTEGERS
            rounds = (
                is_whole or declared[name].startswith("numeric(") or name in ("at", "started_at")
            )
            if declared[name] == sent or not rounds:
                continue
            column = sql.Identifier(name)
            statement = sql.SQL(
                "SELECT left({0}::text, 40) FROM {1} AS new WHERE {2}::{3}::{4} <> {0} LIMIT 1"
            )
            parts = (column, STAGE, self.cast(name), trusted(declared[name]), trusted(sent))
            for (value,) in self.session.rows(statement.format(*parts)):
                raise InputError(
                    f"the column {column.as_string()} would round {value}. First run: "
                    f"ALTER TABLE {self.table} ALTER {column.as_string()} TYPE {sent}"
                )

    def settle_known(self, values: Sequence[str], known: str | None) -> int:
        """Returns how many it removed. Metrics of one time may be stored in different rows."""
        at = self.cast("at")
        has_them = [
            sql.SQL("{} IS NOT NULL").format(sql.Identifier("old", name)) for name in values
        ]
        rows = sql.SQL(
            """FROM {stage} AS new WHERE EXISTS (
                   SELECT FROM {table} AS old WHERE old.id = {id} AND old.at = {at} AND ({has_them})
                   AND old.at BETWEEN (SELECT min({at}) FROM {stage} AS new) AND (SELECT max({at}) FROM {stage} AS new))"""
        ).format(
            stage=STAGE,
            table=self.table.identifier,
            id=self.cast("id"),
            at=at,
            has_them=sql.SQL("true")
            if list(values) == ["value"]
            else sql.SQL(" OR ").join(has_them),
        )
        self.session.rows(sql.SQL("ANALYZE {} (id, at)").format(STAGE))
        template = (
            "WITH gone AS (DELETE {} RETURNING 1) SELECT count(*), NULL FROM gone"
            if known == "skip"
            else "SELECT count(*), min(ARRAY[id::text, at::text]) {}"
        )
        with self.explained(
            "It is read to find the readings that it has already, unless you pass --known-readings add."
        ):
            ((count, first),) = self.session.rows(sql.SQL(template).format(rows))
        if first is not None:
            raise InputError(
                f"the table {self.table} already has {count:,} of these readings, such as that of "
                f"{first[0]!r} at {first[1]}. {ON_KNOWN}"
            )
        return int(count)

    def insert(self, values: Sequence[str], known: str | None) -> int:
        """`values` are the columns of values, if the rows are readings. Returns how many it left out."""
        with self.explained(
            "Check its types, privileges and policies, or load into another table."
        ):
            self.check_nothing_is_rounded()
            skipped = self.settle_known(values, known) if values and known != "add" else 0
            statement = sql.SQL("INSERT INTO {} ({}) SELECT {} FROM {} AS new").format(
                self.table.identifier,
                sql.SQL(", ").join(map(sql.Identifier, self.schema)),
                sql.SQL(", ").join(map(self.cast, self.schema)),
                STAGE,
            )
            self.session.rows(statement)
        self.session.rows(sql.SQL("DROP TABLE {}").format(STAGE))
        return skipped
