"""Scales and sdtw_label: what they find in real signals, and what they cost."""

import collections
import statistics
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

import gpusdtw
from bench import harness, reference, search
from bench.harness import Matches, Signal, connect, report
from bench.heartbeats import labelled_beats
from bench.tables import DATA, Connection, create_table, read_ecg, read_ucr

HALF_TO_TWICE = "min_scale => 0.5, max_scale => 2"

# With no change of speed, the misses are those that the noise causes by itself.
CHANGES = (0.1, 0.25, 0.5, 0)
EXCERPT_LENGTHS = (100, 300, 1000)
EXCERPTS_OF_EACH = 5
NOISE = 0.1  # of an excerpt's deviation

# A beat is cut from 0.15 s before its label to 0.25 s after, so that an early one overlaps no other.
BEFORE_BEAT, AFTER_BEAT = 54, 90
KINDS = "NVF"


def recordings() -> Iterator[tuple[str, Signal]]:
    for record in ("100", "119", "208"):
        yield f"ECG {record}", read_ecg(record)[:100_000]
    for name, file, channel in [
        ("EEG", "test_utf8.edf", None),
        ("pressure", "mixedsignals.hea", "ABP"),
    ]:
        (series,) = gpusdtw.read(DATA / "formats" / file, column=channel)
        samples = np.asarray(series.samples, np.float32).ravel()
        yield name, samples[np.isfinite(samples)]
    for name, file in [
        ("temperature", "machine_temperature_system_failure"),
        ("taxis", "nyc_taxi"),
    ]:
        path = DATA / "sensors" / f"{file}.csv"
        yield name, np.loadtxt(path, np.float32, delimiter=",", skiprows=1, usecols=1)
    yield (
        "UCR",
        np.concatenate(
            [read_ucr(f"{name}_TRAIN")[1].ravel() for name in ("FaceFour", "GunPoint", "Trace")]
        ),
    )


def resample(values: Signal, length: int) -> Signal:
    places = np.linspace(0, len(values) - 1, length)
    return np.interp(places, np.arange(len(values)), values).astype(np.float32)


def replay(excerpt: Signal, change: float, random: np.random.Generator) -> Signal:
    """At a random speed, and with another level and gain."""
    speed = 1 + random.uniform(-change, change)
    played = resample(excerpt, round(len(excerpt) / speed))
    noisy = played + random.normal(0, NOISE * excerpt.std(), len(played))
    return np.asarray(3 * (noisy - noisy.mean()) + 7, np.float32)


def is_found_first(found: Matches, start: int, length: int) -> bool:
    """The match and the excerpt share at least half of their joint span."""
    ((_, _, first, last),) = found
    ends = sorted([first - 1, last, start, start + length])
    return bool(
        first <= start + length and start < last and 2 * (ends[2] - ends[1]) >= ends[3] - ends[0]
    )


def label_by_lengths(db: Connection, query: Signal) -> Matches:
    """The query competes with itself at lengths that are 1% apart, from half to twice its own."""
    lengths = {round(len(query) * 1.01**step) for step in range(-70, 71)}
    create_table(db, "lengths", [(length, resample(query, length)) for length in lengths])
    statement = f"""
        SELECT key, distance, start_pos, end_pos
        FROM sdtw_label('lengths', 'recording', k => 1, radius => {len(query) // 100})"""
    return db.execute(statement.encode()).fetchall()


def best_matches(db: Connection, query: Signal, is_ecg: bool) -> Iterator[tuple[str, Matches]]:
    yield "with scales", harness.search(db, query, "recording", f"k => 1, {HALF_TO_TWICE}")
    yield "without", harness.search(db, query, "recording", "k => 1")
    if is_ecg:
        wide = f"k => 1, {HALF_TO_TWICE}, radius => {len(query) // 5}"
        yield "with scales and a wide radius", harness.search(db, query, "recording", wide)
        yield "by lengths 1% apart", label_by_lengths(db, query)


def speeds() -> None:
    """How often an excerpt, replayed faster or slower and with noise, is found first."""
    harness.require_data()
    random, control = np.random.default_rng(1), np.random.default_rng(2)
    hits: dict[tuple[float, str], dict[str, list[bool]]] = collections.defaultdict(dict)
    with connect("cpu", 1) as db:
        for name, samples in recordings():
            create_table(db, "recording", [(name, samples)])
            for change in CHANGES:
                draws = random if change > 0 else control
                for length in EXCERPT_LENGTHS * EXCERPTS_OF_EACH:
                    start = int(draws.integers(len(samples) - length))
                    query = replay(samples[start : start + length], change, draws)
                    for way, found in best_matches(db, query, name.startswith("ECG")):
                        hits[change, way].setdefault(name, []).append(
                            is_found_first(found, start, length)
                        )
    for (change, way), of_each in hits.items():
        each = ", ".join(f"{name} {np.mean(found):.0%}" for name, found in of_each.items())
        trials = np.concatenate(list(of_each.values()))
        report(f"up to {change:.0%}, {way}, {len(trials)} trials", f"{trials.mean():.0%}", each)


