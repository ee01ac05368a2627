"""Build the TypeScript client, and install it as a user would."""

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
    call("make", "typescript", cwd=ROOT)
    call("npm", "pack", "--ignore-scripts", "--pack-destination", folder, cwd=PACKAGE)
    (folder / "package.json").write_text('{"type": "module"}')
    call("npm", "install", "--offline", "--no-audit", *folder.glob("*.tgz"), cwd=folder)
    return folder
