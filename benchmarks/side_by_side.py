"""One measurement on the first release and on today's code, each with a fresh home of the same model."""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from tests.released.installation import Installation
from tests.released.release import FIRST, as_released, unpack_release

Figures = dict[str, float]


def _measured(measure: Callable[[Path], Figures], released: bool) -> Figures:
    with tempfile.TemporaryDirectory() as scratch:
        home = Installation.unpacked("embedded", Path(scratch)).home
        for path in [home / "models/archive", home / "models/erased"]:
            shutil.rmtree(path)
        for file in home.glob("store.sqlite*"):
            file.unlink()
        with as_released(unpack_release(Path(scratch))) if released else nullcontext():
            return measure(home)


def compare(measure: Callable[[Path], Figures], today_only: bool = False) -> None:
    """Print a table. `measure` gets the home."""
    today = _measured(measure, released=False)
    then = dict.fromkeys(today, float("nan")) if today_only else _measured(measure, released=True)
    print(f"| Measure | {FIRST} | Today | Ratio |\n| --- | --- | --- | --- |")
    for name, now in today.items():
        ratio = f"{then[name] / now:.1f}" if now else ""
        print(f"| {name} | {then[name]:,.1f} | {now:,.1f} | {ratio} |")
