"""A program that keeps a private PostgreSQL cluster running for as long as its client wants it.

usage: keeper.py [--folder FOLDER] [COMMAND...]

Without a folder the cluster is temporary. With a command, it runs that with PGHOST set. Otherwise
it prints the socket's directory, and waits for a line or for the end of its input. So the server
stops even if the client is killed. The keepers of one folder share its server, and the last stops it.

It imports only the standard library, because `make demo` runs it with nothing installed.
"""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import glob
import os
import pwd
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

PORT = 5432  # it only names the socket
ROLE = DATABASE = "postgres"
POLL_SECONDS = 0.01
PATIENCE_SECONDS = 60

# The system releases these locks when a process dies, so none is ever stale.
TURN = "gpusdtw.lock"  # held while a keeper starts or stops the server; it also marks the folder
CLIENTS = "clients.lock"  # shared by the keepers
SERVER = "server.lock"  # inherited by the server's processes; it holds the postmaster's pid

# A socket's path has at most 107 bytes, and libpq and the server split its directory at commas.
FIT_FOR_SOCKETS = re.compile(r"/[\w/.-]{0,60}", re.ASCII)


class Refusal(Exception):
    """The message names the way out."""


class Installation(NamedTuple):
    pg_config: str
    programs: Path
    major: str
    has_extension: bool


def installations() -> Iterator[Installation]:
    """The one that PG_CONFIG names, or else those of Python's environment, PATH and the system."""
    system = glob.glob("/usr/lib/postgresql/*/bin/pg_config") + glob.glob(
        "/usr/pgsql-*/bin/pg_config"
    )
    usual = [f"{sys.prefix}/bin/pg_config", "pg_config", *sorted(system, reverse=True)]
    named = os.environ.get("PG_CONFIG")
    for pg_config in filter(None, map(shutil.which, [named] if named else usual)):
        asked = subprocess.run(
            [pg_config, "--bindir", "--sharedir", "--version"], capture_output=True, text=True
        )
        found = re.fullmatch(r"(.+)\n(.+)\n\D*(\d+).*\n", asked.stdout)
        if found and os.path.exists(f"{found[1]}/postgres"):
            has_extension = os.path.exists(f"{found[2]}/extension/gpusdtw.control")
            yield Installation(pg_config, Path(found[1]), found[3], has_extension)


def find_programs(folder: Path) -> Path:
    """Of a PostgreSQL that has the extension, and that can open what the folder holds."""
    version = folder / "data/PG_VERSION"
    major = version.read_text().strip() if version.exists() else None
    seen = []
    for each in installations():
        if each.has_extension and major in (None, each.major):
            return each.programs
        seen.append(each)

    other = next((each for each in seen if each.has_extension), None)
    if other:
        raise Refusal(
            f"{folder} was made with PostgreSQL {major}, but gpusdtw is installed in PostgreSQL "
            f"{other.major}. Install it in {major} too, and name that one's pg_config in PG_CONFIG. "
            f"You can then move the data to a new folder with pg_dump."
        )
    fit = next((each for each in seen if major in (None, each.major)), None)
    if fit:
        make = f"make PG_CONFIG={fit.pg_config}"
        raise Refusal(
            f"PostgreSQL {fit.major} does not have the extension. To install it, run this in "
            f"gpusdtw's source folder: {make} && sudo {make} install"
        )
    named = os.environ.get("PG_CONFIG")
    packages = (
        f"postgresql-{major} postgresql-server-dev-{major}"
        if major
        else "postgresql postgresql-server-dev-all"
    )
    raise Refusal(
        f"No PostgreSQL {major or 'server'} was found"
        + (f" through PG_CONFIG, which is {named}" if named else "")
        + ". To install it and the extension on Debian or Ubuntu, run this in gpusdtw's source "
        f"folder: sudo apt install gcc make {packages} && make && sudo make install"
    )


