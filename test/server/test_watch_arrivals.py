"""sdtw_watch gives one alert for each occurrence, in whatever order and state its rows arrive."""

import contextlib
import datetime
import itertools
import random
from typing import NamedTuple

import psycopg
import pytest
from cluster import LONG

from bench.sensors import rows_read
from bench.tables import one_row

LEVEL = 20
SHAPE = [0, 5, 9, 5, 0]

# With these margins, an occurrence is at distance 0 under every normalization.
QUERY = [*[LEVEL] * 3, 0, 5, 9, 3, 7, 1, *[LEVEL] * 3]
MODES = ["NULL", "'none'", "'window'", "'sliding', width => 3"]
FAR = 1_000_000
START = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
TIMES = {
    "integer": (lambda tick: tick, "1", "1"),
    "numeric": (lambda tick: tick / 4, "0.25", "4"),
    "float8": (lambda tick: tick / 2 - 9, "0.5", "2"),
    "timestamptz": (lambda tick: START + datetime.timedelta(seconds=2 * tick), "2 s", "0.5"),
}


class Source(NamedTuple):
    layout: str = "readings"  # or chunks, columns, or columns apart, which come in different rows
    time: str = "integer"
    has_step: bool = False
    storage: str = "indexed"  # or descending, unindexed, partitioned, or view

    def create(self, db):
        kind = "float8[]" if self.layout == "chunks" else "float8"
        table = "stored" if self.storage == "view" else "r"
        columns = f"id text, at {self.time}, value {kind}, second float8"
        db.execute("""
            DROP TABLE IF EXISTS stored, p CASCADE; DROP TABLE IF EXISTS r;
            CREATE TABLE p (key text PRIMARY KEY, done_at text)
        """)
        if self.storage == "partitioned":
            db.execute(f"""
                CREATE TABLE r ({columns}) PARTITION BY RANGE (at);
                CREATE TABLE early PARTITION OF r FOR VALUES FROM (MINVALUE) TO ('{self.at(60)}');
                CREATE TABLE late PARTITION OF r DEFAULT
            """)
        else:
            db.execute(f"CREATE TABLE {table} ({columns})")
        if self.storage == "view":
            db.execute("CREATE VIEW r AS TABLE stored")
        if self.storage != "unindexed":
            db.execute(
                f"CREATE INDEX ON {table} (id, at {'DESC' * (self.storage == 'descending')})"
            )
        return self

    def at(self, tick):
        return None if tick is None else str(TIMES[self.time][0](tick))

    def write(self, db, first, values, key="a", channels=(0, 1)):
        if self.layout == "chunks":
            rows = [(self.at(first), "{" + ",".join(map(str, values)).replace("None", "NULL") + "}", None)]  # fmt: skip
        else:
            rows = [
                (self.at(first and first + n), *(str(it) if c in channels and it is not None else None for c in (0, 1)))
                for n, it in enumerate(values)
            ]  # fmt: skip
        kind = "float8[]" if self.layout == "chunks" else "float8"
        table = "stored" if self.storage == "view" else "r"
        db.execute(
            f"""INSERT INTO {table} SELECT %s, at::{self.time}, value::{kind}, second::float8
            FROM unnest(%s::text[], %s::text[], %s::text[]) AS new (at, value, second)""",
            [key, *map(list, zip(*rows, strict=True))],
        )

    def watch(self, db, query=SHAPE, mode="'none'", more="", limit=0.01):
        """Returns the key, and the ticks of the start and the end, of each alert."""
        _, step, rate = TIMES[self.time]
        has_columns = "columns" in self.layout
        options = "value_columns => '{value,second}'" if has_columns else "value_column => 'value'"
        options += f", step => '{step}'" * self.has_step + f", rate => {rate}" * (self.layout == "chunks")  # fmt: skip
        alerts = db.execute(
            f"""SELECT key, start_at::{self.time}, end_at::{self.time}
            FROM sdtw_watch(%s::float8[], 'r', time_column => 'at', key_column => 'id', progress => 'p',
                            max_distance => {limit}, normalization => {mode}, {options} {more})""",
            [[query, query] if has_columns else query],
        )
        zero, one = map(TIMES[self.time][0], (0, 1))
        plain = (lambda it: it) if self.time == "timestamptz" else float
        return [(key, *(round((plain(it) - zero) / (one - zero)) for it in span)) for key, *span in alerts]  # fmt: skip


