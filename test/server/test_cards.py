"""A machine with several cards, of both vendors. Copies of the emulator stand in for their libraries."""

import concurrent.futures
import ctypes
import re
import shutil

import psycopg
import pytest
from calls import FAMILIES, call, create_walks, search_peaks, with_peak
from cluster import EMULATOR, NO_GPU, Cluster, wait_until

from bench.tables import create_table, last_search, one_row

CARDS = {
    "cuda": """
        0000:01:00.0 sm_61 Old
        0000:3B:00.0 sm_90 Twin
        0000:5E:00.0 sm_90 Twin
    """,
    "hip": """
        0000:c1:00.0 gfx1151 Integrated
        0000:c2:00.0 gfx90a:sramecc+:xnack- Large Radeon
        0000:c3:00.0 gfx110 Prefix
    """,
}
FIRST_TWIN, SECOND_TWIN = "Twin at 0000:3b:00.0", "Twin at 0000:5e:00.0"
NAMES = ["Old", FIRST_TWIN, SECOND_TWIN, "Integrated", "Large Radeon", "Prefix"]
NO_KERNELS = "the GPU library has no kernels for this card; build it with "
IN_USE = "SELECT name FROM gpusdtw_devices WHERE device = 'gpu' AND usable"


def contexts(log):
    """The addresses of the cards that got a context, and of those that still have one."""
    events = re.findall(r"emulator: (made|destroyed) a context on (\S+)", log)
    last = {address: event for event, address in events}
    return set(last), {address for address, event in last.items() if event == "made"}


def contexts_of_service(machine):
    return contexts(re.split("gpusdtw service starts again|ready to accept", machine.log())[-1])


def describe_cards(machine, **cards):
    for vendor, lines in cards.items():
        (machine.libraries / f"gpusdtw_{vendor}.so.cards").write_text(lines)


def reload(db, name):
    db.execute("LOAD 'gpusdtw'")
    db.execute(f"ALTER SYSTEM SET gpusdtw.gpu_name = '{name}'")
    db.execute("SELECT pg_reload_conf()")


def choose(machine, name):
    """Returns once the running service has been replaced."""
    with machine.connect() as db:
        db.execute(IN_USE)
        if one_row(db, "SHOW gpusdtw.gpu_name") != (name,):
            moves = machine.log().count("gpusdtw service starts again")
            reload(db, name)
            wait_until(lambda: machine.log().count("gpusdtw service starts again") > moves)


def problems(db):
    return dict(db.execute("SELECT name, problem FROM gpusdtw_devices WHERE device = 'gpu'"))


def why_no_gpu(db):
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="no GPU") as error:
        call(db, "shape", "walks", "shapes")
    return error.value.diag.message_detail


@pytest.fixture(scope="module")
def machine():
    with Cluster(NO_GPU) as machine:
        (service,) = machine.root.rglob("gpusdtw_service")
        machine.libraries = service.parent
        for vendor in CARDS:
            shutil.copy(EMULATOR, machine.libraries / f"gpusdtw_{vendor}.so")
        describe_cards(machine, **CARDS)
        (machine.root / "library.so").unlink()
        del machine.environment["GPUSDTW_BACKEND"]
        machine.control("restart")
        with machine.connect("cpu") as db:
            create_walks(db, "walks", 2, 100)
            create_walks(db, "shapes", 1, 10, seed=2)
            create_table(db, "large", [(1, with_peak(7_000_000, 7, 52))])
        yield machine


def test_every_card_is_listed_and_the_first_that_works_is_used(machine):
    choose(machine, "")
    with machine.connect() as db:
        listed = db.execute("""
            SELECT backend, name, usable, problem, memory_bytes, cache_bytes
            FROM gpusdtw_devices WHERE device = 'gpu'
        """).fetchall()
    assert listed == [
        ("cuda", "Old", False, NO_KERNELS + "CUDA_TARGETS=sm_61", 1 << 32, None),
        ("cuda", FIRST_TWIN, True, None, 1 << 32, 0),
        ("cuda", SECOND_TWIN, False, "another GPU is in use", 1 << 32, None),
        ("hip", "Integrated", False, NO_KERNELS + "HIP_TARGETS=gfx1151", 1 << 32, None),
        ("hip", "Large Radeon", False, "another GPU is in use", 1 << 32, None),
        ("hip", "Prefix", False, NO_KERNELS + "HIP_TARGETS=gfx110", 1 << 32, None),
    ]
    assert contexts_of_service(machine) == ({"0000:01:00.0", "0000:3B:00.0"}, {"0000:3B:00.0"})


@pytest.mark.parametrize(
    ("setting", "name", "address"),
    [
        (SECOND_TWIN, SECOND_TWIN, "0000:5E:00.0"),
        ("twin", FIRST_TWIN, "0000:3B:00.0"),
        ("00000000:5E:00.0", SECOND_TWIN, "0000:5E:00.0"),
        ("Large Radeon", "Large Radeon", "0000:c2:00.0"),
        ("c2:00.0", "Large Radeon", "0000:c2:00.0"),
    ],
)
def test_only_the_named_card_is_touched(machine, setting, name, address):
    choose(machine, setting)
    with machine.connect("gpu") as db:
        assert db.execute(IN_USE).fetchall() == [(name,)]
        assert one_row(db, "SELECT * FROM sdtw_match('{1,2}', '{3,4}')") == (0, 1, 2)
        assert last_search(db)["device_name"] == name
    assert contexts_of_service(machine) == ({address}, {address})


