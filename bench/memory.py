"""Peak memory and time on inputs that are large in one way: many matches, many ties or many clients."""

import concurrent.futures
import contextlib
import time
from collections.abc import Iterator

import numpy as np
import psycopg

from bench import harness
from bench.harness import connect, ecg_table, megabytes, report
from bench.tables import Connection, create_table, one_row


@contextlib.contextmanager
def measured(work: str) -> Iterator[Connection]:
    """A new backend that works alone. Reports its CPU time, and how far its peak memory rose."""
    with connect("cpu", 1) as db:
        db.execute("SET max_parallel_workers_per_gather = 0; SELECT series_cbf(1, 1)")
        pid = db.info.backend_pid
        memory, seconds = megabytes(pid, "VmHWM"), harness.cpu_ms(db) / 1000
        yield db
        growth = megabytes(pid, "VmHWM") - memory
        report(work, f"{growth:.0f} MB", f"{harness.cpu_ms(db) / 1000 - seconds:.2f} s of CPU time")


def short_rows(count: int) -> str:
    """A view, so that no shared buffer counts as the backend's memory."""
    with connect() as db:
        db.execute(
            f"""
            CREATE OR REPLACE VIEW short_{count} AS
            WITH RECURSIVE numbers (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM numbers WHERE id < {count})
            SELECT id, series_cbf(8, id) AS samples FROM numbers
            """.encode()
        )
    return f"short_{count}"


def aggregate(rows: int) -> str:
    return (
        f"""SELECT sdtw_agg(id, samples, '{{1,3,2}}', '{{"per_row": 1}}') FROM {short_rows(rows)}"""
    )


def agg_memory() -> None:
    """The best match in each of 1,000,000 rows of 8 samples."""
    rows = 1_000_000
    calls = {
        "sdtw_search": f"count(*) FROM sdtw_search('{{1,3,2}}', '{short_rows(rows)}', key_column => 'id', per_row => 1)",
        "sdtw_agg": f"jsonb_array_length(a) FROM ({aggregate(rows)}) AS result (a)",
        "sdtw_agg and sdtw_matches": f"count(*) FROM sdtw_matches(({aggregate(rows)}))",
    }
    for name, call in calls.items():
        with measured(name) as db:
            assert one_row(db, f"SELECT {call}") == (rows,)


def refusals() -> None:
    """What it takes to refuse more matches than the limit."""
    calls = {
        "sdtw_agg, 3,000,000 rows": aggregate(3_000_000),
        "sdtw_agg, one row of 20,000,000 matches": """SELECT sdtw_agg(1, series_resample('{0}', 20000000), '{0}', '{"max_distance": 1}')""",
        "sdtw_match, 70,000,000 matches": "SELECT sdtw_match('{0}', (SELECT series_resample('{0}', 70000000)), max_distance => 1)",
    }
    for name, call in calls.items():
        with measured(name) as db, contextlib.suppress(psycopg.errors.ProgramLimitExceeded):
            db.execute(call.encode())
            raise AssertionError(f"{name} was not refused")


def service_memory() -> None:
    """The service's memory while 20 clients search a row of 10,000,000 samples, and afterwards."""
    table = ecg_table(1, 10_000_000)

    def search(client: int) -> None:
        query = harness.ecg_like(0, 10_000_000)[client * 1000 :][:128]
        with connect("auto", max(harness.CORES, 2)) as db:
            (match,) = harness.search(db, query, table, "k => 1, normalization => 'window'")
            assert match[1:] == (0, client * 1000 + 1, client * 1000 + 128)

    harness.gpu_name()
    pid = harness.service_pid()
    report("before", f"{megabytes(pid, 'VmRSS'):.0f} MB")
    with concurrent.futures.ThreadPoolExecutor(20) as clients:
        list(clients.map(search, range(20)))
    report("the peak since it started", f"{megabytes(pid, 'VmHWM'):.0f} MB")
    report("when the last client has left", f"{megabytes(pid, 'VmRSS'):.0f} MB")
    time.sleep(60)
    report("a minute later", f"{megabytes(pid, 'VmRSS'):.0f} MB")


def smooth() -> None:
    """series_smooth of 1,000,000 samples."""
    values = harness.ecg_like(1, 1_000_000)
    with connect() as db:
        create_table(db, "unsmoothed", [(1, values)])
    for width in (9, 128, 129, 6553, 65_536):
        with measured(f"width {width:,}") as db:
            (found,) = one_row(
                db, f"SELECT (series_smooth(samples, {width}))[500001] FROM unsmoothed"
            )
            assert np.isclose(found, values[500_000 - width // 2 :][:width].mean(dtype=float))


def window_ties() -> None:
    """'window' with k = 1 and 4,000 points, in 1,000,000 samples where many windows tie."""
    flat = np.ones(1_000_000, np.float32)
    wave = (np.arange(1_000_000) % 2).astype(np.float32)
    cases: dict[str, tuple[harness.Signal, list[harness.Signal], float]] = {
        "equal samples, a flat query": (flat[:4000], [flat], 0.0),
        "equal samples, an ECG-like query": (harness.ecg_like(1, 4000), [flat], 4000**0.5),
        "the same in 50 rows": (harness.ecg_like(1, 4000), np.split(flat, 50), 4000**0.5),
        "a square wave, and a piece of it": (wave[:4000], [wave], 0.0),
        "the square wave in 50 rows": (wave[:4000], np.split(wave, 50), 0.0),
    }
    for name, (query, rows, distance) in cases.items():
        with connect() as db:
            create_table(db, "tied", enumerate(rows))
        with measured(name) as db:
            options = "k => 1, normalization => 'window'"
            (match,) = harness.search(db, query, "tied", options)
            assert np.isclose(match[1], distance) and (match[0], *match[2:]) == ("0", 1, 4000)


def kmeans_memory() -> None:
    """dtw_kmeans of series of 8 samples, with k = 100 and two iterations."""
    for count in (100_000, 400_000):
        call = f"dtw_kmeans('{short_rows(count)}', 100, key_column => 'id', max_iterations => 2)"
        with measured(f"{count:,} series") as db:
            assert one_row(db, f"SELECT sum(size) FROM {call}") == (count,)
