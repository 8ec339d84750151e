"""When the GPU or the service fails, `auto` still answers, `gpu` says why, and the server stays up."""

import concurrent.futures
import contextlib
import itertools
import os
import random
import re
import signal
import tempfile
import time

import numpy as np
import psycopg
import pytest
from calls import BY_FAMILY, CALLS, call, create_views, create_walks, search_peaks, with_peak
from cluster import EMULATOR, LONG, REAL_GPU, Cluster, wait_for_gpu, wait_until

from bench.tables import create_table, last_search

# The fields of the emulator's Faults.
CALLS_UNTIL_FAILURE, FAILURE_LASTS, MEMORY_LIMIT, SPOILS_COPIES, MEMORY_IN_USE = range(5)

KILLS = int(os.environ.get("GPUSDTW_TEST_KILLS", 3))
SIGNALS = [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM]
CLEAR_ERRORS = (
    psycopg.errors.ExternalRoutineException,
    psycopg.errors.ObjectNotInPrerequisiteState,
)


def create_work(cluster):
    """Just large enough for `auto` to choose the GPU. Returns each function's answer."""
    with cluster.connect("cpu") as db:
        # Matches in noise are short, so the emulator traces them quickly.
        create_table(db, "noise", enumerate(np.random.default_rng(1).normal(0, 200, (2, 42_000))))
        create_views(db, "noise")
        create_walks(db, "shapes", 1, 512, seed=2)
        return {name: call(db, name, "noise", "shapes") for name in CALLS}


def create_spoilable(db, name, length):
    """The emulator spoils each float of 50, and so each double that has one as its upper half."""
    doubles = np.array([0, 50, 0, 51], np.float32).view(float)
    floats = np.random.default_rng(length).integers(48, 53, length)
    create_table(db, name, enumerate([floats, np.resize(doubles, length)]))
    create_views(db, name)


def check_only_auto_answers(cluster, message):
    """Every function answers on the CPU under `auto`, and fails with the message under `gpu`."""
    with cluster.connect("auto") as auto, cluster.connect("gpu") as gpu:
        for name in CALLS:
            assert call(auto, name, "noise", "shapes") == cluster.answers[name], name
            assert last_search(auto)["device"] == "cpu", name
            with pytest.raises(CLEAR_ERRORS, match=message):
                call(gpu, name, "noise", "shapes")

        # A path is traced in the backend. That of a series with itself is the diagonal.
        assert [it[1] for it in call(gpu, "sdtw_path", "shapes", "shapes")] == [
            sum(at * at for at in range(513))
        ]


@pytest.fixture(scope="module")
def faulty():
    with tempfile.NamedTemporaryFile() as file:
        os.chmod(file.name, 0o666)
        faults = np.memmap(file.name, np.int64, "w+", shape=5)
        with Cluster(EMULATOR, EMULATOR_FAULTS=file.name) as cluster:
            cluster.faults = faults
            cluster.answers = create_work(cluster)
            with cluster.connect() as db:
                create_walks(db, "short_walks", 2, 100)
                create_walks(db, "short_shapes", 1, 10, seed=2)
                create_spoilable(db, "spoilable", 400)
                create_spoilable(db, "spoilable_shapes", 300)
            yield cluster


@pytest.fixture
def running_faults(faulty):
    """Of the service that is running."""
    with faulty.connect() as db:
        wait_for_gpu(db)
    yield faulty.faults
    faulty.faults[:MEMORY_IN_USE] = 0


@pytest.fixture
def faults(faulty, request):
    """A new service has no buffers yet, and starts again at once after its first failure."""
    faulty.control("restart")
    return request.getfixturevalue("running_faults")


