"""A recording in chunks gives the answers of its samples in one array."""

import datetime
import itertools
import math
from fractions import Fraction

import numpy as np
import psycopg
import pytest
import reference
from calls import gpu_in_long_tests, label, near, search, search_samples, watch
from cluster import LONG, wait_until

from bench.tables import create_table, last_search, one_row

MODES = [
    {},
    {"normalization": "window", "metric": "manhattan"},
    {"normalization": "zscore"},
    {"normalization": "none"},
    {"normalization": "none", "warping": "limited"},
    {"normalization": "sliding"},
    {"normalization": "sliding", "warping": "limited"},
    {"normalization": "sliding", "warping": "limited", "width": 300},
]
LIMITS = [{}, {"k": 1}, {"k": 40, "per_row": 25}, {"per_row": 2}]


def literal(values):
    """NaN stands for NULL."""
    if values is None:
        return None
    text = str(np.asarray(values).tolist()).replace("nan", "NULL")
    return text.replace("[", "{").replace("]", "}")


def store(db, rows, element="real", time="float8", rate=1, indexed=False, name="chunks"):
    """Rows are (key, time, values)."""
    db.execute(f"""
        DROP TABLE IF EXISTS {name} CASCADE;
        CREATE TABLE {name} (id text, at {time}, value {element}[], rate float8 DEFAULT {rate});
        ALTER TABLE {name} ALTER value SET STORAGE EXTERNAL
    """)
    if indexed:
        db.execute(f"CREATE INDEX ON {name} (id, at)")
    append(db, rows, name)


def append(db, rows, name="chunks"):
    with db.cursor().copy(f"COPY {name} (id, at, value) FROM STDIN") as copy:
        for key, at, values in rows:
            copy.write_row((key, at, literal(values)))


def store_both(db, random, series, longest, element="real"):
    """The table `wholes` has each series in one row, and `chunks` has it cut at random."""
    rows = []
    for key, values in series.items():
        at = 0
        while at < values.shape[-1]:
            length = int(random.choice([1, random.integers(1, longest), longest]))
            rows.append((key, at, values[..., at : at + length]))
            at += length
    store(db, [rows[at] for at in random.permutation(len(rows))], element)
    store(db, [(key, 0, values) for key, values in series.items()], element, name="wholes")


def check_equal(db, query, **options):
    found = search_samples(db, query, "chunks", **options)
    assert [row[:4] for row in found] == search(db, query, "wholes", key_column="id", **options)
    assert [(float(a), float(b)) for *_, a, b in found] == [(r[2] - 1, r[3] - 1) for r in found]
    return found