def check_folder(folder: Path) -> None:
    if "\n" in str(folder) or "\r" in str(folder):
        raise Refusal("PostgreSQL cannot use a folder with a line break in its path. Name another.")
    if not folder.exists():
        return
    names = os.listdir(folder) if folder.is_dir() else [folder.name]
    if names and TURN not in names:
        raise Refusal(f"{folder} holds something else. Name a new or an empty folder.")
    if folder.stat().st_uid != os.geteuid():
        raise Refusal(f"{folder} belongs to another user. Open it as that user, or name another.")


class Account:
    """The one that the server runs as: ours, or `nobody` if we are root, which the server refuses.

    As `nobody` it keeps root's right to enter folders. So it can use what is in root's home, and
    its own files lie in folders that are closed to the other processes of `nobody`. Where the system
    cannot pass that right on, those folders let anyone through to the files, which are still private.
    """

    def __init__(self) -> None:
        self.prefix: list[str] = []
        self.owner = (-1, -1)
        self.folder_mode = 0o700
        if os.geteuid() != 0:
            return
        nobody = pwd.getpwnam("nobody")
        self.owner = (nobody.pw_uid, nobody.pw_gid)

        # An AMD card belongs to a group of its own.
        cards = glob.glob("/dev/kfd") + glob.glob("/dev/dri/renderD*")
        groups = {nobody.pw_gid, *(os.stat(card).st_gid for card in cards)} - {0}
        self.prefix = ["setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}"]
        self.prefix.append(f"--groups={','.join(map(str, groups))}")

        # Docker grants only the second, which is the wider.
        for right in ("dac_read_search", "dac_override"):
            keeping = [f"--inh-caps=-all,+{right}", f"--ambient-caps=+{right}"]
            keeping.append("--securebits=+no_setuid_fixup")
            with tempfile.TemporaryDirectory() as closed:
                trial = [*self.prefix, *keeping, "test", "-x", closed]
                if subprocess.run(trial, capture_output=True).returncode == 0:
                    self.prefix += keeping
                    return
        self.folder_mode = 0o711

    def make_folder(self, path: Path) -> None:
        path.parent.chmod(self.folder_mode)
        path.mkdir(0o700)
        os.chown(path, *self.owner)


