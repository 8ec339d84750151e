"""The known answers on ECG and nanopore signals."""

import itertools

import pytest
from calls import gpu_in_long_tests, near, search

from bench.tables import create_table, read_csv, read_ecg, read_rows


@pytest.fixture(scope="module")
def records(cluster, public_data):
    records = {name: read_ecg(name) for name in ("100", "119", "208")}
    with cluster.connect() as db:
        create_table(db, "ecg", records.items(), "pglz")
    return records


@gpu_in_long_tests
@pytest.mark.parametrize("normalization", ["none", "zscore", "sliding"])
def test_ecg(db, records, normalization):
    answers = [
        row for row in read_csv("ecg/expected_matches.csv") if row["normalization"] == normalization
    ]
    assert len(answers) == 20
    for _, group in itertools.groupby(answers, lambda row: row["query_record"]):
        rows = list(group)
        start, length = int(rows[0]["query_start"]) - 1, int(rows[0]["query_length"])
        query = records[rows[0]["query_record"]][start : start + length]
        assert search(db, query, "ecg", normalization=normalization) == [
            (
                row["key"],
                pytest.approx(float(row["distance"]), rel=1e-4),
                int(row["start_pos"]),
                int(row["end_pos"]),
            )
            for row in rows
        ]


def test_ucr_suite(db, records):
    answers = read_csv("ecg/expected_ucr_suite.csv")
    assert len(answers) == 3
    create_table(db, "record", [(208, records["208"])])
    for row in answers:
        start, length = int(row["query_start"]) - 1, int(row["query_length"])
        query = records[row["query_record"]][start : start + length]
        place = int(row["start_pos"])
        assert search(
            db, query, "record", k=1, normalization="window", radius=int(row["radius"])
        ) == near([(row["record"], float(row["distance"]), place, place + length - 1)])


@gpu_in_long_tests
@pytest.mark.parametrize(("kind", "count"), [("dna", 5), ("rna", 8)])
def test_nanopore(db, public_data, kind, count):
    reads = read_rows(f"nanopore/{kind}_queries.csv.gz")
    references = read_rows(f"nanopore/{kind}_reference_signal.csv.gz")
    create_table(db, "reads", [(row[0], row[1:]) for row in reads])
    create_table(db, "reference", [(row[0] + row[1], row[3:]) for row in references])
    expected = sorted(
        (
            row["read_id"],
            # This read ties between two references, and the lesser key wins.
            "R2_72_1+"
            if row["read_id"].startswith("7e0f878e")
            else row["ref_name"] + row["strand"],
            float(row["cost"]),
            int(row["start"]) + 1,
            int(row["end"]) + 1,
        )
        for row in read_csv(f"nanopore/{kind}_sigfish_answers.csv")
    )
    found = db.execute(
        "SELECT * FROM sdtw_search_batch('reads', 'reference', normalization => 'zscore', metric => 'manhattan')"
    ).fetchall()
    assert len(found) == count
    assert found == near(expected)
