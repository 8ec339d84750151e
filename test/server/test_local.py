"""gpusdtw.local: a private cluster that loses nothing, and leaves nothing running."""

import fcntl
import os
import select
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from cluster import wait_until

import gpusdtw
from bench.tables import PROJECT
from gpusdtw import command

SECOND_PROCESS = """
import sys, gpusdtw
db = gpusdtw.local(sys.argv[1])
print("open", flush=True)
input()
db.sql("INSERT INTO notes VALUES ('second')")
print("written", flush=True)
input()
"""


@pytest.fixture(scope="module", autouse=True)
def installation(cluster):
    """The shared cluster's copy of PostgreSQL has this build installed."""
    asked = [os.environ.get("PG_CONFIG", "pg_config"), "--bindir"]
    programs = subprocess.check_output(asked, text=True).strip()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PG_CONFIG", f"{cluster.root}{programs}/pg_config")
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Its path is too long for a socket, and unsafe in a shell."""
    folder = tmp_path_factory.mktemp("local") / ("long" * 30) / 'Zoë\'s "lab", $HOME `x` \\ 100%'
    with gpusdtw.local(folder) as db:
        db.sql("CREATE TABLE notes (note text)")
    return folder


def is_stopped(folder):
    """It has shut down cleanly, and none of its processes is left."""
    with open(folder / "server.lock") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return not (folder / "data/postmaster.pid").exists()


def kill(pid):
    """Returns once it is dead."""
    with open(os.pidfd_open(pid)) as process:
        os.kill(pid, signal.SIGKILL)
        select.select([process], [], [])


def notes(db):
    return set(db.sql("DELETE FROM notes RETURNING note")["note"])


def test_a_temporary_cluster_is_private_and_leaves_nothing(monkeypatch, tmp_path):
    (temporary := tmp_path / ("long, " * 20)).mkdir()
    for name, value in {"TMPDIR": temporary, "PGHOSTADDR": "invalid", "PGPORT": 1}.items():
        monkeypatch.setenv(name, str(value))
    with gpusdtw.local() as db:
        assert db.distance([0], [3]) == 3
        assert db.sql("SHOW listen_addresses").iloc[0, 0] == ""
        sockets = Path(db.connection.info.host)
        assert stat.S_IMODE(sockets.stat().st_mode) == 0o700
        assert sockets.parent.stat().st_uid == os.geteuid()
    assert not sockets.parent.exists()
    assert list(temporary.iterdir()) == []


def test_the_command_keeps_its_data(folder, tmp_path, capsys):
    (tmp_path / "7.csv").write_text("1\n2\n3\n4\n5\n6\n7\n")
    (tmp_path / "query.csv").write_text("4\n5\n6\n")
    options = ["--table", "signals", "--local", str(folder)]
    assert command.main(["load", str(tmp_path / "7.csv"), *options]) == 0
    assert is_stopped(folder)
    options += ["--normalization", "none", "-k", "1", "--csv"]
    assert command.main(["search", str(tmp_path / "query.csv"), *options]) == 0
    assert capsys.readouterr().out.endswith("\n7,0.0,4,6\n")


def test_the_last_of_two_processes_stops_the_server_even_if_it_is_killed(folder):
    with subprocess.Popen(
        [sys.executable, "-c", SECOND_PROCESS, folder],
        cwd=PROJECT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as second:
        with gpusdtw.local(folder) as db:
            assert second.stdout.readline() == b"open\n"
            db.sql("INSERT INTO notes VALUES ('first')")
        second.stdin.write(b"\n")
        assert second.stdout.readline() == b"written\n"
        second.kill()
    wait_until(lambda: is_stopped(folder))
    with gpusdtw.local(folder) as db:
        assert notes(db) == {"first", "second"}


@pytest.mark.parametrize("kills_server", [False, True])
def test_a_killed_keeper_or_server_loses_nothing(folder, kills_server):
    with gpusdtw.local(folder) as db:
        db.sql("INSERT INTO notes VALUES ('kept')")
        db.sql("TABLE gpusdtw_devices")  # this starts the service
        sockets = Path(db.connection.info.host).parent
        server = int((folder / "data/postmaster.pid").read_text().split()[0])
        keeper = int(Path(f"/proc/{server}/stat").read_text().split()[3])
        for pid in [keeper] + [server] * kills_server:
            kill(pid)
    with gpusdtw.local(folder) as db:
        assert notes(db) == {"kept"}
    assert is_stopped(folder)
    shutil.rmtree(sockets, ignore_errors=True)


def test_a_connection_that_is_dropped_stops_the_server(folder):
    connection = gpusdtw.local(folder).connection
    assert connection.execute("SELECT 1").fetchone() == (1,)
    connection.close()
    del connection
    assert is_stopped(folder)


def test_an_earlier_extension_is_updated_and_a_later_one_refused(folder):
    version = "SELECT extversion FROM pg_extension WHERE extname = 'gpusdtw'"
    with gpusdtw.local(folder) as db:
        db.sql("DROP EXTENSION gpusdtw CASCADE; CREATE EXTENSION gpusdtw VERSION '0.2.0'")
        gpusdtw.local(folder).close()
        assert db.sql(version).iloc[0, 0] == gpusdtw.__version__

        relabel = "UPDATE pg_extension SET extversion = %s WHERE extname = 'gpusdtw'"
        db.sql(relabel, ["10.0.0"])
        with pytest.raises(gpusdtw.ExtensionError, match=r"Install 10\.0\.0 or a later"):
            gpusdtw.local(folder)
        db.sql(relabel, [gpusdtw.__version__])
    assert is_stopped(folder)


def test_a_server_that_cannot_start_says_why(folder):
    settings = folder / "data/postgresql.auto.conf"
    settings.write_text("work_mem = plenty\n")
    with pytest.raises(gpusdtw.LocalError, match=r'"work_mem": "plenty"'):
        gpusdtw.local(folder)
    settings.write_text("")


@pytest.mark.parametrize(
    ("files", "name", "message"),
    [
        (["thesis.txt"], ".", "holds something else"),
        (["thesis.txt"], "thesis.txt", "holds something else"),
        (["data/PG_VERSION"], ".", "holds something else"),
        (["gpusdtw.lock", "data/PG_VERSION"], ".", "made with PostgreSQL 14.*pg_dump"),
        ([], "two\nlines", "line break"),
    ],
)
def test_a_folder_that_cannot_be_used_is_left_alone(tmp_path, files, name, message):
    def state():
        return {path: path.stat().st_ctime_ns for path in [tmp_path, *tmp_path.rglob("*")]}

    for file in map(tmp_path.joinpath, files):
        file.parent.mkdir(exist_ok=True)
        file.write_text("14\n")
    before = state()
    with pytest.raises(gpusdtw.LocalError, match=message):
        gpusdtw.local(tmp_path / name)
    assert state() == before


def test_what_is_missing_comes_with_the_line_that_installs_it(tmp_path, monkeypatch):
    pg_config = tmp_path / "pg_config"
    pg_config.write_text(f"#!/bin/sh\nprintf '%s\\n' {tmp_path} {tmp_path} 'PostgreSQL 17.2'\n")
    pg_config.chmod(0o755)
    monkeypatch.setenv("PG_CONFIG", str(pg_config))
    with pytest.raises(gpusdtw.LocalError, match=r"No PostgreSQL.*apt install .*postgresql"):
        gpusdtw.local(tmp_path / "lab")
    (tmp_path / "postgres").touch()
    with pytest.raises(gpusdtw.LocalError, match=f"17 .*sudo make PG_CONFIG={pg_config} install"):
        gpusdtw.local(tmp_path / "lab")
    assert not (tmp_path / "lab").exists()
