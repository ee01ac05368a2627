"""A real PostgreSQL server, on a free port of this machine."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from adbc_driver_postgresql import dbapi

from tests.deploy.tools import tool
from tests.harness import free_port, wait_until


class Database:
    def __init__(self, port):
        self.address = f"127.0.0.1:{port}/postgres"

    def url(self, table, user="reader"):
        return f"postgresql://{user}@{self.address}#{table}"

    def connect(self):
        return dbapi.connect(f"postgresql://admin@{self.address}", autocommit=True)

    def accepts(self):
        try:
            self.connect().close()
        except dbapi.Error:
            return False
        return True


@contextmanager
def running_database():
    """`admin` needs no password, and every other user does."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs = Path(debian[-1] if debian else tool("initdb")).resolve().parent
    with tempfile.TemporaryDirectory() as folder:
        # PostgreSQL refuses to run as root.
        options = {
            "user": "nobody" if os.getuid() == 0 else None,
            "cwd": folder,
            "stdout": subprocess.DEVNULL,
        }
        shutil.chown(folder, options["user"] or os.getuid())
        subprocess.run([programs / "initdb", "-U", "admin", "-A", "trust", "-N", "."], check=True, **options)
        Path(folder, "pg_hba.conf").write_text("host all admin all trust\nhost all all all scram-sha-256\n")
        database = Database(port := free_port())
        command = [programs / "postgres", "-D", ".", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as server:
            try:
                wait_until(database.accepts)
                yield database
            finally:
                server.send_signal(signal.SIGQUIT)
