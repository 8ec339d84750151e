"""Which options find one patient's premature beat in other patients, by the cardiologists' labels."""

import numpy as np
from numpy.typing import NDArray

from bench import harness
from bench.harness import Signal, connect, report
from bench.signals import RECORDS
from bench.tables import DATA, Connection, create_table, read_ecg

MATCHES = 100
POINTS = 256

# A record gives a query if it has this many premature beats.
MIN_BEATS = 100

OPTIONS = {
    f"'{normalization}', {warping}": f"normalization => '{normalization}', warping => '{warping}'"
    for normalization in ("sliding", "zscore", "none")
    for warping in ("limited", "free")
} | {"'shape'": "normalization => 'shape'"}


def labelled_beats(record: str, kind: str) -> NDArray[np.int64]:
    """Their positions, counted from 1. One label is a bare quote, which would derail a CSV reader."""
    lines = (DATA / "ecg" / f"{record}_beats.csv").read_text().splitlines()
    labels = (line.split(",") for line in lines)
    return np.array([int(sample) + 1 for sample, symbol in labels if symbol == kind], np.int64)


def excerpts(signal: Signal, positions: NDArray[np.int64]) -> list[Signal]:
    """The samples around each position that is not too near an end."""
    starts = positions - 1 - POINTS // 2
    return [signal[at : at + POINTS] for at in starts if 0 <= at <= len(signal) - POINTS]


def score(db: Connection, queries: dict[str, Signal], beats: dict[str, NDArray[np.int64]]) -> None:
    for name, options in OPTIONS.items():
        precisions, lengths = [], []
        for record, query in queries.items():
            found = harness.search(db, query, f"besides_{record}", f"k => {MATCHES}, {options}")
            hits = [
                ((start <= beats[key]) & (beats[key] <= end)).any() for key, _, start, end in found
            ]
            assert len(hits) == MATCHES
            precisions.append(np.mean(hits))
            lengths += [end - start + 1 for _, _, start, end in found]
        each = " ".join(f"{precision:.2f}" for precision in precisions)
        squeezed = np.mean(np.array(lengths) < POINTS / 2)
        report(name, f"{np.mean(precisions):.2f}", f"{each}; {squeezed:.0%} under half the length")


def heartbeats() -> None:
    """The share of the best 100 matches, in the other records, that contain a premature beat."""
    harness.require_data()
    signals = {record: read_ecg(record) for record in RECORDS}
    beats = {record: labelled_beats(record, "V") for record in RECORDS}
    chosen = {record: at for record, at in beats.items() if len(at) >= MIN_BEATS}
    middles = {
        record: excerpts(signals[record], at[[(len(at) - 1) // 2]])[0]
        for record, at in chosen.items()
    }
    templates = {
        record: np.median(excerpts(signals[record], at), axis=0) for record, at in chosen.items()
    }
    with connect() as db:
        create_table(db, "patients", signals.items())
        for record in chosen:
            db.execute(
                f"CREATE VIEW besides_{record} AS SELECT * FROM patients WHERE id <> '{record}'".encode()
            )
        print(f"  The middle premature beat of each of the records {', '.join(chosen)}:")
        score(db, middles, beats)
        print("  The median of all the record's premature beats, sample by sample:")
        score(db, templates, beats)
