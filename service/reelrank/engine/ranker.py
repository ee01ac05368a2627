"""A version's ranker: one ONNX graph from the features' columns to the score."""

from pathlib import Path

import numpy as np

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest
from reelrank.engine.compiled import Floats
from reelrank.engine.graphs import CPU, Graph

# Rows per run of the graph, which bounds its working memory.
_CHUNK = 4096


class Ranker:
    """A version that has learned none has no `features`, and is scored by the features' priors."""

    def __init__(self, directory: Path, manifest: Manifest) -> None:
        self.features = manifest.ranker.features
        self._graph = Graph(directory / files.RANKER_GRAPH, CPU, 1) if self.features else None

    def scores(self, columns: Floats) -> Floats:
        assert self._graph
        parts = (columns[at : at + _CHUNK] for at in range(0, len(columns), _CHUNK))
        found = [self._graph.run(["score"], {"features": np.ascontiguousarray(part)})[0] for part in parts]
        return found[0] if len(found) == 1 else np.concatenate([np.empty(0, np.float32), *found])
