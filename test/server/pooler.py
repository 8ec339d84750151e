"""pgbouncer in transaction mode, before a throwaway cluster."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from cluster import wait_until

PROGRAM = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"


@contextlib.contextmanager
def pooled(cluster, dbname, size=2):
    """Gives a connection string. The pooler listens only on a socket in the cluster's folder.

    It resets the server's session after each transaction, so nothing that a client leaves there lasts.
    """
    folder = Path(tempfile.mkdtemp(dir=cluster.root))
    (folder / "users").write_text('"postgres" ""\n')
    (folder / "pgbouncer.ini").write_text(f"""
        [databases]
        {dbname} = host={cluster.root} port=5432
        [pgbouncer]
        listen_addr =
        unix_socket_dir = {folder}
        listen_port = 6432
        auth_type = trust
        auth_file = {folder}/users
        pool_mode = transaction
        default_pool_size = {size}
        server_reset_query = DISCARD ALL
        server_reset_query_always = 1
        ignore_startup_parameters = options
    """)
    command = [PROGRAM, "--quiet", folder / "pgbouncer.ini"]
    if os.getuid() == 0:  # it refuses to run as root
        shutil.chown(folder, "nobody")
        command += ["--user", "nobody"]
    with subprocess.Popen(command) as pooler:
        try:
            wait_until(lambda: (folder / ".s.PGSQL.6432").exists() or pooler.poll() is not None)
            yield f"host={folder} port=6432 user=postgres dbname={dbname}"
        finally:
            pooler.terminate()