def label_record(db: Connection, options: str) -> NDArray[np.str_]:
    """Each sample's label, or an empty string."""
    statement = f"""
        SELECT query_key, start_pos, end_pos FROM sdtw_label('examples', 'record', {options})"""
    claims = np.full(len(read_ecg("208")), "")
    for kind, start, end in db.execute(statement.encode()):
        assert (claims[start - 1 : end] == "").all(), "a sample is claimed twice"
        claims[start - 1 : end] = kind
    return claims


def labels() -> None:
    """Record 208, from the N, V and F beats at each kind's quartiles, by the cardiologists' labels."""
    harness.require_data()
    samples = read_ecg("208")
    beats = {kind: labelled_beats("208", kind) - 1 for kind in KINDS}
    chosen = {kind: at[np.arange(1, 4) * len(at) // 4] for kind, at in beats.items()}
    examples = [
        (kind, samples[at - BEFORE_BEAT : at + AFTER_BEAT]) for kind in KINDS for at in chosen[kind]
    ]
    with connect("cpu", 1) as db:
        create_table(db, "record", [("208", samples)])
        create_table(db, "examples", examples)
        began = harness.cpu_ms(db)
        claims = label_record(db, "max_distance => 1")
        report("the time", f"{harness.cpu_ms(db) - began:.0f} ms", "no sample is claimed twice")
    given = {kind: claims[np.setdiff1d(beats[kind], chosen[kind])] for kind in KINDS}
    right = np.concatenate([given[kind] == kind for kind in KINDS])
    report(f"the accuracy, over the other {len(right)} beats", f"{right.mean():.3f}")
    for kind in KINDS:
        counts = ", ".join(f"{(given[kind] == it).sum()} {it or 'none'}" for it in [*KINDS, ""])
        report(f"  of {kind}", f"{np.mean(given[kind] == kind):.3f}", counts)
    matches = (claims != "").sum() // (BEFORE_BEAT + AFTER_BEAT)
    claimed = sum((claims[at] != "").sum() for at in beats.values())
    report("matches that hold none of those beats", f"{matches - claimed}", f"of {matches}")


class ScaledWork(search.Work):
    def run(self, db: Connection, query: Signal) -> Matches:
        return harness.search(db, query, self.table.name, f"k => {self.k}, {HALF_TO_TWICE}")


def check_scaled(work: search.Work, query: Signal, found: Matches) -> None:
    for key, distance, start, end in found:
        window = work.table.kind(int(key), work.table.length)[start - 1 : end]
        ratio = len(window) / len(query)
        (plain,) = reference.window_distances(resample(query, len(window)), window[None], "shape")
        expected = plain / np.sqrt(ratio) * (1 + abs(np.log2(ratio)) / 2)
        np.testing.assert_allclose(distance, expected, rtol=1e-4, atol=1e-3)


def beside_one_length(db: Connection, work: search.Work) -> None:
    scaled, first = ScaledWork(*work), work.queries[0]
    search.load(work.table)
    work.run(db, first)
    check_scaled(work, first, scaled.run(db, first))
    one, nine = np.array(
        [
            [search.time_query(db, it, query, None)[0] for it in (work, scaled)]
            for query in work.queries
        ]
    ).T
    one_mean, nine_mean = statistics.geometric_mean(one), statistics.geometric_mean(nine)
    report(
        f"{work.table.name}, {len(first)} points, nine lengths",
        f"{nine_mean:.1f} ms",
        f"one length {one_mean:.1f}; ratio {nine_mean / one_mean:.2f}, "
        f"worst {(nine / one).max():.2f} (query {(nine / one).argmax()})",
    )


def core_scales() -> None:
    """Scales from 1/2 to 2 beside one length, in core_256's table, for three lengths of query."""
    with connect("cpu", 1) as db:
        for points, share in [(256, 1), (64, 1), (1024, 4)]:
            work = search.work_on(search.RECORDS, points, "shape")
            beside_one_length(db, work._replace(queries=work.queries[::share]))


def gpu_scales() -> None:
    """The same for 256 points, in 10^9 cached ECG samples. The CPU checks a query."""
    work = search.work_on(search.BILLION, normalization="shape")
    scaled, first = ScaledWork(*work), work.queries[0]
    with connect("gpu") as db, connect("cpu") as cpu:
        beside_one_length(db, work)
        assert scaled.run(db, first) == scaled.run(cpu, first)