APART = Source("columns apart", "integer", True)
SOURCES = [
    Source(),
    Source(storage="unindexed"),
    Source("readings", "timestamptz", True, "partitioned"),
    Source("columns", "numeric", False, "view"),
    Source("chunks", "timestamptz", False, "descending"),
    Source("chunks", "float8", True, "unindexed"),
]


@pytest.fixture(scope="module")
def sessions(cluster):
    with contextlib.ExitStack() as stack:
        found = [stack.enter_context(cluster.connect("cpu", search_path="arrivals,public")) for _ in range(5)]  # fmt: skip
        found[0].execute("CREATE SCHEMA arrivals; SET client_min_messages = warning")
        yield found
        found[0].execute("DROP SCHEMA arrivals CASCADE")


@pytest.fixture
def db(sessions):
    yield sessions[0]
    for session in sessions:
        session.rollback()


@pytest.fixture
def writer(sessions, db):
    return sessions[1]


@pytest.fixture(params=SOURCES, ids=lambda it: "-".join(map(str, it)))
def source(request, db):
    """Its series has the level up to tick 50."""
    request.param.create(db).write(db, 1, [LEVEL] * 50)
    return request.param


def level(count):
    return [LEVEL] * count


def test_the_rows_of_a_late_commit_are_searched(db, writer, source):
    with writer.transaction():
        source.write(writer, 51, [*level(4), *SHAPE, *level(11)])
        source.write(db, 71, level(20))
        assert source.watch(db) == source.watch(db, more=", flush => true") == []
    assert source.watch(db) == [("a", 55, 59)]

    # Nor do the rows on either side of a missing commit make a match.
    with writer.transaction():
        source.write(writer, 93, level(18))
        source.write(db, 91, SHAPE[:2])
        source.write(db, 111, [*SHAPE[2:], *level(30)])
        assert source.watch(db) == []
    assert source.watch(db, more=", flush => true") == []


def test_a_hole_waits_only_for_the_writers_that_were_open(db, sessions, source, notices):
    first, later = sessions[1:3]
    first.execute("BEGIN")
    source.write(first, 51, SHAPE)
    source.write(db, 56, level(30))
    source.write(db, 1, [*level(20), *SHAPE, *level(20)], "b")
    assert source.watch(db) == [("b", 21, 25)]
    assert source.watch(db, more=", flush => true") == []
    first.execute("COMMIT")
    assert source.watch(db) == [("a", 51, 55)]

    # No row comes for this hole, at tick 106. Only chunks take it as a gap.
    first.execute("BEGIN")
    source.write(first, 1, level(1), "c")
    source.write(db, 86, level(20))
    source.write(db, 107, [*level(20), *SHAPE, *level(20)])
    assert source.watch(db) == source.watch(db) == []
    later.execute("BEGIN")
    source.write(later, 1, level(1), "d")
    first.execute("ROLLBACK")
    assert source.watch(db) == [("a", 127, 131)]


@pytest.mark.parametrize("time", ["integer", "float8"])
@pytest.mark.parametrize("first", [45, 47, 51])
def test_a_point_waits_for_the_rows_that_it_averages(db, writer, time, first):
    """The point at tick 50 has ten rows, and each call sees some of them."""
    source = Source(time=time).create(db)
    grid = f", step => {10 * float(TIMES[time][1]):g}, origin => {source.at(0)}"
    source.write(db, 1, level(first - 1))
    with writer.transaction():
        source.write(writer, first, [LEVEL + 25] * 4)
        source.write(db, first + 4, level(200))
        assert source.watch(db, [LEVEL, LEVEL + 10, LEVEL], more=grid) == []
    assert source.watch(db, [LEVEL, LEVEL + 10, LEVEL], more=grid) == [("a", 40, 60)]


def test_a_writer_counts_before_its_first_row_and_after_the_snapshot(db, writer):
    source = Source().create(db)
    source.write(db, 1, level(50))
    source.write(db, 56, level(30))
    with writer.transaction():
        writer.execute("DELETE FROM r WHERE false")
        assert source.watch(db) == source.watch(db) == []
        source.write(writer, 51, SHAPE)
        assert source.watch(db) == []
        db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE r")
    assert source.watch(db) == []
    db.execute("COMMIT")
    assert source.watch(db) == [("a", 51, 55)]


@pytest.mark.parametrize("future", [[LEVEL], [None], level(10)], ids=["one", "null", "ten"])
def test_rows_from_the_future_silence_no_sensor(db, source, future):
    source.write(db, FAR, future)
    alerts = source.watch(db)
    values = [*SHAPE, *level(7)] * 5
    for first in range(0, len(values), 9):
        source.write(db, 51 + first, values[first : first + 9])
        alerts += source.watch(db, more=f", flush => {first == 9}" if len(future) > 1 else "")
    assert alerts == [("a", it, it + 4) for it in range(51, 110, 12)]