def test_every_kind_of_work_runs_on_the_named_card(machine):
    """Each connection to the service has a new thread, whose current card is card 0."""
    choose(machine, SECOND_TWIN)
    with machine.connect("cpu") as cpu, machine.connect("gpu") as gpu:
        for name, *_ in FAMILIES.values():
            assert call(gpu, name, "walks", "shapes") == call(cpu, name, "walks", "shapes"), name
    assert contexts_of_service(machine) == ({"0000:5E:00.0"}, {"0000:5E:00.0"})


def test_each_function_of_the_library_selects_the_card_in_a_new_thread(tmp_path, capfd):
    """The service also frees and unpins memory from threads that have made no other call."""
    functions = """
        version list_cards open create_device destroy_device device_memory create_joiner
        destroy_joiner create_profiler destroy_profiler pin unpin allocate release is_healthy
    """.split()  # noqa: SIM905
    (tmp_path / "library.so.cards").write_text(CARDS["cuda"])
    entry = ctypes.CDLL(shutil.copy(EMULATOR, tmp_path / "library.so")).gpusdtw_library
    entry.restype = ctypes.POINTER(ctypes.c_void_p)

    def run(name, *arguments, result=ctypes.c_void_p):
        prototype = ctypes.CFUNCTYPE(result, *[ctypes.c_void_p] * len(arguments))
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            return thread.submit(prototype(entry()[functions.index(name)]), *arguments).result()

    assert run("open", 2) is None
    for kind in ("device", "joiner", "profiler"):
        created = run(f"create_{kind}")
        assert created
        run(f"destroy_{kind}", created)
    memory = run("allocate", 64)
    assert memory
    assert run("pin", memory, 64, result=ctypes.c_bool)
    assert run("unpin", memory, result=ctypes.c_bool)
    run("release", memory)
    assert run("is_healthy", result=ctypes.c_bool)
    assert contexts(capfd.readouterr().err) == ({"0000:5E:00.0"}, {"0000:5E:00.0"})


@pytest.mark.parametrize("setting", ["0", "Old at 0000:3b:00.0"])
def test_a_name_that_matches_no_card_lists_them_and_uses_none(machine, setting):
    message = "gpusdtw.gpu_name names none of this machine's GPUs"
    choose(machine, setting)
    with machine.connect("gpu") as db:
        detail = why_no_gpu(db)
        assert detail.startswith(message)
        assert re.findall('"(.*?)"', detail) == NAMES
        assert db.execute(IN_USE).fetchall() == []
        assert problems(db)[FIRST_TWIN] == message
        db.execute("SET gpusdtw.device = auto")
        assert search_peaks(db, "large") == [("1", 2, 7, 9)]
        assert last_search(db)["device"] == "cpu"
    assert contexts_of_service(machine) == (set(), set())


@pytest.mark.parametrize(
    ("name", "target"), [("Old", "CUDA_TARGETS=sm_61"), ("Integrated", "HIP_TARGETS=gfx1151")]
)
def test_a_named_card_without_kernels_names_its_target_and_is_not_replaced(machine, name, target):
    choose(machine, name)
    with machine.connect("gpu") as db:
        assert f'"{name}" ({NO_KERNELS}{target})' in why_no_gpu(db)
        assert problems(db)[FIRST_TWIN] == "gpusdtw.gpu_name names another GPU"
    assert contexts_of_service(machine)[1] == set()
    assert "gpusdtw service ended" not in machine.log()


def test_only_a_reload_that_changes_the_name_restarts_the_service(machine):
    choose(machine, SECOND_TWIN)
    with machine.connect() as db:
        db.execute(IN_USE)
        service = machine.service_pid()
        with machine.configured("gpusdtw.cache_size", "1MB"):
            assert one_row(db, IN_USE) == (SECOND_TWIN,)
        assert machine.service_pid() == service

        db.execute("ALTER SYSTEM RESET gpusdtw.gpu_name")
        db.execute("SELECT pg_reload_conf()")
        wait_until(lambda: db.execute(IN_USE).fetchall() == [(FIRST_TWIN,)])
        assert machine.service_pid() != service


@pytest.mark.parametrize("device", ["auto", "gpu"])
def test_a_search_that_is_running_when_the_name_changes(machine, device):
    on_gpu = "SELECT FROM gpusdtw_progress WHERE device = 'gpu' AND cells_running > 0"
    choose(machine, SECOND_TWIN)
    with (
        machine.connect() as admin,
        machine.connect(device) as db,
        concurrent.futures.ThreadPoolExecutor() as threads,
    ):
        admin.execute(IN_USE)
        search = threads.submit(search_peaks, db, "large")
        wait_until(lambda: admin.execute(on_gpu).fetchall())
        reload(admin, FIRST_TWIN)
        if device == "auto":
            assert search.result() == [("1", 2, 7, 9)]
            assert last_search(db)["device"] == "cpu"
        else:
            with pytest.raises(psycopg.errors.ExternalRoutineException, match="has stopped"):
                search.result()
        wait_until(lambda: db.execute(IN_USE).fetchall() == [(FIRST_TWIN,)])


@pytest.mark.parametrize("fault", ["aborts", pytest.param("hangs", marks=pytest.mark.long)])
def test_the_name_holds_from_the_start_and_a_broken_runtime_spares_the_service(machine, fault):
    choose(machine, SECOND_TWIN)
    describe_cards(machine, hip=f"0000:c1:00.0 {fault} Integrated")
    try:
        machine.control("restart")
        with machine.connect() as db:
            assert one_row(db, IN_USE) == (SECOND_TWIN,)
            assert re.search("crashed.*HIP_TARGETS", problems(db)[None])
        assert "gpusdtw service ended" not in machine.log()
    finally:
        describe_cards(machine, **CARDS)
        machine.control("restart")
