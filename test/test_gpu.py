"""The first test of the gpu suite. Without a GPU that works, the rest would only repeat it."""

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