@pytest.mark.parametrize("name", BY_FAMILY)
def test_a_failure_at_each_gpu_call_is_a_clear_error(faulty, faults, name):
    service = faulty.service_pid()
    errors = 0
    with faulty.connect("cpu") as cpu, faulty.connect("gpu") as gpu:
        expected = call(cpu, name, "short_walks", "short_shapes")
        for number in itertools.count(1):
            faults[CALLS_UNTIL_FAILURE] = number
            try:
                assert call(gpu, name, "short_walks", "short_shapes") == expected
            except CLEAR_ERRORS as error:
                assert re.search("injected failure|could not create", str(error))
                errors += 1
            if faults[CALLS_UNTIL_FAILURE] > 0:
                break
    assert errors > 5
    assert faulty.service_pid() == service


@pytest.mark.parametrize("name", BY_FAMILY)
def test_auto_answers_after_a_failure_at_a_gpu_call(faulty, faults, name):
    """Each try may take the emulator a second, so only the long tests make several."""
    service = faulty.service_pid()
    failures = 0
    with faulty.connect("auto") as db:
        for number in [*range(1, 33), 64, 128] if LONG else [2 + list(CALLS).index(name) % 8]:
            faults[CALLS_UNTIL_FAILURE] = number
            assert call(db, name, "noise", "shapes") == faulty.answers[name]
            if faults[CALLS_UNTIL_FAILURE] > 0:
                break
            failures += 1
    assert failures > 0
    assert faulty.service_pid() == service


def test_a_gpu_that_fails_to_open_is_tried_again(faulty, faults):
    faults[CALLS_UNTIL_FAILURE] = 1
    faulty.control("restart")
    with faulty.connect("auto") as auto, faulty.connect("gpu") as gpu:
        for name in CALLS:
            with pytest.raises(CLEAR_ERRORS, match="no GPU can be used"):
                faults[CALLS_UNTIL_FAILURE] = 1
                call(gpu, name, "noise", "shapes")
            faults[CALLS_UNTIL_FAILURE] = 1
            assert call(auto, name, "noise", "shapes") == faulty.answers[name]
        faults[CALLS_UNTIL_FAILURE] = 0
        wait_for_gpu(gpu)
        assert call(gpu, "sdtw_search", "noise", "shapes") == faulty.answers["sdtw_search"]


@pytest.mark.long
def test_a_runtime_that_failed_to_start_gets_a_new_process_once_that_helps(faulty, faults):
    faults[FAILURE_LASTS] = faults[CALLS_UNTIL_FAILURE] = faults[MEMORY_LIMIT] = 1
    faulty.control("restart")
    with faulty.connect("gpu") as db:
        services = set()
        for pause in (0, 5.1):
            time.sleep(pause)
            with pytest.raises(CLEAR_ERRORS, match="injected failure"):
                call(db, "sdtw_search", "noise", "shapes")
            services.add(faulty.service_pid())
        assert len(services) == 1

        faults[MEMORY_LIMIT] = 0
        wait_for_gpu(db)
        assert call(db, "sdtw_search", "noise", "shapes") == faulty.answers["sdtw_search"]


@pytest.mark.parametrize("name", BY_FAMILY)
def test_a_lasting_failure_restarts_the_service(faulty, faults, name):
    with faulty.connect("auto") as db:
        service = faulty.service_pid()
        faults[FAILURE_LASTS] = 1
        faults[CALLS_UNTIL_FAILURE] = 8
        assert call(db, name, "noise", "shapes") == faulty.answers[name]
        wait_until(lambda: faulty.service_pid() not in (service, None))
        wait_for_gpu(db)
        assert call(db, name, "noise", "shapes") == faulty.answers[name]
        assert last_search(db)["device"] == "gpu"


def test_no_device_memory(faulty, faults):
    faults[MEMORY_LIMIT] = 1
    check_only_auto_answers(faulty, "out of memory|could not create")


def test_too_little_device_memory_for_a_long_row(faulty, faults):
    with faulty.connect("auto") as db:
        create_table(db, "big", [(1, with_peak(6_000_000, 7, 52))])
        faults[MEMORY_LIMIT] = faults[MEMORY_IN_USE] + 1
        assert search_peaks(db, "big") == [("1", 2, 7, 9)]
        assert last_search(db)["device"] == "cpu"

        faults[MEMORY_LIMIT] = 1 << 20
        db.execute("SET gpusdtw.device = gpu")
        with pytest.raises(psycopg.errors.ExternalRoutineException, match="out of memory"):
            search_peaks(db, "big")


