"""Write a graph that is spelt in ONNX's own text syntax."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper, parser
from torch import Tensor

HEADER = '<ir_version: 9, opset_import: ["": 18], producer_name: "reelrank">'
# Smaller constants stay inline: onnxruntime must read shapes and axes while it loads the graph.
EXTERNAL_BYTES = 1024


def _array(constant: Any) -> np.ndarray:
    array = constant.detach().cpu().numpy() if isinstance(constant, Tensor) else np.asarray(constant)
    return array.astype(np.int64 if array.dtype.kind == "i" else np.float32, copy=False)


def write_graph(path: Path, signature: str, body: str, constants: Mapping[str, Any]) -> None:
    """Of `constants`, only those that the body names are kept. Large ones go to a file beside the graph."""
    model = parser.parse_model(f"{HEADER} {path.stem} {signature} {{ {body} }}")
    used = set(re.findall(r"\w+", body))
    model.graph.initializer.extend(
        numpy_helper.from_array(_array(constant), name)
        for name, constant in constants.items()
        if name in used
    )
    weights = path.with_name(f"{path.name}.data")
    onnx.save_model(
        model, path, save_as_external_data=True, location=weights.name, size_threshold=EXTERNAL_BYTES
    )
    if weights.exists():
        # onnx makes it private, and the server may run as another user.
        weights.chmod(path.stat().st_mode)
