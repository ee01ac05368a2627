"""Build the TypeScript client, and install it as a user would."""

import fcntl
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "clients" / "typescript"


def call(*command, cwd, **options):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install_packed(folder):
    """It also leaves the built files that the example storefront serves."""
    with (PACKAGE / "package.json").open() as lock:
        # Another test process may be building it too.
        fcntl.flock(lock, fcntl.LOCK_EX)
        call("make", "typescript", cwd=ROOT)
    call("npm", "pack", "--ignore-scripts", "--pack-destination", folder, cwd=PACKAGE)
    (folder / "package.json").write_text('{"type": "module"}')
    call("npm", "install", "--offline", "--no-audit", *folder.glob("*.tgz"), cwd=folder)
    return folder
