"""`--device` decides where one run trains."""

import pytest
import torch
from typer.testing import CliRunner

from reelrank.options import DEVICE_VARIABLE
from reelrank_training.cli import app
from reelrank_training.train.process_group import choose_device


@pytest.mark.parametrize("command", [["fit", "absent.csv", "--dry-run"], ["retrain"]])
def test_the_flag_turns_cuda_off_whatever_the_config_says(command, tmp_path, monkeypatch):
    monkeypatch.setenv(DEVICE_VARIABLE, "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert choose_device("auto").type == "cuda"
    assert CliRunner().invoke(app, [*command, "--device", "tpu"]).exit_code == 2
    # Having nothing to train on, it ends just after reading its flags.
    assert CliRunner().invoke(app, [*command, "--home", str(tmp_path), "--device", "cpu"]).exit_code == 1
    assert (choose_device("auto").type, choose_device("cuda").type) == ("cpu", "cpu")
