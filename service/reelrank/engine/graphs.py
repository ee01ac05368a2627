"""The onnxruntime sessions of a version. `bundle.manifest` describes their interface."""

from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Literal

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.engine.compiled import Floats, Positions
from reelrank.errors import BundleError, ConfigError
from reelrank.features.encoder import Encoded

Provider = Literal["auto", "cpu", "cuda"]

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# Until this share of a device's rows is outdated, a request that needs one brings its own rows.
_OUTDATED_SHARE = 0.02


class Graph:
    def __init__(self, path: Path, provider: str, threads: int) -> None:
        options = ort.SessionOptions()
        # Left alone, onnxruntime starts a spinning thread per core, whatever the CPU affinity.
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Memory plans are cached per input shape, and every request has another.
        options.enable_mem_pattern = False
        options.log_severity_level = 3
        # TF32, CUDA's default, keeps three digits: fewer than the export's parity check asks for.
        chosen = (provider, {"use_tf32": 0} if provider == CUDA else {})
        try:
            self.session = ort.InferenceSession(str(path), options, providers=[chosen])
        # onnxruntime's error classes share no base of their own.
        except Exception as error:
            raise BundleError(f"bundle {path.parent.name}: {path.name} does not load: {error}") from error
        self.session.disable_fallback()
        self.provider: str = self.session.get_providers()[0]
        self.inputs: list[str] = [node.name for node in self.session.get_inputs()]

    def run(self, outputs: Sequence[str], feed: Mapping[str, NDArray[np.number]]) -> list[Floats]:
        results: list[Floats] = self.session.run(outputs, {name: feed[name] for name in self.inputs})
        return results


def _open_pair_graph(directory: Path, provider: Provider, threads: int) -> Graph:
    """Only this graph's work grows with the candidates, so only it goes to the GPU."""
    path = directory / files.PAIR_GRAPH
    if provider != "cpu" and CUDA in ort.get_available_providers():
        ort.preload_dlls()
        graph = Graph(path, CUDA, threads)
        # Without a usable GPU, onnxruntime only warns and takes the CPU.
        if graph.provider == CUDA:
            return graph
    if provider == "cuda":
        raise ConfigError(
            "--provider cuda: CUDA is not available. It needs an NVIDIA GPU, and onnxruntime-gpu "
            "installed in place of onnxruntime. Or use --provider cpu."
        )
    return Graph(path, CPU, threads)


class Model:
    def __init__(self, directory: Path, provider: Provider = "cpu", threads: int = 1) -> None:
        self.pair_graph = _open_pair_graph(directory, provider, threads)
        self.item_graph = Graph(directory / files.ITEM_GRAPH, CPU, 1)
        self.query_graph = Graph(directory / files.QUERY_GRAPH, CPU, 1)


def slots(encoded: Sequence[Encoded]) -> dict[str, Positions | Floats]:
    return {
        "rows": np.array([one.rows for one in encoded], np.int64),
        "weights": np.array([one.weights for one in encoded], np.float32),
    }


class ItemTables:
    """Items' shares of the model, as the pair graph takes them."""

    def __init__(self, vectors: Floats, hidden: Floats) -> None:
        self.vectors = vectors
        self.hidden = hidden

    def changed(self, vectors: Floats, hidden: Floats, positions: Sequence[int]) -> "ItemTables":
        """These tables once the rows at `positions` have changed, or were added."""
        return ItemTables(vectors, hidden)

    def score(
        self, graph: Graph, outputs: Sequence[str], vector: Floats, hidden: Floats, positions: Positions
    ) -> list[Floats]:
        feed: dict[str, Positions | Floats] = {
            "query_vector": vector,
            "query_hidden": hidden,
            "item_vectors": self.vectors,
            "item_hidden": self.hidden,
            "positions": positions,
        }
        return graph.run(outputs, feed)


class DeviceItemTables(ItemTables):
    """Tables that stay on a device, so that a request moves only its query, positions and scores."""

    def __init__(self, vectors: Floats, hidden: Floats, device: str) -> None:
        super().__init__(vectors, hidden)
        self._device = device
        # The rows that the device lacks, or holds in an earlier state.
        self._outdated = np.zeros(len(vectors), bool)
        self._resident = {
            "item_vectors": ort.OrtValue.ortvalue_from_numpy(vectors, device, 0),
            "item_hidden": ort.OrtValue.ortvalue_from_numpy(hidden, device, 0),
        }

    def changed(self, vectors: Floats, hidden: Floats, positions: Sequence[int]) -> ItemTables:
        outdated = np.pad(self._outdated, (0, len(vectors) - len(self._outdated)))
        outdated[positions] = True
        if outdated.mean() > _OUTDATED_SHARE:
            return DeviceItemTables(vectors, hidden, self._device)
        tables = copy(self)
        tables.vectors, tables.hidden, tables._outdated = vectors, hidden, outdated
        return tables

    def score(
        self, graph: Graph, outputs: Sequence[str], vector: Floats, hidden: Floats, positions: Positions
    ) -> list[Floats]:
        if self._outdated[positions].any():
            asked = ItemTables(self.vectors[positions], self.hidden[positions])
            return asked.score(graph, outputs, vector, hidden, np.arange(len(positions)))
        moving = {"query_vector": vector, "query_hidden": hidden, "positions": positions}
        binding = graph.session.io_binding()
        for name in graph.inputs:
            if name in self._resident:
                binding.bind_ortvalue_input(name, self._resident[name])
            else:
                binding.bind_cpu_input(name, moving[name])
        for name in outputs:
            binding.bind_output(name, "cpu")
        graph.session.run_with_iobinding(binding)
        results: list[Floats] = binding.copy_outputs_to_cpu()
        return results
