"""'window' and 'sliding' search, and tables of one sample a row."""

import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bench import harness
from bench.harness import Signal, connect, ecg_table, report
from bench.tables import DATA, create_table, last_search, one_row, read_ecg


def ucr_suite(program: str, query: Signal, series: Signal) -> tuple[float, int]:
    """Its time in ms, reading its text files included, and where its match starts."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder) / "series", Path(folder) / "query"]
        for file, values in zip(files, (series, query), strict=True):
            np.savetxt(file, values, "%d")
        command = [program, *map(str, files), str(len(query)), "0.05"]
        elapsed = harness.median_ms(
            lambda: subprocess.check_output(command, stderr=subprocess.DEVNULL), 3
        )
        (start,) = re.findall(
            r"Location : (\d+)",
            subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL),
        )
    return elapsed, int(start) + 1


def window_on_one_core() -> None:
    if DATA.is_dir():
        series, source = np.concatenate([read_ecg("208"), read_ecg("100")]), read_ecg("119")
    else:
        series, source = harness.ecg_like(1, 1_300_000), harness.ecg_like(2, 20_000)
    peer = os.environ.get("UCR_DTW")
    with connect("cpu", 1) as db:
        create_table(db, "records", [(1, series)], "pglz")
        for points in (128, 421):
            query = source[13529 : 13529 + points]

            def search(query: Signal = query) -> harness.Matches:
                return harness.search(db, query, "records", "k => 1, normalization => 'window'")

            ours = harness.median_ms(search)
            beside = "UCR_DTW does not name the UCR Suite's program"
            if peer is not None:
                theirs, start = ucr_suite(peer, query, series)
                assert search()[0][2] == start
                beside = f"the UCR Suite: {theirs:.0f} ms, {theirs / ours:.1f} times as long"
            report(
                f"one core, 1,300,000 windows of {points}",
                f"{ours:.1f} ms",
                f"{beside}; read {last_search(db)['read_ms']:.1f} ms",
            )


def window() -> None:
    """'window' search, with the default radius of 5%."""
    window_on_one_core()
    if harness.gpu_name() is None:
        return
    table = ecg_table(10_000, 100_000)
    options = "k => 10, normalization => 'window'"
    with connect() as db, connect("cpu") as cpu:
        elapsed = harness.median_ms(
            lambda: harness.search(db, harness.new_query(128), table, options)
        )
        report(
            "GPU, 1e9 cached windows of 128, k = 10",
            f"{elapsed:.0f} ms",
            f"{1e3 / elapsed:.1f} G windows/s",
        )
        query = harness.new_query(128)
        assert harness.search(db, query, table, options) == harness.search(
            cpu, query, table, options
        )


def sliding() -> None:
    """'sliding' beside 'zscore', with a 256-point query."""
    query = harness.new_query(256)
    small = ecg_table(100, 100_000)
    modes = ["'zscore'", "'sliding'", "'sliding', width => 50000"]
    for device in ("cpu", "gpu") if harness.gpu_name() else ("cpu",):
        table = small if device == "cpu" else ecg_table(10_000, 100_000)
        with connect(device, 1) as db, connect("cpu") as cpu:
            searches = [
                functools.partial(harness.search, db, query, table, f"normalization => {mode}")
                for mode in modes
            ]
            plain, usual, wide = np.median(
                [[harness.median_ms(search, 1) for search in searches] for _ in range(3)], axis=0
            )
            options = f"normalization => {modes[1]}"
            assert harness.search(db, query, small, options) == harness.search(
                cpu, query, small, options
            )
        report(
            f"{device}, {table}",
            f"{usual:.1f} ms",
            f"{plain / usual:.0%} of zscore's rate; {plain / wide:.0%} at width 50,000",
        )


def samples() -> None:
    """sdtw_search_samples on 10,000,000 rows of 100 sensors, in order of time."""
    table = ecg_table(100, 100_000)
    query = harness.new_query(256)
    search = "SELECT * FROM sdtw_search_samples(%s, 'readings', 'value', 'at', normalization => 'zscore')"
    gather = "SELECT count(a) FROM (SELECT array_agg(value ORDER BY at) AS a FROM readings GROUP BY id) AS s"
    with connect() as db:
        db.execute(
            f"""
            CREATE UNLOGGED TABLE readings AS
            SELECT id::integer, '2024-01-01'::timestamptz + n * interval '1 s' AS at, value
            FROM {table}, unnest(samples) WITH ORDINALITY AS s (value, n) ORDER BY n
        """.encode()
        )
        db.execute("VACUUM (FREEZE, ANALYZE) readings")
        found: harness.Matches = []
        ours = harness.median_ms(lambda: found.extend(db.execute(search, [query.tolist()])), 1)
        theirs = harness.median_ms(lambda: one_row(db, gather), 1)
        assert [match[:4] for match in found[:10]] == harness.search(db, query, table)
    report(
        "a 256-point query",
        f"{ours:.0f} ms",
        f"array_agg(... ORDER BY time) alone: {theirs:.0f} ms",
    )
