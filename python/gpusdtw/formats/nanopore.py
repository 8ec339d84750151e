"""Nanopore reads, one at a time and in picoamperes: POD5, SLOW5 and BLOW5."""

import contextlib
import logging
import subprocess
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from gpusdtw.extras import require
from gpusdtw.formats.base import Series, Source

UNDERSTOOD = "key: the id of the read; values: its current in pA"

# What the library gives for a start_time that is missing.
NO_START = (1 << 64) - 1


def read_pod5(source: Source) -> Iterator[Series]:
    with require("pod5", "pod5").Reader(source.path) as file:
        source.say(UNDERSTOOD)
        for read in file.reads():
            run = read.run_info
            start = run.acquisition_start_time + timedelta(
                seconds=read.start_sample / run.sample_rate
            )
            yield Series(str(read.read_id), read.signal_pa, run.sample_rate, start, ["pA"])


def read_slow5(source: Source) -> Iterator[Series]:
    pyslow5 = require("pyslow5", "slow5")

    # The library crashes on a damaged header, so another process tries the file first.
    trial = "import pyslow5, sys; pyslow5.Open(sys.argv[1], 'r')"
    if subprocess.run(
        [sys.executable, "-P", "-c", trial, source.path.absolute()], capture_output=True
    ).returncode:
        raise source.error("it does not begin with a SLOW5 or BLOW5 header that can be read.")

    with contextlib.closing(pyslow5.Open(str(source.path), "r")) as file:
        source.say(UNDERSTOOD)
        runs = [
            run_start(file.get_all_headers(group).get("exp_start_time"))
            for group in range(file.get_num_read_groups())
        ]
        for read in without_logged_errors(source, file.seq_reads(aux="all")):
            rate, run, offset = (
                read["sampling_rate"],
                runs[read["read_group"]],
                read.get("start_time"),
            )
            current = (read["signal"] + np.float64(read["offset"])) * (
                read["range"] / read["digitisation"]
            )
            is_timed = offset not in (None, NO_START) and rate > 0
            start = run + timedelta(seconds=offset / rate) if run and is_timed else None
            yield Series(read["read_id"], current.astype(np.float32), rate, start, ["pA"])


def without_logged_errors(source: Source, reads: Iterator[Any]) -> Iterator[Any]:
    """At a damaged read, pyslow5 logs an error and stops as it does at the end of the file."""
    errors = []

    # It also logs a warning for each read that has no optional fields.
    def keep_errors(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        return False

    logger = logging.getLogger("pyslow5")
    logger.addFilter(keep_errors)
    try:
        yield from reads
    finally:
        logger.removeFilter(keep_errors)
    if errors:
        raise source.error(f"it is damaged or cut off: {errors[0]}")


def run_start(text: str | None) -> datetime | None:
    """Older runs give the seconds since 1970."""
    try:
        return (
            datetime.fromtimestamp(int(text), UTC)
            if text and text.isdigit()
            else datetime.fromisoformat(text or "")
        )
    except (ValueError, OverflowError, OSError):
        return None