def test_a_wrong_clock_in_a_young_series_silences_it_no_more(db):
    """Two long steps among the first 15 are no outages."""
    source = Source().create(db)
    for first, count in [(1, 5), (FAR, 5), (2 * FAR, 30)]:
        source.write(db, first, level(count))
    assert source.watch(db) == []
    source.write(db, 6, [*SHAPE, *level(20)])
    assert source.watch(db) == [("a", 6, 10)]


def test_the_time_before_the_first_row_is_open_from_since(db, source):
    source.write(db, 5, SHAPE, "b")
    source.write(db, 100, [*SHAPE[3:], *level(40)], "b")
    assert source.watch(db, more=f", since => '{source.at(30)}'") == []
    source.write(db, 30, [*SHAPE, *level(62), *SHAPE[:3]], "b")
    assert source.watch(db) == [("b", 30, 34), ("b", 97, 101)]
    assert source.watch(db, more=", flush => true") == []


def test_what_a_backlog_leaves_of_a_gap_stays_open(db, source):
    """Even in a series that is too young to have a done_at."""
    source.write(db, 1, level(3), "b")
    source.write(db, 40, level(2), "b")
    alerts = source.watch(db)
    for first, values in [(4, level(30)), (42, level(30)), (34, [*SHAPE, LEVEL])]:
        source.write(db, first, values, "b")
        alerts += source.watch(db)
    assert alerts == [("b", 34, 38)]


def test_a_backlog_repeats_no_alert_at_its_ends(db, source):
    """At this distance, an occurrence that lacks a row at either end matches too."""
    source.write(db, 51, SHAPE[:4])
    source.write(db, 100, [*SHAPE[1:], *level(20)])
    assert source.watch(db, limit=7.5) == [("a", 51, 54), ("a", 100, 103)]
    source.write(db, 55, [0, *level(43), 0])
    assert source.watch(db, limit=7.5, more=", flush => true") == []


def test_the_most_recent_gaps_stay_open_and_so_does_the_longest(db, source):
    source.write(db, FAR, level(30))
    starts = range(FAR + 30, FAR + 30 + 40 * 20, 40)
    for start in starts:
        source.write(db, start + 20, level(20))
        assert source.watch(db) == []
    for start in [51, *starts]:
        source.write(db, start, [*level(5), *SHAPE, *level(10)])
    assert source.watch(db) == [("a", it + 5, it + 9) for it in [51, *starts[-16:]]]


def test_a_call_reads_no_row_for_a_gap_that_stays_empty(db):
    source = Source().create(db)
    for start in range(1, 2000, 100):
        source.write(db, start, level(80))
    source.watch(db)
    source.write(db, 481, level(20))
    for most in (150, 40):
        with db.transaction():
            before = rows_read(db, "r")
            source.watch(db)
            assert rows_read(db, "r") - before < most


def test_one_metric_may_send_its_backlog(db):
    APART.create(db)
    values = [*level(60), *SHAPE, *level(40)]
    APART.write(db, 1, values, channels=[0])
    alerts = []
    for first, end in [(0, 30), (90, 105), (30, 58), (66, 90), (58, 66)]:
        APART.write(db, first + 1, values[first:end], channels=[1])
        alerts.append(APART.watch(db))
    assert alerts == [[], [], [], [], [("a", 61, 65)]]


@pytest.mark.parametrize(("mode", "value"), [("'none'", 9.9e37), ("NULL", -1e300), (MODES[3], 1e39)])  # fmt: skip
def test_a_bad_row_stops_no_series(db, source, notices, mode, value):
    source.write(db, 51, [*QUERY, *level(30)])
    source.write(db, 1, [*level(9), value, *QUERY, *level(30)], "b")
    assert [it[0] for it in source.watch(db, QUERY, mode)] == ["a", "b"]
    ((severity, message, _),) = notices
    assert (severity, 'key "b" has a value that is out of range, at ' in message) == ("WARNING", True)  # fmt: skip
    same = f"SELECT %s::{source.time} = %s::{source.time}"
    assert one_row(db, same, message.split(", at ")[1], source.at(10)) == (True,)

    source.write(db, None, [1], "b")
    source.write(db, 93, [*QUERY, *level(30)])
    assert [it[0] for it in source.watch(db, QUERY, mode)] == ["a"]
    ((severity, message, _),) = notices[1:]
    assert (severity, 'key "b"' in message, "NULL" in message) == ("WARNING", True, True)


