"""The client's side of a private cluster, which the program in keeper.py runs."""

import os
import subprocess
import sys

import psycopg

from gpusdtw import keeper
from gpusdtw.errors import ExtensionError, LocalError
from gpusdtw.session import Session, version_numbers

VERSIONS = b"""
    SELECT installed_version, default_version FROM pg_catalog.pg_available_extensions WHERE name = 'gpusdtw'
"""


class Keeper:
    """The cluster runs at `address` until `release` is called, or this process ends."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        options = [] if folder is None else [f"--folder={os.fspath(folder)}"]
        self.client = os.getpid()

        # In a session of its own, so that Ctrl-C cancels a search and leaves the server running.
        self.process = subprocess.Popen(
            [sys.executable, "-I", keeper.__file__, *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        assert self.process.stdout is not None
        try:
            host = self.process.stdout.readline().removesuffix("\n")
        except BaseException:
            self.release()
            raise
        if not host:
            raise LocalError(self.release())

        # An empty hostaddr keeps PGHOSTADDR from leading to another server.
        self.address = psycopg.conninfo.make_conninfo(
            host=host, hostaddr="", port=keeper.PORT, user=keeper.ROLE, dbname=keeper.DATABASE
        )

    def release(self) -> str:
        """Gives the keeper's complaint, if it has one. A forked child leaves the cluster running."""
        if os.getpid() != self.client or self.process.returncode is not None:
            return ""
        return self.process.communicate("\n")[1].strip()


def provide_extension(session: Session) -> None:
    """Creates it, or updates it to the version that is installed. Two clients take turns."""
    with session.transaction():
        session.rows(b"SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext('gpusdtw'))")
        ((created, available),) = session.rows(VERSIONS)
        if created is None:
            session.rows(b"CREATE EXTENSION gpusdtw")
        elif version_numbers(created) > version_numbers(available):
            raise ExtensionError(
                f"This folder has gpusdtw {created}, but PostgreSQL has only {available}. Install "
                f"{created} or a later version."
            )
        elif created != available:
            session.rows(b"ALTER EXTENSION gpusdtw UPDATE")
