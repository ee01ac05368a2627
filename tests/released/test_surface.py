"""Whatever a user of a release could name is still there."""

import subprocess
import sys

import pytest

from reelrank_training.config import Config
from reelrank_training.retrain.settings import Ending
from tests.harness import Server, environment, run
from tests.released.installation import CONFIG, SHOP_CONFIG, SURFACE, Installation
from tests.released.release import SECOND
from tests.released.surface import surface
from tests.synthetic import write_movies


def test_no_route_field_default_flag_variable_metric_or_client_method_is_gone(tmp_path):
    with Installation.unpacked("embedded", tmp_path, SECOND) as shop, shop.serve() as server:
        today = surface(server.url)
    gone = [line for line in SURFACE.read_text().splitlines() if line not in today]
    assert not gone, "\n".join(gone)


@pytest.mark.slow
def test_a_config_with_every_key_fits_through_the_module(tmp_path):
    movies = write_movies(tmp_path, feedback="click")
    command = [sys.executable, "-m", "reelrank_training", *movies.fit_arguments, "--config", CONFIG]
    subprocess.run(command, env=environment(home=tmp_path / "home"), check=True)
    with Server(tmp_path / "home") as server:
        kinds = {feature["name"]: feature["kind"] for feature in server.get("/model")["features"]}
    assert kinds == {"age": "numeric", "year": "numeric", "genres": "list", "device": "categorical"}


@pytest.mark.parametrize(
    "text",
    [
        '[data]\ndate_format = "%d/%m/%Y"\ndecimal = ","',
        *(f'[data]\ntimestamp_unit = "{unit}"' for unit in ("ms", "us", "ns", "spreadsheet")),
        '[model]\nkind = "fm"\noptimizer = "sgd"\ndevice = "auto"',
        '[model]\nkind = "svd"\ndevice = "cuda"',
        pytest.param(SHOP_CONFIG.read_text(), id="shop"),
    ],
)
def test_the_other_config_choices_are_read(text, tmp_path):
    path = tmp_path / "config.toml"
    path.write_text(text)
    read = Config.read(path)
    assert read != Config()


@pytest.mark.slow
def test_exit_codes_keep_their_meaning(tmp_path):
    assert (Ending.DONE, Ending.REJECTED, Ending.GAVE_WAY) == (0, 3, 4)
    for script, *failing in (("reelrank", "models", "rollback"), ("reelrank-train", "retrain")):
        assert run(script, *failing, home=tmp_path, check=False).returncode == 1
        assert run(script, "--no-such-flag", check=False).returncode == 2