@pytest.mark.parametrize("seed", range(120 if LONG else len(MODES)))
def test_any_division_gives_the_bits_of_one_array(db, seed):
    random = np.random.default_rng(seed)
    channels = int(random.choice([1, 1, 3]))
    element, level = [
        ("real", 0),
        ("smallint", 0),
        ("float8", 0),
        ("float8", 1e9),
        ("bigint", 1e11),
    ][seed % 5]
    series = {}
    for key in "abc":
        values = level + 5 * random.normal(size=(channels, random.integers(1, 2500))).cumsum(1)
        if "int" in element:
            series[key] = values.astype(np.int64)
        else:
            series[key] = np.where(random.random(values.shape) < 0.002, math.nan, values)
    store_both(db, random, series, int(random.choice([30, 900])), element)
    query = level + 5 * random.normal(size=(channels, 12)).cumsum(1)
    for _ in range(2):
        assert check_equal(db, query, **MODES[seed % len(MODES)], **LIMITS[seed // 3 % 4]) != []


def long_signals(random, length):
    """In all but the first, the choice of each match depends on its neighbour's, to the very end."""
    at = np.arange(length)
    return {
        "walk": random.normal(size=length).cumsum(),
        "flat": np.zeros(length),
        "periodic": at % 5 * 1.0,
        "fading": (at % 5) * (2 - at / length) + (at % 3) * (1 - at / length),
        "coarse": random.integers(0, 3, length) * 1.0,
    }


@pytest.mark.parametrize("signal", ["flat", "fading", *["walk", "periodic", "coarse"] * LONG])
@gpu_in_long_tests
def test_matches_are_exact_across_sections(db, device, signal):
    """With 32 channels and the least work_mem, a section has 2,048 samples."""
    random = np.random.default_rng(1)
    values = long_signals(random, 8500)[signal].round(3) * np.ones((32, 1))
    store_both(db, random, {"a": values, "b": values[:, :900]}, 700)
    query = values[:, 7003:7016]
    db.execute("SET work_mem = '64kB'")
    for mode in (MODES[0], MODES[4], MODES[6], MODES[7]):
        for limit in ({"max_distance": 1e9}, {"k": 300}, {"per_row": 170}, {"k": 3}):
            check_equal(db, query, **mode, **limit)

    # There are five sections and a short series, and some section must be searched again.
    search_samples(db, query, "chunks", max_distance=1e9)
    assert last_search(db)["rows"] > 6


@pytest.mark.parametrize("signal", ["fading", *["flat", "walk", "periodic", "coarse"] * LONG])
@gpu_in_long_tests
def test_queries_compete_across_sections(db, device, signal):
    random = np.random.default_rng(1)
    values = long_signals(random, 6500)[signal].round(3) * np.ones((32, 1))
    store_both(db, random, {"a": values}, 700)
    create_table(db, "shapes", [(n, values[:, 901 * n : 904 * n + 4]) for n in (1, 2, 6)])
    db.execute("SET work_mem = '64kB'")
    for limit in ({"max_distance": 1e9}, {"k": 300}, *[{"per_row": 170}, {"k": 3}] * LONG):
        check_equal(db, values[:, 5003:5011], min_scale=0.8, max_scale=1.2, **limit)
        found = label(db, "shapes", "chunks", time_column="at", **limit)
        assert last_search(db)["rows"] >= 4
        whole = label(db, "shapes", "wholes", key_column="id", **limit)
        assert [it[:5] for it in found] == [it[:5] for it in whole]


def join_chunks(chunks, rate, max_gap=None, since=-math.inf, until=math.inf):
    """The contract, in exact numbers. Returns the values, each one's time, and the count left out."""
    values, times, left_out, last, is_gap = [], [], 0, None, False
    for start, samples in sorted(chunk for chunk in chunks if chunk[1]):
        kept_from = start
        if last is not None:
            end, allowance = last
            is_gap |= start - end > (allowance if max_gap is None else max_gap)
            kept_from = end if end - start > allowance else start
        for index, value in enumerate(samples):
            time = start + Fraction(index, rate)
            if since <= time < until and time < kept_from:
                left_out += 1
            elif since <= time < until:
                values += [math.nan] * (is_gap and len(values) > 0) + [value]
                times += [None] * (is_gap and len(times) > 0) + [time]
                is_gap = False
        if start + Fraction(len(samples) - 1, rate) >= kept_from:
            allowance = min(max(Fraction(len(samples), 10), Fraction(1, 2)), 100) / Fraction(rate)
            last = start + Fraction(len(samples), rate), allowance
    return values, times, left_out


def untidy_chunks(random, rate, count):
    chunks, start = [], Fraction(0)
    for _ in range(count):
        length = int(random.choice([0, 1, 3, 10, 20, 40]))
        chunks.append((start, random.normal(size=length).astype(np.float32).tolist()))
        if random.random() < 0.15:
            chunks.append((start, random.choice([chunks[-1][1], chunks[-1][1][::-1]]).tolist()))
        jitter = random.choice([0, 0, 0, 0, 1, 2, 3, 4, 8, 9, 16, 17, 60]) * random.choice([-1, 1])
        start += Fraction(4 * length + int(jitter), 4 * rate)
    return chunks


EPOCH = datetime.datetime(2026, 1, 1)
CLOCKS = {
    "float8": (float, Fraction, float),
    "numeric": (float, Fraction, float),
    "timestamp": (
        lambda time: EPOCH + datetime.timedelta(seconds=float(time)),
        lambda text: Fraction(str((datetime.datetime.fromisoformat(text) - EPOCH).total_seconds())),
        lambda span: f"{float(span)} seconds",
    ),
}


@pytest.mark.parametrize("device", ["cpu"])
@pytest.mark.parametrize("seed", range(300 if LONG else 24))
def test_untidy_chunks_against_the_rules(db, notices, seed):
    random = np.random.default_rng(seed)
    clock = list(CLOCKS)[seed % 3]
    write, read, write_span = CLOCKS[clock]
    rate = 4
    chunks = untidy_chunks(random, rate, 14)
    rules = [{}, {"max_gap": Fraction(1, 8)}, {"since": Fraction(101, 16), "until": 33}][
        seed // 3 % 3
    ]
    rows = [("a", write(start), values) for start, values in chunks] + [("a", write(3), None)]
    store(db, [rows[at] for at in random.permutation(len(rows))], time=clock, rate=rate)
    values, times, left_out = join_chunks(chunks, rate, **rules)
    positions = list(itertools.accumulate(time is not None for time in times))
    query = random.normal(size=4)

    given = {n: str((write_span if n == "max_gap" else write)(v)) for n, v in rules.items()}
    found = search_samples(db, query, "chunks", k=1000, **given)
    assert [(*row[:4], read(row[4]), read(row[5])) for row in found] == near(
        (key, distance, positions[start - 1], positions[end - 1], times[start - 1], times[end - 1])
        for key, distance, start, end in reference.search(query, [("a", values)], k=1000)
    )
    warnings = [message.split()[0] for severity, message, _ in notices if severity == "WARNING"]
    assert warnings == [str(left_out)] * (left_out > 0)


def test_the_allowance_is_at_most_100_samples(cpu):
    for lateness, count in ((100, 1), (101, 0), (-100, 1), (-101, 0)):
        store(cpu, [("a", 0, [0] * 1999 + [5]), ("a", 2000 + lateness, [7] + [0] * 200)])
        found = search_samples(
            cpu, [5, 7], "chunks", normalization="none", warping="limited", max_distance=0
        )
        assert len(found) == count


@pytest.mark.parametrize(
    ("time", "start", "rate", "expected"),
    [
        ("timestamp", "2026-01-01", 360, "2026-01-01 00:00:00.013889"),
        ("date", "2026-01-01", 2 / 86400, "2026-01-03"),
        ("bigint", 2**62, 0.3, str(2**62 + 17)),
        ("numeric", "1e30", 2, f"{10**30 + 2}.5"),
        ("real", 1, 3, "2.6666667"),
    ],
)
def test_a_sample_has_the_time_that_its_type_holds(cpu, time, start, rate, expected):
    store(cpu, [("a", start, [0, 0, 0, 0, 0, 9, 0])], time=time, rate=rate)
    assert search_samples(cpu, [9], "chunks", normalization="none", k=1)[0][4] == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("rate = 2", "two rates, 1 and 2"),
        ("rate = 0", "rate is not a positive number"),
        ("rate = NULL", "rate is not a positive number"),
        ("at = NULL", "no finite time"),
        ("at = 'infinity'", "no finite time"),
        ("value = '{{1},{2}}'", "chunks of 1 and of 2 channels"),
        ("value = '{{{1}}}'", "3 dimensions"),
        ("value = '{1e300}'", "out of range for type real"),
    ],
)
def test_a_bad_chunk_is_an_error_that_names_its_series(cpu, change, message):
    store(cpu, [("a", 0, [1, 2, 3]), ("a", 3, [4, 5])], "float8")
    cpu.execute(f"UPDATE chunks SET {change} WHERE at = 3")
    with pytest.raises(psycopg.Error, match=f'key "a" .*{message}'):
        search_samples(cpu, [1, 2], "chunks")