@pytest.mark.parametrize(
    ("kind", "value", "options"), [("numeric", "v", ""), ("numeric[]", "ARRAY[v]", ", rate => 1")]
)
def test_a_decimal_that_no_float_holds_stops_no_series(db, notices, kind, value, options):
    Source().create(db)
    db.execute(f"""
        DROP TABLE r; CREATE TABLE r (at float8, value {kind});
        INSERT INTO r SELECT n, {value} FROM unnest('{{-1e400,NaN,1e-400,5,9,5,0,Infinity}}'::numeric[]) WITH ORDINALITY AS s (v, n);
        INSERT INTO r SELECT 'infinity', {value} FROM (VALUES (1)) AS s (v)
    """)
    call = f"SELECT start_at::text FROM sdtw_watch('{{0,5,9,5,0}}', 'r', 'value', 'at', 'p', 0, 'none', step => 1, flush => true{options})"
    assert db.execute(call).fetchall() == [("3",)]
    ((_, *texts),) = notices
    assert ("at Infinity" in str(texts), "out of range, at 1" in str(texts)) == (True, True)


def test_a_time_that_no_float_holds_stops_no_series(db):
    source = Source(time="numeric").create(db)
    db.execute("INSERT INTO r SELECT 'a', at, 20 FROM unnest('{1e500,2e500,-1e500,1e-500}'::numeric[]) at")  # fmt: skip
    for first in (1, 66):
        source.write(db, first, [*level(30), *SHAPE, *level(30)])
        assert source.watch(db) == [("a", first + 30, first + 34)]


def test_a_sensor_that_turns_to_nulls_settles_under_sliding(db):
    source = Source(has_step=True).create(db)
    source.write(db, 1, [*level(30), *QUERY, *[None] * 500])
    assert len(source.watch(db, QUERY, MODES[3])) == 1
    with db.transaction():
        before = rows_read(db, "r")
        assert source.watch(db, QUERY, MODES[3]) == []
        assert rows_read(db, "r") - before < 10


class Batch(NamedTuple):
    key: str
    first: int
    values: list
    fate: str  # prompt, backlog, or rolled back and then a backlog
    channels: tuple = (0, 1)
    was_seen: bool = False  # by a call, as a gap


def draw_series(rng, key):
    """Returns its batches in order of time, and the ticks of its occurrences."""
    values, planted, decoys = [], [], {}
    while len(values) < 250:
        values += level(rng.randint(12, 30))
        if rng.random() < 0.7:
            planted.append(len(values) + 1)
            values += QUERY
        else:
            # These halves would match if the batch between them were bridged.
            between = rng.choice([3, 8, 15])
            decoys[len(values) + 6] = between
            values += [*QUERY[:6], *level(between), *QUERY[6:]]
    values += level(30)
    batches, first, calm_until = [], 0, 0
    while first < len(values):
        size = min(
            [rng.choice([1, 3, 5, 12, 25, 40]), *(it - first for it in decoys if it > first)]
        )
        size = decoys.get(first, size)

        # Only a gap stays open for a later transaction, and outages must not crowd each other.
        may_be_late = size > 10 and first >= calm_until and first + size < len(values)
        fate = rng.choice(["prompt", "backlog", "rolled back"]) if may_be_late else "prompt"
        calm_until = calm_until if fate == "prompt" else first + size + 20
        batches.append(Batch(key, first + 1, values[first : first + size], fate))
        first += size
    return batches, planted


