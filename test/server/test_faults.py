"""When the GPU or the service fails, `auto` still answers, `gpu` says why, and the server stays up."""

import concurrent.futures
import contextlib
import os
import random
import re
import signal
import tempfile
import time

import numpy as np
import psycopg
import pytest
from calls import CALLS, call, create_walks, search_peaks, with_peak
from cluster import EMULATOR, REAL_GPU, Cluster, wait_for_gpu, wait_until

from bench.tables import create_points, create_table, last_search, one_row

# The fields of the emulator's Faults.
CALLS_UNTIL_FAILURE, FAILURE_LASTS, MEMORY_LIMIT, SPOILS_COPIES, MEMORY_IN_USE = range(5)

KILLS = int(os.environ.get("GPUSDTW_TEST_KILLS", 6))
CLEAR_ERRORS = (
    psycopg.errors.ExternalRoutineException,
    psycopg.errors.ObjectNotInPrerequisiteState,
)


def create_work(cluster):
    """Just large enough for `auto` to choose the GPU. Returns each function's answer."""
    with cluster.connect("cpu") as db:
        create_walks(db, "walks", 2, 42_000)
        create_walks(db, "shapes", 1, 512, seed=2)
        return {name: call(db, name, "walks", "shapes") for name in CALLS}


@pytest.fixture(scope="module")
def faulty():
    with tempfile.NamedTemporaryFile() as file:
        os.chmod(file.name, 0o666)
        faults = np.memmap(file.name, np.int64, "w+", shape=5)
        with Cluster(EMULATOR, EMULATOR_FAULTS=file.name) as cluster:
            cluster.faults = faults
            cluster.answers = create_work(cluster)
            yield cluster


@pytest.fixture
def faults(faulty):
    with faulty.connect() as db:
        wait_for_gpu(db)
    yield faulty.faults
    faulty.faults[:MEMORY_IN_USE] = 0


def test_a_failure_at_each_gpu_call(faulty, faults):
    with faulty.connect("auto") as auto, faulty.connect("gpu") as gpu:
        errors = 0
        service = faulty.service_pid()
        for number in range(1, 1000):
            faults[CALLS_UNTIL_FAILURE] = number
            name = list(CALLS)[number % len(CALLS)]
            assert call(auto, name, "walks", "shapes") == faulty.answers[name]
            if faults[CALLS_UNTIL_FAILURE] > 0:
                break

            faults[CALLS_UNTIL_FAILURE] = number
            try:
                assert one_row(gpu, "SELECT * FROM sdtw_match('{1,2}', '{3,4}')") == (0, 1, 2)
            except CLEAR_ERRORS as error:
                assert "injected failure" in str(error) or "could not create" in str(error)
                errors += 1
        assert errors > 10
        assert faulty.service_pid() == service


def test_a_gpu_that_fails_to_open_is_tried_again(faulty, faults):
    service = faulty.service_pid()
    faults[CALLS_UNTIL_FAILURE] = 1
    os.kill(service, signal.SIGKILL)
    wait_until(lambda: faulty.service_pid() not in (service, None))
    with faulty.connect("gpu") as db:
        with pytest.raises(CLEAR_ERRORS, match="no GPU can be used"):
            call(db, "sdtw_search", "walks", "shapes")
        wait_for_gpu(db)
        assert call(db, "sdtw_search", "walks", "shapes") == faulty.answers["sdtw_search"]


@pytest.mark.parametrize("name", CALLS)
def test_a_lasting_failure_restarts_the_service(faulty, faults, name):
    with faulty.connect("auto") as db:
        call(db, name, "walks", "shapes")
        service = faulty.service_pid()
        faults[FAILURE_LASTS] = 1
        faults[CALLS_UNTIL_FAILURE] = 8
        assert call(db, name, "walks", "shapes") == faulty.answers[name]
        wait_until(lambda: faulty.service_pid() not in (service, None))
        wait_for_gpu(db)
        assert call(db, name, "walks", "shapes") == faulty.answers[name]
        assert last_search(db)["device"] == "gpu"


def test_out_of_device_memory(faulty, faults):
    with faulty.connect("auto") as db:
        create_table(db, "big", [(1, with_peak(6_000_000, 7, 52))])
        faults[MEMORY_LIMIT] = faults[MEMORY_IN_USE] + 1
        assert search_peaks(db, "big") == [("1", 2, 7, 9)]
        assert last_search(db)["device"] == "cpu"

        faults[MEMORY_LIMIT] = 1 << 20
        db.execute("SET gpusdtw.device = gpu")
        with pytest.raises(psycopg.errors.ExternalRoutineException, match="out of memory"):
            search_peaks(db, "big")


