"""A progress bar, which appears once work has taken a second."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import psycopg
from psycopg import sql
from tqdm import tqdm

DELAY_SECONDS = 1.0
POLL_SECONDS = 0.25


def is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextlib.contextmanager
def counting(title: str, is_shown: bool) -> Iterator[Callable[[int], object]]:
    """Gives a function that adds to the number of samples shown."""
    with tqdm(
        desc=title,
        unit=" samples",
        unit_scale=True,
        delay=DELAY_SECONDS,
        leave=False,
        disable=not is_shown,
    ) as bar:
        yield bar.update


@contextlib.contextmanager
def following(
    connection: psycopg.Connection[Any], pid: int, schema: str, title: str, rows: int | None
) -> Iterator[None]:
    """Shows the rows that the backend's statement has searched, of about `rows`.

    The connection is busy, so a second one reads gpusdtw_progress. Where there can be no second, or
    the work does not appear in that view, the bar shows only the time.
    """
    info = connection.info
    address = psycopg.conninfo.make_conninfo(
        info.dsn, password=info.password or None, connect_timeout=2, client_encoding="UTF8"
    )
    statement = sql.SQL(
        "SELECT sum(rows_done)::bigint, sum(cells_done) FROM {} WHERE pid = {}"
    ).format(sql.Identifier(schema, "gpusdtw_progress"), pid)
    is_done = threading.Event()
    latest: tuple[Any, ...] = (None, None)

    def poll() -> None:
        nonlocal latest
        with (
            contextlib.suppress(psycopg.Error),
            psycopg.connect(address, autocommit=True, prepare_threshold=None) as second,
        ):
            while not is_done.is_set():
                (latest,) = second.execute(statement).fetchall()
                is_done.wait(POLL_SECONDS)

    def follow() -> None:
        with tqdm(
            desc=title,
            unit=" rows",
            delay=DELAY_SECONDS,
            leave=False,
            miniters=0,
            bar_format="{desc}: {elapsed}",
        ) as bar:
            if is_done.wait(DELAY_SECONDS):
                return
            # Nothing waits for this thread: a full pool may hold it until our transaction ends.
            threading.Thread(target=poll, daemon=True).start()
            while not is_done.wait(POLL_SECONDS):
                done, cells = latest
                if done:
                    bar.bar_format, bar.total = None, rows if rows and rows >= done else None
                    bar.set_postfix_str(f"{cells:.3g} cells", refresh=False)
                bar.update(max((done or 0) - bar.n, 0))

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        is_done.set()
        follower.join()