def test_with_a_step_samples_are_readings(cpu):
    random = np.random.default_rng(1)
    store(cpu, [("a", at, random.normal(size=40)) for at in (0, 30, 75, 200)])
    cpu.execute("""
        UPDATE chunks SET rate = 4 WHERE at = 75;
        CREATE VIEW unnested AS SELECT id, at + (n - 1) / rate AS at, v AS value
        FROM chunks, unnest(value) WITH ORDINALITY AS s (v, n)
    """)
    options = {"step": "2", "since": "7", "until": "231", "k": 99}
    found = search_samples(cpu, [1, 3, 2], "chunks", **options)
    assert found == search_samples(cpu, [1, 3, 2], "unnested", **options) != []


@pytest.mark.parametrize("function", ["dtw_motifs", "dtw_discords"])
def test_profiles(cpu, function):
    random = np.random.default_rng(2)
    store_both(cpu, random, {key: random.normal(size=300).cumsum() for key in "ab"}, 25)

    def rows(source, options):
        call = f"{function}('{source}', 20, 4, key_column => 'id'{options})"
        untimed = "to_jsonb(m) - 'start_at' - 'end_at' - 'other_start_at'"
        return cpu.execute(f"SELECT {untimed} FROM {call} m").fetchall()

    assert rows("chunks", ", time_column => 'at'") == rows("wholes", "") != []


