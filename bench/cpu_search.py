"""Searches on the CPU."""

import concurrent.futures
import statistics

from bench import harness
from bench.harness import CORES, breakdown, connect, ecg_table, report, time_search
from bench.tables import DATA, create_table, last_search, one_row, read_ecg


def one_core() -> None:
    """A 512-point query in one ECG record of 650,000 samples, stored as by default."""
    from dtaidistance.subsequence.dtw import subsequence_alignment

    if DATA.is_dir():
        series, query = read_ecg("100"), read_ecg("119")[13529 : 13529 + 512]
    else:
        print("  the public data sets are missing, so this is a generated record")
        series, query = harness.ecg_like(1, 650_000), harness.ecg_like(2, 512)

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


def time_once_read(table: str, cores: int) -> float:
    with connect("cpu", cores) as db:
        times = []
        for _ in range(3):
            elapsed = harness.timed(lambda: harness.search(db, harness.new_query(1024), table))
            times.append(elapsed - last_search(db)["read_ms"])
    return float(statistics.median(times))


def time_on_cores(table: str, cores: int) -> float:
    with connect("cpu", cores) as db:
        return time_search(db, table, 1024, 1 if cores == 1 else 5)


def all_cores() -> None:
    """A 1,024-point query, with no GPU."""
    for work, table, measure in [
        ("400 rows of 100,000 samples", ecg_table(400, 100_000), time_on_cores),
        ("one row of 10,000,000, once it is read", ecg_table(1, 10_000_000), time_once_read),
    ]:
        one, every = measure(table, 1), measure(table, CORES)
        with concurrent.futures.ThreadPoolExecutor(CORES) as threads:
            apart = statistics.mean(threads.map(measure, [table] * CORES, [1] * CORES))
        report(
            f"{work}, {CORES} cores",
            f"{every:.0f} ms",
            f"{one / every:.1f} times one core; {CORES} separate processes reach {CORES * one / apart:.1f}",
        )


def lateral() -> None:
    """sdtw_match for each of 100,000 rows of 100 samples, with a 20-point query."""
    table = ecg_table(100_000, 100)
    query = harness.new_query(20)
    join = f"FROM {table}, sdtw_match(%s::float8[], samples)"
    with connect() as db:
        db.execute("SET max_parallel_workers_per_gather = 0; SET gpusdtw.enable_nodes = off")
        elapsed = harness.median_ms(
            lambda: one_row(db, f"SELECT min(distance) {join}", query.tolist()), 3
        )
        match = one_row(
            db, f"SELECT id, distance, start_pos, end_pos {join} ORDER BY 2 LIMIT 1", query.tolist()
        )
    harness.check_distance(query, harness.ecg_like(int(match[0]), 100), match)
    report("one process", f"{elapsed / 100:.2f} µs a row")