def test_out_of_shared_memory(faulty, faults):
    """A limit on file size stops the service from making a staging buffer for a long row."""
    with faulty.connect("auto") as db:
        create_table(db, "big", [(1, with_peak(6_000_000, 7, 52))])
        with faulty.limited(faulty.service_pid(), "fsize", 20 << 20):
            assert search_peaks(db, "big") == [("1", 2, 7, 9)]
            db.execute("SET gpusdtw.device = gpu")
            with pytest.raises(CLEAR_ERRORS, match="out of shared memory"):
                search_peaks(db, "big")


def test_verify_catches_a_wrong_answer(faulty, faults):
    with faulty.connect("gpu", **{"gpusdtw.verify": "on"}) as db:
        create_table(db, "peak", [(1, with_peak(400, 7, 50))])
        assert search_peaks(db, "peak") == [("1", 0, 7, 9)]
        faults[SPOILS_COPIES] = 1
        with pytest.raises(psycopg.errors.DataCorrupted, match="differ"):
            search_peaks(db, "peak")


def test_verify_catches_a_wrong_join(faulty, faults):
    """The emulator spoils the floats that it copies: here, the upper half of a double."""
    spoiled = np.array([0, 50], np.float32).view(float)[0]
    with faulty.connect("gpu", **{"gpusdtw.verify": "on"}) as db:
        create_points(db, "cloud", np.array([[spoiled], [np.nextafter(spoiled, 0)]] * 100))
        assert one_row(db, "SELECT count(*) FROM epsilon_join('cloud', 1)") == (19900,)
        faults[SPOILS_COPIES] = 1
        with pytest.raises(psycopg.errors.DataCorrupted, match="differ"):
            db.execute("SELECT count(*) FROM epsilon_join('cloud', 1)")


def test_the_service_is_killed_or_stopped_under_load():
    def client(device):
        searches = 0
        with cluster.connect(device) as db:
            while not killing.done() or searches == 0:
                name = chance.choice(list(CALLS))
                with contextlib.suppress(CLEAR_ERRORS if device == "gpu" else ()):
                    assert call(db, name, "walks", "shapes") == answers[name]
                    searches += 1

    def kill():
        for _ in range(KILLS):
            service = wait_until(cluster.service_pid)

            # One that lasts a second comes back at once.
            time.sleep(1.1 + chance.random() / 5)
            os.kill(service, chance.choice([signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM]))
            wait_until(lambda service=service: cluster.service_pid() != service)

    chance = random.Random(1)
    with Cluster(None if REAL_GPU else EMULATOR) as cluster:
        answers = create_work(cluster)
        with concurrent.futures.ThreadPoolExecutor() as threads:
            killing = threads.submit(kill)
            list(threads.map(client, ["auto", "auto", "cpu", "gpu"]))
            killing.result()
        wait_until(lambda: cluster.log().count("gpusdtw service ended") == KILLS)


def test_a_service_that_keeps_dying_waits_longer_each_time():
    with Cluster(EMULATOR) as cluster, cluster.connect() as db:
        db.execute("TABLE gpusdtw_devices")
        for _ in range(4):
            service = wait_until(cluster.service_pid)
            os.kill(service, signal.SIGKILL)
            wait_until(lambda service=service: cluster.service_pid() not in (service, None))
        assert re.findall(r"starts again in (\d+)", cluster.log()) == ["10", "20", "40", "80"]


def test_no_free_worker_slot_counts_as_no_gpu():
    with Cluster(EMULATOR, "max_worker_processes = 0") as cluster:
        answers = create_work(cluster)
        with cluster.connect("auto") as db:
            assert call(db, "sdtw_search", "walks", "shapes") == answers["sdtw_search"]
        with (
            cluster.connect("gpu") as db,
            pytest.raises(CLEAR_ERRORS, match="max_worker_processes"),
        ):
            call(db, "sdtw_search", "walks", "shapes")


def test_a_service_of_another_build_is_never_used():
    with Cluster(EMULATOR) as cluster, cluster.connect("gpu") as gpu, cluster.connect() as auto:
        answers = create_work(cluster)
        wait_for_gpu(gpu)
        (program,) = cluster.root.rglob("gpusdtw_service")
        other = re.sub(rb"gpusdtw-\d", b"gpusdtw-x", program.read_bytes())
        program.unlink()
        program.write_bytes(other)
        program.chmod(0o755)

        # The running service sees that it has been replaced, and frees the GPU.
        wait_until(lambda: cluster.service_pid() is None)
        assert call(auto, "sdtw_search", "walks", "shapes") == answers["sdtw_search"]
        with pytest.raises(CLEAR_ERRORS):
            call(gpu, "sdtw_search", "walks", "shapes")
        assert "another build of gpusdtw has been installed" in cluster.log()
