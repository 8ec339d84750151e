"""Whole-series DTW against tslearn, the plain reference and the UCR archive's error rates."""

import gzip

import numpy as np
import pytest
import reference
from calls import near
from cluster import LONG, REAL_GPU

from bench.tables import DATA, create_table, one_row, read_csv, read_ucr

UCR_SETS = [
    "CBF", "Coffee", "ECG200", "FaceFour", "GunPoint", "ItalyPowerDemand", "SyntheticControl", "Trace",
]  # fmt: skip


def lists(*arrays):
    return [np.asarray(array, float).tolist() for array in arrays]


def test_whole_numbers_give_the_references_bits_and_paths(db):
    for seed in range(40):
        random = np.random.default_rng(seed)
        channels = [1, 1, 3][seed % 3]
        query, *rows = (
            random.integers(4, size=(channels, random.integers(1, 25))) for _ in range(20)
        )
        options = [
            [None, 0, 3][random.integers(3)],
            ["euclidean", "manhattan"][seed % 2],
            seed % 4 // 3 / 2,
        ]
        arguments = "radius => %s, metric => %s, penalty => %s"
        distances, paths = zip(
            *(reference.align(query, row, *options) for row in rows), strict=True
        )
        create_table(db, "cases", enumerate(rows))
        ranked = sorted((distance, str(key)) for key, distance in enumerate(distances))

        found = db.execute(
            f"SELECT distance, key FROM dtw_search(%s, 'cases', 5, {arguments})",
            lists(query) + options,
        )
        assert found.fetchall() == ranked[:5], seed
        pair = lists(query, rows[0]) + options
        assert one_row(db, f"SELECT dtw_distance(%s, %s, {arguments})", *pair) == distances[:1]
        assert (
            db.execute(f"SELECT * FROM dtw_path(%s, %s, {arguments})", pair).fetchall() == paths[0]
        )


@pytest.mark.parametrize("length", [1, 31, 33, 1025, 4096])
def test_the_gpu_gives_the_cpus_bits(cpu, gpu, length):
    statement = f"""
        SELECT dtw_distance(series_cbf({length}, 1), series_cbf(other, 2), radius)
        FROM unnest('{{1,33,{length}}}'::integer[]) other, unnest('{{NULL,0,40}}'::integer[]) radius
    """
    assert gpu.execute(statement).fetchall() == cpu.execute(statement).fetchall()


def check_pair_with_tslearn(db, a, b, radius):
    """The series are [channel][time]."""
    from tslearn import metrics

    band = (
        {} if radius is None else {"global_constraint": "sakoe_chiba", "sakoe_chiba_radius": radius}
    )
    path, distance = metrics.dtw_path(a.T.astype(float), b.T.astype(float), **band)
    arguments = [*lists(a, b), radius]
    assert [one_row(db, "SELECT dtw_distance(%s, %s, %s)", *arguments)] == near(
        [(float(distance),)]
    )
    assert (
        db.execute("SELECT a_pos - 1, b_pos - 1 FROM dtw_path(%s, %s, %s)", arguments).fetchall()
        == path
    )


def test_distances_and_paths_equal_tslearns(db):
    for seed in range(30):
        random = np.random.default_rng(seed)
        shapes = [
            (6 if seed % 4 == 3 else 1, random.integers(1, 200 if LONG else 40)) for _ in "ab"
        ]
        a, b = (random.normal(size=shape).astype(np.float32) for shape in shapes)
        check_pair_with_tslearn(db, a, b, [None, 0, 7][seed % 3])


@pytest.mark.long
def test_basic_motions_equal_tslearns(db, public_data):
    with gzip.open(DATA / "multivariate/BasicMotions_TRAIN.ts.gz", "rt") as file:
        lines = [line.split(":")[:-1] for line in file if line[0] not in "#@"]
    motions = np.array([[part.split(",") for part in line] for line in lines], dtype=np.float32)
    assert motions.shape == (40, 6, 100)
    for at in range(40):
        check_pair_with_tslearn(db, motions[at], motions[(7 * at + 1) % 40], [None, 10][at % 2])


def load_ucr(db, name):
    """Keys are padded, so that the first row wins a tie."""
    for part in ("TRAIN", "TEST"):
        labels, series = read_ucr(f"{name}_{part}")
        keys = (f"{at:04} {label}" for at, label in enumerate(labels))
        create_table(db, f"ucr_{part}", zip(keys, series, strict=True))
    db.execute("CREATE VIEW labelled AS SELECT substr(id, 6) AS label, samples FROM ucr_train")


# The emulator is too slow for the others.
UCR_SETS_FOR_GPU = UCR_SETS if REAL_GPU else ["ItalyPowerDemand"] if LONG else []


@pytest.mark.parametrize(
    ("device", "name"),
    [("cpu", name) for name in UCR_SETS] + [("gpu", name) for name in UCR_SETS_FOR_GPU],
)
def test_published_error_rates(db, public_data, name):
    (expected,) = (row for row in read_csv("ucr/expected_errors.csv") if row["name"] == name)
    load_ucr(db, name)
    radii = {"radius_0": 0, "no_band": None, "at_learned_radius": int(expected["learned_radius"])}
    for column, radius in radii.items():
        options = "radius => %s, normalization => 'zscore'"
        for answers in (
            f"SELECT query_key, substr(key, 6) FROM dtw_search_batch('ucr_test', 'ucr_train', {options})",
            f"SELECT query_key, label FROM dtw_classify('ucr_test', 'labelled', 'label', {options})",
        ):
            wrong = [key[5:] != label for key, label in db.execute(answers, [radius])]
            assert f"{np.mean(wrong):.4f}" == expected[column]


