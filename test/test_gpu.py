"""The first tests of the gpu suite. Without a GPU that works, the rest would only repeat them."""

import pytest
from cluster import Cluster
from programs import GPUS


def test_the_gpu_opens(request):
    with Cluster(None) as cluster, cluster.connect() as db:
        devices = db.execute(
            "SELECT usable, backend, problem FROM gpusdtw_devices WHERE device = 'gpu'"
        ).fetchall()
    if not any(usable for usable, _, _ in devices):
        request.session.shouldfail = (
            f"this machine has a GPU ({' '.join(GPUS)}) that cannot be used. "
            "`make test GPUS=` leaves it out."
        )
        pytest.fail("; ".join(f"{backend}: {problem}" for _, backend, problem in devices))


def test_each_card_can_be_named():
    """Another card may lack its kernels, but then none takes its place."""
    in_use = "SELECT name FROM gpusdtw_devices WHERE device = 'gpu' AND usable"
    with Cluster(None) as cluster:
        with cluster.connect() as db:
            (default,) = db.execute(in_use).fetchall()
            cards = db.execute(
                "SELECT name FROM gpusdtw_devices WHERE device = 'gpu' AND name IS NOT NULL"
            ).fetchall()
        for card in [*cards, ("no such card",)]:
            with cluster.connect() as db:
                db.execute("LOAD 'gpusdtw'")
                db.execute(f"ALTER SYSTEM SET gpusdtw.gpu_name = '{card[0]}'")
            cluster.control("restart")
            with cluster.connect("gpu") as db:
                used = db.execute(in_use).fetchall()
                assert used == [card] or (used == [] and card != default)
                if used:
                    match = db.execute("SELECT * FROM sdtw_match('{1,2}', '{3,4}')").fetchall()
                    assert match == [(0, 1, 2)]
