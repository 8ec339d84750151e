"""Subsequence search on one core, beside other programs. The rows are compressed, as by default."""

import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bench import harness
from bench.harness import Signal, breakdown, connect, report
from bench.signals import records
from bench.tables import create_table


def premature_beat(points: int) -> Signal:
    return records("119")[0][13529 : 13529 + points]


def dtaidistance() -> None:
    """The best match of 512 points in one ECG record of 650,000 samples, under 'none'."""
    from dtaidistance.subsequence.dtw import subsequence_alignment

    (series,), query = records("100"), premature_beat(512)

    def peer() -> tuple[int, int]:
        match = subsequence_alignment(query.astype(float), series.astype(float), use_c=True)
        start, end = match.best_match().segment
        return start + 1, end + 1

    with connect("cpu", 1) as db:
        create_table(db, "record", [(1, series)], "pglz")
        options = "k => 1, normalization => 'none'"
        ours = harness.median_ms(lambda: harness.search(db, query, "record", options), 15)
        detail = breakdown(db)
        (match,) = harness.search(db, query, "record", options)
    theirs = harness.median_ms(peer, 3)
    assert match[2:] == peer()
    report("gpusdtw, the best match with offsets", f"{ours:.1f} ms", detail)
    report("dtaidistance (C)", f"{theirs:.0f} ms", f"{theirs / ours:.0f} times as long")


def run_ucr_suite(program: str, query: Signal, series: Signal) -> tuple[float, int]:
    """Its time in ms, reading its text files included, and where its match starts."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder) / "series", Path(folder) / "query"]
        for file, values in zip(files, (series, query), strict=True):
            np.savetxt(file, values, "%d")
        command = [program, *map(str, files), str(len(query)), "0.05"]
        run = functools.partial(
            subprocess.check_output, command, text=True, stderr=subprocess.DEVNULL
        )
        (start,) = re.findall(r"Location : (\d+)", run())
        return harness.median_ms(run, 3), int(start) + 1


def ucr_suite() -> None:
    """The best of the 1,300,000 windows of two ECG records, under 'window'."""
    series = np.concatenate(records("208", "100"))
    peer = os.environ.get("UCR_DTW")
    with connect("cpu", 1) as db:
        create_table(db, "records", [(1, series)], "pglz")
        for query in map(premature_beat, (128, 421)):
            options = "k => 1, normalization => 'window'"
            search = functools.partial(harness.search, db, query, "records", options)
            ours = harness.median_ms(search)
            beside = "UCR_DTW does not name the UCR Suite's program"
            if peer is not None:
                theirs, start = run_ucr_suite(peer, query, series)
                assert search()[0][2] == start
                beside = f"the UCR Suite: {theirs:.0f} ms, {theirs / ours:.1f} times as long"
            report(f"{len(query)} points", f"{ours:.1f} ms", beside)
