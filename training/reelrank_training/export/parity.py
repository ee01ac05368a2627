"""Hold the exported graphs to the PyTorch models."""

from pathlib import Path

import numpy as np
from scipy.special import expit

from reelrank.bundle import files
from reelrank.engine.graphs import CPU, Graph, ItemTables
from reelrank.errors import BundleError
from reelrank_training.arrays import Floats, Ints
from reelrank_training.encoding.examples import Examples
from reelrank_training.models.ensemble import Models

TOLERANCE = 1e-5
BATCH_SIZES = (1, 2, 1000)


def _by_torch(models: Models, examples: Examples) -> dict[str, Floats]:
    raw = models.click.predict(examples)
    wishes, offers = models.taste.vectors(*examples)
    taste = (wishes * offers).sum(1).cpu().numpy()
    return {"probability": expit(raw), "raw": raw, "taste": taste, "pull": models.taste.pull(examples.window)}


def query_feed(examples: Examples) -> dict[str, Ints | Floats]:
    query, window, _ = examples
    return {
        "rows": query.rows.astype(np.int64),
        "weights": query.weights,
        "history": window.items.astype(np.int64),
        "ratings": window.ratings,
    }


def _by_onnx(graphs: list[Graph], examples: Examples, run: int, fm_width: int) -> dict[str, Floats]:
    """Each `run` of examples has one query."""
    query_graph, item_graph, pair_graph = graphs
    feed = query_feed(examples.take(slice(None, None, run)))
    vector, hidden, pull = query_graph.run(["vector", "hidden", "pull"], feed)
    feed = {"rows": examples.item.rows.astype(np.int64), "weights": examples.item.weights}
    items = ItemTables(*item_graph.run(["vector", "hidden"], feed))
    (raw,) = items.score(pair_graph, ["raw"], vector, hidden, np.arange(len(items.vectors)))
    taste = (vector.repeat(run, 0) * items.vectors)[:, fm_width:].sum(1)
    return {"probability": expit(raw), "raw": raw, "taste": taste, "pull": pull.repeat(run, 0)}


def check_parity(directory: Path, models: Models, examples: Examples) -> float:
    """Return the largest difference, for a query per item, per ten items, and for all items.

    Probabilities are compared as they are, and scores relative to the largest, where that is above 1.
    """
    graphs = [
        Graph(directory / name, CPU, 1) for name in (files.QUERY_GRAPH, files.ITEM_GRAPH, files.PAIR_GRAPH)
    ]
    fm_width, count = models.click.table.mean.shape[1] + 1, max(BATCH_SIZES)
    largest = 0.0
    for run in (1, 10, count):
        askers = np.arange(count) // run * run
        inputs = Examples(
            examples.query.take(askers), examples.window.take(askers), examples.item.take(slice(count))
        )
        expected = _by_torch(models, inputs)
        for size in BATCH_SIZES:
            for name, found in _by_onnx(graphs, inputs.take(slice(size)), min(run, size), fm_width).items():
                wanted, scale = expected[name][:size], max(1.0, float(np.abs(expected[name]).max()))
                difference = (
                    float(np.abs(found - wanted).max()) / scale if found.shape == wanted.shape else np.inf
                )
                if not difference <= TOLERANCE:
                    raise BundleError(
                        f"the exported model's {name} differs from PyTorch's by {difference:.1e} "
                        f"at batch size {size}; the limit is {TOLERANCE:.0e}"
                    )
                largest = max(largest, difference)
    return largest
