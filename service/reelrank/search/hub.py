"""Fetch a sentence encoder from the Hugging Face hub or a folder, and check it."""

import shutil
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from reelrank.errors import ConfigError
from reelrank.search.encoder import INSTALL, MODEL, SETTINGS, TOKENIZER, Encoder, Settings

# Quantised ones first: a quarter of the size, and twice as quick on a CPU.
_MODELS = [
    f"{folder}{name}.onnx"
    for name in ("model_quantized", "model_quint8_avx2", "model")
    for folder in ("onnx/", "")
]
_EXAMPLE = "Xenova/all-MiniLM-L6-v2"
# Any encoder finds the first two more alike than the first and the third.
_PROBES = ("A warm wool coat for winter", "A thick jacket for cold weather", "The bank raised its rates")


def _source(name: str) -> tuple[Collection[str], Callable[[str], str | Path]]:
    """The model's files, and how to get one."""
    if (folder := Path(name).expanduser()).is_dir():
        return {path.relative_to(folder).as_posix() for path in folder.rglob("*")}, folder.joinpath
    if folder.is_absolute() or name.startswith("."):
        raise FileNotFoundError("there is no such folder")
    try:
        import huggingface_hub
    except ImportError:
        raise ConfigError(f"the text model {name} needs: {INSTALL}") from None
    return huggingface_hub.list_repo_files(name), lambda file: huggingface_hub.hf_hub_download(name, file)


def _copy(name: str, folder: Path) -> None:
    files, get = _source(name)
    model = next((one for one in _MODELS if one in files), None)
    if model is None or "tokenizer.json" not in files:
        lacking = "tokenizer.json" if model else "onnx/model.onnx or model.onnx"
        raise ConfigError(
            f"the text model {name} has no {lacking}. Choose one in ONNX form, such as {_EXAMPLE}"
        )

    def config(file: str) -> Any:
        return msgspec.json.decode(Path(get(file)).read_bytes()) if file in files else {}

    modes, prompts = (
        config("1_Pooling/config.json"),
        config("config_sentence_transformers.json").get("prompts") or {},
    )
    pooling: Literal["mean", "first", "last"] = (
        "first"
        if modes.get("pooling_mode_cls_token")
        else "last"
        if modes.get("pooling_mode_lasttoken")
        else "mean"
    )
    settings = Settings(
        name, pooling, prompts.get("query", ""), prompts.get("document") or prompts.get("passage", "")
    )
    (folder / SETTINGS).write_bytes(msgspec.json.encode(settings))
    shutil.copyfile(get("tokenizer.json"), folder / TOKENIZER)
    shutil.copyfile(get(model), folder / MODEL)


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__


def fetch(name: str, folder: Path) -> Encoder:
    """Leave the encoder's files in `folder`."""
    # The hub's client, tokenizers and onnxruntime share no narrower class of error.
    try:
        _copy(name, folder)
    except ConfigError:
        raise
    except Exception as error:
        advice = f"Give a name on the Hugging Face hub, such as {_EXAMPLE}, or a folder"
        raise ConfigError(f"cannot fetch the text model {name}: {_cause(error)}. {advice}") from error
    try:
        encoder = Encoder(folder)
        first, alike, other = map(encoder.item, _PROBES)
        if not (first.ndim == 1 and np.dot(first, alike) > np.dot(first, other)):
            raise ValueError("it does not give like sentences like vectors")
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(f"the text model {name} is no sentence encoder: {_cause(error)}") from error
    return encoder