def try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class Cluster:
    def __init__(self, folder: Path, is_temporary: bool) -> None:
        check_folder(folder)
        self.programs = find_programs(folder)
        self.account = Account()
        self.folder, self.data, self.log = folder, folder / "data", folder / "log"
        self.is_temporary = is_temporary
        folder.mkdir(0o700, parents=True, exist_ok=True)
        folder.chmod(self.account.folder_mode)

    def open(self, name: str) -> IO[str]:
        descriptor = os.open(self.folder / name, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        return open(descriptor, "r+", errors="replace")

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        with self.open(TURN) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    @contextlib.contextmanager
    def running(self) -> Iterator[str]:
        """Gives the socket's directory."""
        try:
            with contextlib.ExitStack() as using:
                with self.turn():
                    fcntl.flock(using.enter_context(self.open(CLIENTS)), fcntl.LOCK_SH)
                    host = self.join_or_start()
                yield host
        finally:
            with self.turn(), self.open(CLIENTS) as clients:
                if try_lock(clients):
                    self.stop()

    def pid_file(self) -> list[str]:
        """Its lines, if it is that of the last server that a keeper started."""
        with contextlib.suppress(FileNotFoundError), self.open(SERVER) as record:
            lines = (self.data / "postmaster.pid").read_text(errors="replace").split("\n")
            if lines[0] == record.read():
                return lines
        return []

    def listening_at(self) -> str | None:
        lines = self.pid_file()
        if len(lines) < 8 or lines[7].strip() != "ready":
            return None
        with socket.socket(socket.AF_UNIX) as probe:
            return None if probe.connect_ex(f"{lines[4]}/.s.PGSQL.{PORT}") else lines[4]

    def join_or_start(self) -> str:
        """Waits while the processes of a server that was stopped or killed come to their end."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        with self.open(SERVER) as lock:
            while not try_lock(lock):
                if host := self.listening_at():
                    return host
                if time.monotonic() > deadline:
                    raise Refusal(
                        f"{self.folder} is in use by a server that cannot be reached from here, as "
                        "on another machine or in a container. Close it there first."
                    )
                time.sleep(POLL_SECONDS)
            if not self.data.exists():
                self.create(lock)
            return self.start(lock)

    def launch(self, lock: IO[str], program: str, *arguments: object) -> subprocess.Popen[bytes]:
        """The program holds the lock and writes its pid there. Ctrl-C and PG variables do not reach it."""
        environment = {name: text for name, text in os.environ.items() if name[:2] != "PG"}
        lock.truncate(0)
        with self.open(self.log.name) as log:
            return subprocess.Popen(
                [*self.account.prefix, self.programs / program, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env=environment | {"LC_ALL": "C"},
                pass_fds=[lock.fileno()],
                preexec_fn=lambda: os.write(lock.fileno(), b"%d" % os.getpid()),
                start_new_session=True,
            )

    def failure(self, program: str) -> Refusal:
        lines = self.log.read_text(errors="replace").splitlines()[-10:]
        return Refusal("\n".join([f"{program} failed. {self.log} ends with:", *lines]))

    def create(self, lock: IO[str]) -> None:
        """The data directory gets its name once it is whole, so a kill leaves no half of one."""
        draft = self.folder / "unfinished"
        shutil.rmtree(draft, ignore_errors=True)
        self.account.make_folder(draft)
        options = ["--auth-local=trust", "--auth-host=reject", "--no-instructions", "-k"]
        options += ["--no-sync"] * self.is_temporary
        if self.launch(lock, "initdb", *options, "-U", ROLE, "-E", "UTF8", "-D", draft).wait():
            raise self.failure("initdb")

        # The defaults would leave all but 8 cores idle.
        workers = (os.cpu_count() or 1) + 8
        with open(draft / "postgresql.conf", "a") as settings:
            settings.write(f"max_worker_processes = {workers}\nmax_parallel_workers = {workers}\n")
            settings.write("listen_addresses = ''\n" + "fsync = off\n" * self.is_temporary)
        draft.rename(self.data)
        descriptor = os.open(self.folder, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)

    def start(self, lock: IO[str]) -> str:
        # That server is dead, since we hold its lock, but another process may have its pid by now.
        if self.pid_file():
            (self.data / "postmaster.pid").unlink()

        usual = tempfile.gettempdir()
        parent = usual if FIT_FOR_SOCKETS.fullmatch(usual) else "/tmp"
        sockets = Path(tempfile.mkdtemp(prefix="gpusdtw-", dir=parent), "socket")
        self.account.make_folder(sockets)
        server = self.launch(lock, "postgres", "-D", self.data, "-k", sockets, "-p", PORT, "-h", "")
        while not self.listening_at():
            if server.poll() is not None:
                shutil.rmtree(sockets.parent)
                raise self.failure("PostgreSQL")
            time.sleep(POLL_SECONDS)
        return str(sockets)

    def stop(self) -> None:
        """A fast shutdown, which rolls back open transactions and writes a checkpoint."""
        if not (host := self.listening_at()):
            return
        os.kill(int(self.pid_file()[0]), signal.SIGINT)
        with self.open(SERVER) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
        with contextlib.suppress(OSError):
            os.rmdir(host)
            os.rmdir(os.path.dirname(host))


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--folder")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda number, _: sys.exit(128 + number))

    with contextlib.ExitStack() as stack:
        is_temporary = arguments.folder is None
        folder = arguments.folder
        if is_temporary:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="gpusdtw-"))
        cluster = Cluster(Path(folder).expanduser().resolve(), is_temporary)
        host = stack.enter_context(cluster.running())
        if arguments.command:
            for name in ("PGHOSTADDR", "PGSERVICE"):
                os.environ.pop(name, None)
            os.environ.update(PGHOST=host, PGPORT=str(PORT), PGUSER=ROLE, PGDATABASE=DATABASE)
            os.environ["PATH"] = os.pathsep.join([str(cluster.programs), *os.get_exec_path()])
            return subprocess.call(arguments.command)
        print(host, flush=True)
        sys.stdin.readline()
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Refusal, OSError) as error:
        sys.exit(str(error))