def test_no_shared_memory(faulty, faults):
    with faulty.limited(faulty.service_pid(), "fsize", 1 << 18):
        check_only_auto_answers(faulty, "out of shared memory")


def test_too_little_shared_memory_for_a_long_row(faulty, faults):
    """A limit on file size stops the service from making a staging buffer for a long row."""
    with faulty.connect("auto") as db:
        create_table(db, "big", [(1, with_peak(6_000_000, 7, 52))])
        with faulty.limited(faulty.service_pid(), "fsize", 20 << 20):
            assert search_peaks(db, "big") == [("1", 2, 7, 9)]
            db.execute("SET gpusdtw.device = gpu")
            with pytest.raises(CLEAR_ERRORS, match="out of shared memory"):
                search_peaks(db, "big")


@pytest.mark.parametrize("name", CALLS)
def test_verify_catches_a_wrong_answer(faulty, running_faults, name):
    with faulty.connect("gpu", **{"gpusdtw.verify": "on"}) as db:
        assert call(db, name, "spoilable", "spoilable_shapes")
        running_faults[SPOILS_COPIES] = 1
        with pytest.raises(psycopg.errors.DataCorrupted, match="differ"):
            call(db, name, "spoilable", "spoilable_shapes")


def test_the_service_is_killed_or_stopped_under_load():
    def client(device):
        searches = 0
        with cluster.connect(device) as db:
            for name in itertools.cycle(chance.sample(list(CALLS), len(CALLS))):
                if killing.done() and searches > 0:
                    break
                with contextlib.suppress(CLEAR_ERRORS if device == "gpu" else ()):
                    assert call(db, name, "noise", "shapes") == answers[name]
                    searches += 1

    def kill():
        for number in range(KILLS):
            service = wait_until(cluster.service_pid)

            # One that lasts a second comes back at once.
            time.sleep(1.1 + chance.random() / 5)
            os.kill(service, SIGNALS[number % len(SIGNALS)])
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
        cluster.answers = create_work(cluster)
        check_only_auto_answers(cluster, "max_worker_processes")


def test_a_service_of_another_build_is_never_used():
    with Cluster(EMULATOR) as cluster, cluster.connect("gpu") as gpu:
        cluster.answers = create_work(cluster)
        wait_for_gpu(gpu)
        (program,) = cluster.root.rglob("gpusdtw_service")
        other = re.sub(rb"gpusdtw-\d", b"gpusdtw-x", program.read_bytes())
        program.unlink()
        program.write_bytes(other)
        program.chmod(0o755)

        # The running service sees that it has been replaced, and frees the GPU.
        wait_until(lambda: cluster.service_pid() is None)
        check_only_auto_answers(cluster, "no GPU can be used")
        assert "another build of gpusdtw has been installed" in cluster.log()


def test_cached_chunks_are_fetched_when_the_gpu_fails(faulty, faults):
    """Under this work_mem, the series is searched in two sections."""
    statement = """SELECT * FROM sdtw_search_samples(
        (SELECT samples FROM shapes), 'stored_chunks', 'value', 'at', rate => 1, since => '5')"""
    with faulty.connect("cpu", work_mem="64kB") as db:
        db.execute("""
            CREATE TABLE stored_chunks AS SELECT 42000 * id::integer + at AS at, value FROM noise_chunks
        """)
        expected = db.execute(statement).fetchall()
        db.execute("SET gpusdtw.device = auto")
        for _ in range(2):
            assert db.execute(statement).fetchall() == expected
        assert last_search(db)["cache_hits"] >= 6
        faults[FAILURE_LASTS] = faults[CALLS_UNTIL_FAILURE] = 1
        assert db.execute(statement).fetchall() == expected
        assert last_search(db)["device"] == "cpu"
