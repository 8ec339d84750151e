"""Peak memory with many matches, and with many clients."""

import concurrent.futures
import contextlib
import time
from collections.abc import Iterator

from bench import harness
from bench.harness import connect, ecg_table, megabytes, report
from bench.tables import Connection, one_row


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
    return f"""SELECT sdtw_agg(id, samples, '{{1,3,2}}', '{{"per_row": 1, "normalization": "zscore"}}') FROM {short_rows(rows)}"""


def agg_memory() -> None:
    """The best match in each of 1,000,000 rows of 8 samples."""
    rows = 1_000_000
    calls = {
        "sdtw_search": f"count(*) FROM sdtw_search('{{1,3,2}}', '{short_rows(rows)}', key_column => 'id', per_row => 1, normalization => 'zscore')",
        "sdtw_agg": f"jsonb_array_length(a) FROM ({aggregate(rows)}) AS result (a)",
        "sdtw_agg and sdtw_matches": f"count(*) FROM sdtw_matches(({aggregate(rows)}))",
    }
    for name, call in calls.items():
        with measured(name) as db:
            assert one_row(db, f"SELECT {call}") == (rows,)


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
