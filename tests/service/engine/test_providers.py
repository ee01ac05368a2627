"""What onnxruntime is asked for on a GPU. No GPU is needed, and none is tested."""

from unittest.mock import create_autospec

import onnxruntime as ort

from reelrank.engine.graphs import CUDA, Graph


def test_cuda_is_asked_for_full_precision(monkeypatch, tmp_path):
    session = create_autospec(ort.InferenceSession)
    monkeypatch.setattr(ort, "InferenceSession", session)
    Graph(tmp_path / "pair.onnx", CUDA, 1)
    assert session.call_args.kwargs["providers"] == [(CUDA, {"use_tf32": 0})]