def feed(rng, source, mode, db, writers):
    """Returns the alerts, and the key and first tick of each occurrence."""
    series = {key: draw_series(rng, key) for key in "ab"}
    due = sorted((it for own, _ in series.values() for it in own), key=lambda it: it.first)
    backlog, alerts, held = [], [], {}
    committed = set()
    future = itertools.count(FAR, FAR)

    def end(writer):
        batch = held.pop(writer)
        writer.execute("ROLLBACK" if batch.fate == "rolled back" else "COMMIT")
        backlog.extend([batch] * (batch.fate == "rolled back"))
        if batch.fate != "rolled back":
            ticks = range(batch.first, batch.first + len(batch.values))
            committed.update(itertools.product(batch.key, batch.channels, ticks))

    def seen(batch):
        ends = (batch.first - 1, batch.first + len(batch.values))
        is_gap = committed.issuperset(itertools.product(batch.key, (0, 1), ends))
        return batch._replace(was_seen=batch.was_seen or is_gap)

    def begin(batch):
        if len(held) == len(writers):
            end(rng.choice(list(held)))
        writer = next(it for it in writers if it not in held)
        held[writer] = batch
        writer.execute("BEGIN")
        source.write(writer, batch.first, batch.values, batch.key, batch.channels)

    def split(batch):
        is_apart = source.layout == "columns apart" and len(batch.channels) > 1
        return [batch._replace(channels=(it,)) for it in (0, 1)] if is_apart else [batch]

    while due or backlog or held:
        action = rng.random()
        if action < 0.35 and due:
            for batch in split(due.pop(0)):
                (backlog.append if batch.fate == "backlog" else begin)(batch)
        elif action < 0.6 and held:
            end(rng.choice(list(held)))
        elif action < 0.66 and backlog:
            batch = backlog.pop(rng.randrange(len(backlog)))
            size = rng.choice([4, 11, 99]) if batch.was_seen else 99
            rest = batch._replace(first=batch.first + size, values=batch.values[size:])
            backlog.extend([rest] * bool(rest.values))
            begin(batch._replace(values=batch.values[:size], fate="prompt"))
        elif 0.66 < action < 0.67:
            source.write(db, next(future), level(rng.choice([1, 10, 40])), rng.choice("ab"))
        elif action > 0.97:
            with db.transaction(force_rollback=True):
                source.watch(db, QUERY, mode)
        elif action > 0.75:
            alerts += source.watch(db, QUERY, mode)
            backlog[:] = map(seen, backlog)

    # A commit elsewhere on the server can hold a series back for one call.
    for _ in range(2):
        alerts += source.watch(db, QUERY, mode)
    assert source.watch(db, QUERY, mode, ", flush => true") == []
    return sorted(alerts), [(key, it) for key, (_, planted) in series.items() for it in planted]


@pytest.mark.parametrize("seed", range(600 if LONG else 10))
def test_each_occurrence_gives_one_alert_and_nothing_else_does(db, sessions, seed):
    rng = random.Random(seed)
    layout = ["readings", "readings", "chunks", "columns", "columns apart"][seed % 5]
    storage = rng.choice(["indexed", "descending", "unindexed", "partitioned", "view"])
    has_step = layout == "columns apart" or (seed % 5 > 0 and rng.random() < 0.5)
    source = Source(layout, rng.choice(list(TIMES)), has_step, storage).create(db)
    mode = MODES[seed // 5 % 4] if seed % 5 == 0 else rng.choice(MODES)
    alerts, planted = feed(rng, source, mode, db, sessions[1:])

    # Warping may take or leave some of the margins.
    assert len(alerts) == len(planted), (source, mode, alerts, planted)
    for (key, start, end), (own_key, first) in zip(alerts, planted, strict=True):
        assert key == own_key and first - 12 <= start <= first + 3 <= end - 5 <= first + 18


def test_an_unlogged_progress_table_is_refused(db):
    source = Source().create(db)
    db.execute("ALTER TABLE p SET UNLOGGED")
    with pytest.raises(psycopg.errors.WrongObjectType, match="UNLOGGED") as error:
        source.watch(db)
    db.execute(error.value.diag.message_hint.removeprefix("Run: "))
    assert source.watch(db) == []


def test_a_role_needs_only_the_columns_and_waits_for_no_analyze(db, writer):
    source = Source().create(db)
    source.write(db, 1, [*SHAPE, *level(30)])
    db.execute("""
        CREATE ROLE columnist; GRANT USAGE ON SCHEMA arrivals TO columnist; GRANT SELECT ON r TO columnist;
        GRANT SELECT (key, done_at), INSERT (key, done_at), UPDATE (done_at) ON p TO columnist
    """)
    try:
        db.execute("SET ROLE columnist; SET lock_timeout = '5 s'")
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="needs columns") as error:
            source.watch(db)
        writer.execute(error.value.diag.message_hint.split("run: ")[1].split("GRANT")[0])
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="GRANT SELECT"):
            source.watch(db)
        writer.execute("GRANT ALL (gpusdtw_query, gpusdtw_state) ON p TO columnist")
        with writer.transaction():
            writer.execute("ANALYZE p")
            assert source.watch(db) == [("a", 1, 5)]
    finally:
        db.execute("RESET ROLE; RESET lock_timeout; DROP OWNED BY columnist; DROP ROLE columnist")