def bumps(random, count, length):
    """Noisy series of three classes, which differ in their number of bumps, and the classes."""
    classes = np.arange(count) % 3
    times = np.linspace(0, 1, length) ** random.uniform(0.6, 1.6, (count, 1))
    waves = np.sin(2 * np.pi * times * (1 + classes[:, None]))
    return (waves + random.normal(0, 0.3, waves.shape)).astype(np.float32), classes


@pytest.mark.parametrize("radius", [0, 2, None])
def test_nearest_neighbours_of_z_scored_series(db, radius):
    random = np.random.default_rng(1)
    series, classes = bumps(random, 21, 20)
    series = series * random.uniform(1, 9, (21, 1)) + random.uniform(-50, 50, (21, 1))
    create_table(db, "unlabelled", enumerate(series[:9]))
    create_table(db, "voters", zip(classes[9:], series[9:], strict=True))
    scores = reference.normalize(reference.as_channels(series), "zscore")
    expected = []
    for key, query in enumerate(scores[:9]):
        distances = [reference.align(query, row, radius)[0] for row in scores[9:]]
        expected.append((str(key), str(classes[9 + np.argmin(distances)]), min(distances)))
    options = "radius => %s, normalization => 'zscore'"
    for answers in (
        f"SELECT query_key, key, distance FROM dtw_search_batch('unlabelled', 'voters', {options})",
        f"SELECT query_key, label, distance FROM dtw_classify('unlabelled', 'voters', 'id', {options})",
    ):
        assert db.execute(answers, [radius]).fetchall() == near(expected)


def test_votes_go_to_the_most_and_then_to_the_nearest(db):
    random = np.random.default_rng(1)
    queries, rows = random.normal(size=(2, 25, 12)).astype(np.float32)
    labels = random.choice(list("abc"), len(rows))
    create_table(db, "unlabelled", ((f"{at:02}", query) for at, query in enumerate(queries)))
    create_table(db, "voters", zip(labels, rows, strict=True))
    expected = []
    for at, query in enumerate(queries):
        nearest = sorted(
            zip((reference.align(query, row)[0] for row in rows), labels, strict=True)
        )[:6]
        votes = [label for _, label in nearest]
        winner = max(votes, key=votes.count)
        expected.append((f"{at:02}", winner, votes.count(winner), nearest[votes.index(winner)][0]))
    found = db.execute("SELECT * FROM dtw_classify('unlabelled', 'voters', 'id', 6)").fetchall()
    assert found == near(expected)


def check_kmeans_with_tslearn(cpu, series, k):
    from tslearn import clustering

    create_table(cpu, "clustered", enumerate(series))
    create_table(cpu, "starts", enumerate(series[:k]))
    cpu.execute("ALTER TABLE starts RENAME samples TO centroid")
    model = clustering.TimeSeriesKMeans(k, metric="dtw", init=series[:k, :, None]).fit(
        series[:, :, None]
    )
    (inertia,) = one_row(
        cpu, f"SELECT sum(inertia) FROM dtw_kmeans('clustered', {k}, initial => 'starts')"
    )
    assert inertia <= 1.01 * model.inertia_ * len(series)


def test_kmeans_is_as_good_as_tslearns(cpu):
    check_kmeans_with_tslearn(cpu, bumps(np.random.default_rng(1), 12, 16)[0].astype(float), 3)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "k"), [("CBF_TRAIN", 3), ("ECG200_TRAIN", 2), ("GunPoint_TRAIN", 4)]
)
def test_kmeans_of_the_archive_is_as_good_as_tslearns(cpu, public_data, name, k):
    check_kmeans_with_tslearn(cpu, read_ucr(name)[1].astype(float), k)


def test_each_series_is_in_the_cluster_of_its_nearest_centroid(db):
    random = np.random.default_rng(1)
    rows = [
        (key, random.normal(size=(2, random.integers(8, 15))).cumsum(axis=1)) for key in range(30)
    ]
    statement = "SELECT centroid, keys, distances FROM dtw_kmeans('clustered', 4, %s, radius => 2)"
    create_table(db, "clustered", rows)
    clusters = db.execute(statement, [7]).fetchall()
    assert sorted(int(key) for _, keys, _ in clusters for key in keys) == list(range(30))
    for number, (_, keys, distances) in enumerate(clusters):
        for key, distance in zip(keys, distances, strict=True):
            to_each = [reference.align(row[0], rows[int(key)][1], 2)[0] for row in clusters]
            assert [(number, distance)] == near([(np.argmin(to_each), min(to_each))])

    create_table(db, "clustered", reversed(rows))
    assert (
        db.execute(statement, [7]).fetchall() == clusters != db.execute(statement, [8]).fetchall()
    )


def test_the_average_is_tslearns_from_the_medoid(db):
    from tslearn import barycenters

    series = np.random.default_rng(1).normal(size=(12, 30)).cumsum(axis=1).astype(np.float32)
    medoid = min(series, key=lambda one: sum(reference.align(one, row)[0] ** 2 for row in series))
    expected = barycenters.dtw_barycenter_averaging(
        series, init_barycenter=medoid[:, None].astype(float)
    )
    create_table(db, "averaged", enumerate(series))
    (average,) = one_row(db, "SELECT dtw_average(samples) FROM averaged")
    assert average == pytest.approx(expected.ravel(), abs=1e-4)
