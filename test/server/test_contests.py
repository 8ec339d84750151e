"""Scales and sdtw_label: queries that compete for the same samples."""

import json

import numpy as np
import psycopg
import pytest
import reference
from calls import create_walks, gpu_in_long_tests, label, near, search, search_samples
from cluster import LONG
from plans import literal

from bench.tables import create_table, last_search

HALF_TO_TWICE = {"min_scale": 0.5, "max_scale": 2}


def wander(random, *shape):
    return (random.normal(size=shape).cumsum(axis=-1) / 4 + random.normal(size=shape)).astype("f4")


def draw_case(seed):
    """Queries, rows with gaps and with noisy copies of the queries at other lengths, and options."""
    random = np.random.default_rng(seed)
    channels = 1 + (seed % 3 == 0)
    is_long = seed % 8 == 7
    lengths = random.integers(*((230, 300) if is_long else (8, 30)), 3)
    queries = [
        (key, wander(random, channels, length)) for key, length in zip("bca", lengths, strict=True)
    ]
    rows = []
    for key in range(2):
        parts = [wander(random, channels, random.integers(1, 30))]
        for _, query in queries[: 1 if is_long else 3]:
            copy = reference.resample(query, int(query.shape[1] * random.uniform(0.7, 1.4)))
            parts += [3 * copy + random.normal(size=copy.shape), wander(random, channels, 9)]
        rows.append((key, np.hstack(parts).astype("f4")))
    rows[0][1][-1, 5] = np.nan
    least, greatest = [(0.5, 2), (1, 1.5), (0.7, 0.9), (1, 1)][random.integers(4)]
    options = {
        "min_scale": max(least, 0.8) if is_long else least,
        "max_scale": min(greatest, 1.2) if is_long else greatest,
        "normalization": "shape" if is_long else "window",
        "metric": ["euclidean", "manhattan"][seed % 2],
        "penalty": [0, 0, 0.25][random.integers(3)],
        "radius": [None, 0, 3][random.integers(3)],
        **[{"k": 5}, {"per_row": 2}, {"max_distance": 1e9}, {"k": 3, "per_row": 2}][seed // 2 % 4],
    }
    if seed % 3 == 0:
        options["weights"] = [[0.0, 2.0], [0.3, 4.0]][seed // 3 % 2]
    if seed % 5 < 2:
        options["min_deviation"] = 2.5
    if seed % 6 in (0, 2):
        options["min_similarity"] = 0.3
    return queries, [*rows, ("short", queries[0][1][:, :3])], options


@gpu_in_long_tests
def test_they_are_near_float64(db):
    counts = []
    for seed in range(80 if LONG else 8):
        queries, rows, options = draw_case(seed)
        create_table(db, "cases", rows)
        create_table(db, "shapes", queries)
        labelled = reference.label(queries, rows, **options)
        counts.append(len(labelled))
        assert [it[:5] for it in label(db, "shapes", "cases", **options)] == near(labelled), seed
        query = queries[0][1]
        expected = reference.scaled_search(query, rows, **options)
        assert search(db, query, "cases", **options) == near(expected), seed
    assert np.median(counts) >= 3


def test_merging_each_querys_best_would_be_wrong(db):
    """The rise's own best match loses its samples, and its second best overlaps that one."""
    create_table(db, "shapes", [("rise", [0, 1, 2]), ("dip", [5, 0, 1])])
    create_table(db, "cases", [(1, [5, 0, 1, 2, 3.1, 4.4])])
    alone = "SELECT query_key, start_pos FROM sdtw_search_batch('shapes', 'cases', 9) WHERE distance < 1"
    assert db.execute(alone).fetchall() == [("dip", 1), ("rise", 2)]
    found = label(db, "shapes", "cases")
    assert [(key, start, end) for key, _, _, start, end, *_ in found] == [
        ("dip", 1, 3),
        ("rise", 4, 6),
    ]


def test_ties_go_by_key_end_start_and_query_key(db):
    create_table(db, "shapes", [("b", [1] * 3), ("c", [1] * 2), ("B", [2] * 3), ("d", [1] * 4)])
    db.execute("INSERT INTO shapes VALUES (NULL, '{3,3}')")
    create_table(db, "cases", [("y", [0] * 5), ("x", [7] * 3)])
    found = [it[:5] for it in label(db, "shapes", "cases")]
    assert found == [("c", "x", 0, 1, 2), ("c", "y", 0, 1, 2), ("c", "y", 0, 3, 4)]
    db.execute("DELETE FROM shapes WHERE cardinality(samples) = 2")
    assert [it[:5] for it in label(db, "shapes", "cases", k=1)] == [("B", "x", 0, 1, 3)]

    # Both end at the peak, and fit exactly.
    create_table(db, "shapes", [("a", [0, 0, 1]), ("b", [0, 0, 0, 1])])
    create_table(db, "cases", [(1, [4, 0, 0, 0, 1])])
    assert [it[:5] for it in label(db, "shapes", "cases", k=1)] == [("b", "1", 0, 2, 5)]


def test_a_resampled_query_is_found_at_no_cost(cpu):
    query = wander(np.random.default_rng(1), 20)
    cpu.execute(f"""
        CREATE TEMP TABLE stretched AS
        SELECT n AS id, series_resample({literal(query)}, n) AS samples FROM generate_series(2, 90) n
    """)
    found = search(cpu, query, "stretched", min_scale=0.25, max_scale=4, max_distance=0)
    lengths = [5, 6, 7, 8, 10, 12, 14, 17, 20, 24, 28, 34, 40, 48, 57, 67, 80]
    assert sorted((int(key), start, end) for key, _, start, end in found) == [
        (n, 1, n) for n in lengths
    ]


def test_a_level_in_the_query_changes_no_distance_at_another_scale(cpu):
    """Its points are exact at that level, but those between them would be rounded."""
    query = np.array([[0, 3, 1, 2, 0], [1, 0, 0, 2, 5]]) / 8
    rows = [(1, wander(np.random.default_rng(1), 2, 60))]
    create_table(cpu, "cases", rows)
    options = {"k": 3, "min_scale": 1.4, "max_scale": 3}
    expected = near(reference.scaled_search(query, rows, **options))
    assert search(cpu, query + np.array([[1e6], [-3e5]]), "cases", **options) == expected


def test_scales_of_one_change_nothing(cpu):
    (_, walk), *_ = create_walks(cpu, "walks", 2, 500)
    for query, mode in [(walk[:1], "shape"), (-walk[:300], "shape"), (-walk[:30], "zscore")]:
        plain = search(cpu, query, "walks", normalization=mode)
        assert (
            search(
                cpu,
                query,
                "walks",
                normalization=mode,
                min_scale=1,
                max_scale=1.1 if mode == "shape" else 1,
            )
            == plain
        )


def test_every_way_to_ask_gives_the_same_bits(db):
    create_walks(db, "walks", 3, 400)
    query = wander(np.random.default_rng(1), 24)
    create_table(db, "shapes", [("p", -query[:22]), ("q", query), ("r", query[:3:-1])])
    options = {"k": 6, "min_scale": 0.8, "max_scale": 1.2}
    expected = search(db, query, "walks", **options)
    assert len(expected) == 6 and len({end - start for *_, start, end in expected}) > 1
    assert [it[:4] for it in search_samples(db, query, "walks_samples", **options)] == expected
    assert [
        it[:4] for it in search_samples(db, query, "walks_chunks", rate="1", **options)
    ] == expected
    points, named = literal(query), "k => 6, min_scale => 0.8, max_scale => 1.2"
    for rest in [
        f"key, distance, start_pos, end_pos FROM sdtw_search_batch('shapes', 'walks', {named}) WHERE query_key = 'q'",
        f"id, m.* FROM walks, sdtw_match({points}, samples, {named}) m ORDER BY distance LIMIT 6",
        f"* FROM sdtw_matches((SELECT sdtw_agg(id, samples, {points}, '{json.dumps(options)}') FROM walks))",
    ]:
        assert db.execute(f"SELECT {rest}").fetchall() == expected, rest

    labelled = label(db, "shapes", "walks", k=40)
    assert {it[5:] for it in labelled} == {(None, None)} and len({it[0] for it in labelled}) > 1
    for source, first_at, more in [("walks_samples", 1, {}), ("walks_chunks", 0, {"rate": "1"})]:
        timed = label(db, "shapes", source, k=40, value_column="value", time_column="at", **more)
        assert [it[:5] for it in timed] == [it[:5] for it in labelled]
        assert all(int(it[5]) == it[3] - 1 + first_at for it in timed)


def test_max_distance_is_of_the_returned_distance(cpu):
    create_walks(cpu, "walks", 2, 3000)
    (_, query), *_ = create_walks(cpu, "shapes", 3, 40, seed=2)
    for run in (
        lambda **bound: label(cpu, "shapes", "walks", **HALF_TO_TWICE, **bound),
        lambda **bound: [
            (None, *it) for it in search(cpu, query, "walks", **HALF_TO_TWICE, **bound)
        ],
    ):
        best = run(k=30)
        for count in (1, 7, 29):
            assert run(max_distance=best[count - 1][2]) == best[:count]
            assert run(max_distance=np.nextafter(best[count - 1][2], 0).item()) == best[: count - 1]


def test_a_select_chooses_among_all_labels(cpu):
    create_walks(cpu, "walks", 3, 1000)
    create_walks(cpu, "shapes", 3, 20, seed=2)
    for source in ("'walks'", "'walks_samples', value_column => 'value', time_column => 'at'"):
        select = f"SELECT * FROM sdtw_label('shapes', {source}, max_scale => 1.2"
        every = cpu.execute(f"{select}, max_distance => 9)").fetchall()
        for rest, expected in [
            ("", every[:10]),
            ("LIMIT 30 OFFSET 5", every[5:35]),
            (f"WHERE distance <= {every[40][2]!r}", every[:41]),
            ("WHERE query_key = '1' LIMIT 15", [it for it in every if it[0] == "1"][:15]),
            ("WHERE key = '2' ORDER BY distance", [it for it in every if it[1] == "2"][:10]),
        ]:
            assert len(expected) >= 10
            assert cpu.execute(f"{select}) {rest}").fetchall() == expected, rest


def test_the_gpus_cache_serves_them(gpu, cpu):
    create_walks(gpu, "walks", 3, 1100)
    create_walks(gpu, "shapes", 2, 20, seed=2)
    for hits in (0, 3):
        assert label(gpu, "shapes", "walks", max_scale=1.2) == label(
            cpu, "shapes", "walks", max_scale=1.2
        )
        assert last_search(gpu)["cache_hits"] == hits


@pytest.mark.parametrize("device", ["cpu"])
def test_a_query_that_fits_at_no_scale_is_noticed(db, notices):
    create_table(db, "cases", [(1, range(12))])
    create_table(db, "shapes", [("a", range(30)), ("b", range(4))])
    notices.clear()
    assert len(search(db, range(20), "cases", **HALF_TO_TWICE)) == 1
    assert notices == []
    assert {it[0] for it in label(db, "shapes", "cases", **HALF_TO_TWICE)} == {"b"}
    assert [message for _, message, _ in notices] == [
        "no series is long enough to hold a window of 15 samples"
    ]


def test_bad_scales_are_errors(cpu):
    create_table(cpu, "cases", [(1, range(9))])
    for length, options, message in [
        (9, {"min_scale": 0.03}, "min_scale must be between 1/32 and 32"),
        (9, {"min_scale": -1}, "min_scale must be between"),
        (9, {"max_scale": 32.1}, "max_scale must be between"),
        (9, {"max_scale": float("nan")}, "max_scale must be between"),
        (9, {"max_scale": 0.5}, r"min_scale \(1\) is above max_scale \(0.5\)"),
        (9, {"min_scale": 1.5, "max_scale": 1.6}, "(?s)no scale lies between.*1.414 and 1.682"),
        (9, {"max_scale": 2, "normalization": "zscore"}, "max_scale applies only to"),
        (2, {"min_scale": 0.25, "max_scale": 0.5}, "fewer than 2 points at every scale"),
        (40_000, {"max_scale": 2}, "80000 points at its greatest scale"),
    ]:
        with pytest.raises(psycopg.Error, match=message):
            search(cpu, range(length), "cases", **options)
    assert search(cpu, [0, 1], "cases", k=1, min_scale=1 / 32, max_scale=32) == [("1", 0, 1, 2)]


def test_a_bad_query_fails_the_labelling(cpu):
    """The others would take its matches."""
    create_table(cpu, "cases", [(1, range(9))])
    for values, message in [
        ("NULL", 'key "z" is NULL'),
        ("'{}'", 'key "z" is empty'),
        ("'{1,NaN}'", 'key "z" has a NULL, NaN or infinite value'),
        ("'{{1,2},{3,4}}'", 'key "z" has 2 channels, but the query with key "a" has 1'),
        ("'{1,2}' FROM generate_series(1, 16384)", "too many queries"),
    ]:
        create_table(cpu, "shapes", [("a", [1, 2])])
        cpu.execute(f"INSERT INTO shapes SELECT 'z', {values}")
        with pytest.raises(psycopg.Error, match=message):
            label(cpu, "shapes", "cases")
    with pytest.raises(psycopg.Error, match="takes only normalization"):
        label(cpu, "shapes", "cases", normalization="none")
    cpu.execute("TRUNCATE shapes")
    assert (
        label(cpu, "shapes", "cases")
        == label(cpu, None, "cases")
        == label(cpu, "cases", "cases", k=0)
        == []
    )