def new_progress(db):
    db.execute("""
        DROP TABLE IF EXISTS progress; CREATE TABLE progress (key text PRIMARY KEY, done_at text)
    """)


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize(
    ("mode", "limit", "options"),
    [("shape", 1.5, {}), ("none", 1.5, {}), ("sliding", 1.5, {}), ("shape", 1.5, {"step": "1"})],
)
def test_a_standing_query_gives_the_alerts_of_the_same_readings(cpu, indexed, mode, limit, options):
    """Without a step the chunks are up to two samples early or late, which must change nothing."""
    random = np.random.default_rng(3)
    values = random.normal(size=40 * 20).astype(np.float32)
    query = [0, 1, -1, 0.5, 0]
    starts = [20 * n + (0 if options else int(random.integers(-1, 2))) for n in range(40)]
    store(cpu, [], indexed=indexed)
    cpu.execute("DROP TABLE IF EXISTS flat; CREATE TABLE flat (id text, at float8, value real)")
    cpu.execute(
        "INSERT INTO flat SELECT 'a', n - 1, v FROM unnest(%s::real[]) WITH ORDINALITY AS s (v, n)",
        [values.tolist()],
    )
    new_progress(cpu)
    expected = watch(cpu, query, limit, mode, "flat", flush=True, **options)

    new_progress(cpu)
    found = []
    for first in range(0, 40, 2):
        append(cpu, [("a", starts[n], values[20 * n : 20 * n + 20]) for n in (first + 1, first)])
        found += watch(cpu, query, limit, mode, "chunks", flush=first == 38, **options)

    def true_time(text):
        return starts[int(text) // 20] + int(text) % 20

    assert len(expected) > 10
    assert [(key, d, float(a), float(b)) for key, d, a, b in found] == near(
        (key, d, true_time(a), true_time(b)) for key, d, a, b in expected
    )


@pytest.mark.parametrize("mode", ["shape", "sliding"])
def test_a_backlog_is_watched_in_slices_and_then_not_read_again(cpu, mode):
    random = np.random.default_rng(4)
    rows = [("a", at, random.normal(size=(2, 1000)).round(2)) for at in range(0, 41_000, 1000)]
    store(cpu, rows[:20] + rows[21:40], indexed=True)
    query = random.normal(size=(2, 6))
    alerts = {}
    for work_mem in ("64MB", "64kB"):
        cpu.execute(f"SET work_mem = '{work_mem}'")
        new_progress(cpu)
        alerts[work_mem] = watch(cpu, query, 2.5, mode, "chunks")
    assert alerts["64kB"] == near(alerts["64MB"]) != []

    append(cpu, rows[40:])
    with cpu.transaction():
        before = fetches(cpu)
        watch(cpu, query, 2.5, mode, "chunks")
        assert fetches(cpu) - before <= 5 + 1  # and the header of the chunk before the open gap


def fetches(db):
    """Of TOASTed chunks, by this backend. Call it twice in one transaction."""
    return one_row(
        db,
        """SELECT pg_stat_get_xact_numscans(indexrelid) FROM pg_index
        JOIN pg_class c ON c.reltoastrelid = indrelid WHERE c.oid = 'chunks'::regclass""",
    )[0]


@pytest.mark.parametrize("work_mem", ["4MB", "64kB"])
def test_a_cached_chunk_is_not_fetched(cluster, gpu, cpu, work_mem):
    random = np.random.default_rng(5)
    values = random.normal(size=(16, 9000)).cumsum(1).round(2)
    rows = [("ab"[at > 8000], at, values[:, at : at + 300]) for at in range(0, 9000, 300)]
    store(gpu, rows[:9] + rows[10:20] + [("a", 5900, values[:, :300])] + rows[21:29])
    gpu.execute(f"SET work_mem = '{work_mem}'; SET gpusdtw.verify = off")

    def fetched_by(**options):
        query = values[:, 1195:1205]
        with gpu.transaction():
            before = fetches(gpu)
            found = search_samples(gpu, query, "chunks", k=4, **options)
            count = fetches(gpu) - before
        assert found == search_samples(cpu, query, "chunks", k=4, **options)
        return count

    assert fetched_by() == 28
    assert fetched_by() == 0
    assert last_search(gpu)["cache_hits"] >= 28
    assert fetched_by(since="450", until="8500", normalization="zscore") == 0
    append(gpu, rows[29:])
    gpu.execute("UPDATE chunks SET value[1][299] = 0 WHERE at = 900")
    assert fetched_by() == 2
    gpu.execute("SET gpusdtw.verify = on")
    fetched_by(normalization="none", warping="limited")


@pytest.fixture(scope="module")
def large(cluster):
    """Enough for a worker, in partitions that cut every series. One chunk is repeated."""
    with cluster.connect() as db:
        db.execute("""
            CREATE TABLE wards (ward text, bed numeric, at timestamptz, value real[], PRIMARY KEY (ward, bed, at))
                PARTITION BY HASH (at);
            ALTER TABLE wards ALTER value SET STORAGE EXTERNAL;
            CREATE TABLE wards_0 PARTITION OF wards FOR VALUES WITH (MODULUS 2, REMAINDER 0);
            CREATE TABLE wards_1 PARTITION OF wards FOR VALUES WITH (MODULUS 2, REMAINDER 1);
            INSERT INTO wards SELECT 'w' || bed % 2, round(bed, n % 2), to_timestamp(n * 100), series_cbf(10000, bed * 99 + n)
                FROM generate_series(1, 12) bed, generate_series(0, 36) n;
            INSERT INTO wards SELECT ward, bed, at + '0.001 s', value FROM wards WHERE bed = 3 AND at = to_timestamp(500);
            CREATE VIEW beds AS SELECT nullif(bed, 5) AS bed, at, value FROM wards
        """)


@pytest.mark.parametrize("device", ["cpu"])
@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("wards", {}),
        ("beds", {"per_row": 2, "since": "1970-01-01 00:05:01+00"}),
        ("beds", {"keys": ["2", "3.0", None], "k": 30}),
        ("wards", {"k": 3000}),
        pytest.param("wards", {"max_scale": 1.5}, marks=pytest.mark.long),
    ],
)
def test_workers_share_the_keys(db, large, notices, source, options):
    def outcome(cores):
        db.execute(f"SET gpusdtw.max_cores = {cores}; SET work_mem = '64kB'")
        notices.clear()
        found = search_samples(db, np.sin(np.arange(16) / 3), source, rate="100", **options)
        return found, list(notices)

    alone = outcome(1)
    assert len(alone[0]) >= 10
    assert [message.split()[0] for _, message, _ in alone[1]] == ["10000"]
    assert outcome(2) == alone
    if not options:
        wait_until(lambda: outcome(2) == alone and last_search(db)["readers"] == 2)
