"""Trace the models into the three graphs of `reelrank.bundle.manifest`, and hold those to PyTorch."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from scipy.special import expit
from torch import Tensor, nn

from reelrank.bundle import files
from reelrank.bundle.manifest import Graphs
from reelrank.engine.graphs import CPU, Graph, ItemTables
from reelrank.errors import BundleError
from reelrank_training.arrays import Floats, Ints
from reelrank_training.encoding.examples import Examples
from reelrank_training.models.bags import tensors
from reelrank_training.models.ensemble import Models

OPSET = 18
TOLERANCE = 1e-5
BATCH_SIZES = (1, 2, 1000)
# Every input and output has any number of rows. Those of one letter have the same.
ROWS = {"query_vector": "Q", "query_hidden": "Q", "item_vectors": "T", "item_hidden": "T"}

Part = Callable[..., tuple[Tensor, ...]]


class _Traced(nn.Module):
    """The exporter takes a module, and runs its `forward`."""

    def __init__(self, models: Models, part: Part) -> None:
        super().__init__()
        self.models, self.forward = models, part


def query_feed(examples: Examples) -> dict[str, Ints | Floats]:
    query, window, _ = examples
    return {
        "rows": query.rows.astype(np.int64),
        "weights": query.weights,
        "history": window.items.astype(np.int64),
        "ratings": window.ratings,
    }


def item_feed(examples: Examples) -> dict[str, Ints | Floats]:
    return {"rows": examples.item.rows.astype(np.int64), "weights": examples.item.weights}


def write_graph(
    path: Path, part: nn.Module, tables: Sequence[Tensor], inputs: Mapping[str, Tensor], outputs: list[str]
) -> None:
    """`tables` are traced as inputs and then filled in, so the exporter never meets their size."""
    named_tables, traced = {f"table_{at}": table for at, table in enumerate(tables)}, io.BytesIO()
    with warnings.catch_warnings():
        # It warns that it is deprecated, and of sizes taken as constants, which the parity check covers.
        warnings.simplefilter("ignore")
        # The TorchScript exporter takes a tenth of a second, and the default one several seconds a graph.
        torch.onnx.export(
            part,
            (*tables, *inputs.values()),
            traced,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=[*named_tables, *inputs],
            output_names=outputs,
            dynamic_axes={name: {0: ROWS.get(name, "N")} for name in [*inputs, *outputs]},
        )
    model = onnx.load_from_string(traced.getvalue())
    weights = path.with_name(f"{path.name}.data")
    with weights.open("wb") as file:
        for name, table in named_tables.items():
            model.graph.input.remove(next(node for node in model.graph.input if node.name == name))
            stored = model.graph.initializer.add(name=name, dims=table.shape)
            stored.data_type, stored.data_location = onnx.TensorProto.FLOAT, onnx.TensorProto.EXTERNAL
            place = {"location": weights.name, "offset": file.tell(), "length": table.nbytes}
            for key, value in place.items():
                stored.external_data.add(key=key, value=str(value))
            file.write(table.cpu().contiguous().numpy().data)
    if not tables:
        weights.unlink()
    path.write_bytes(model.SerializeToString())


@torch.no_grad()
def write_graphs(directory: Path, models: Models, examples: Examples) -> Graphs:
    """`examples` are what the models are traced on. A graph traced on one row may serve only one."""
    click, examples = models.click, examples.take(np.zeros(3, int))
    query, item = (
        dict(zip(feed, tensors(feed.values(), click.bias.device), strict=True))
        for feed in (query_feed(examples), item_feed(examples))
    )
    query_tables, item_tables = models.tables()
    shares = (
        *models.query(*query_tables, *query.values())[:2],
        *models.item(*item_tables, *item.values())[:2],
    )
    pair = dict(zip(ROWS, shares, strict=True)) | {"positions": torch.arange(3, device=click.bias.device)}
    outputs = ["vector", "hidden", "terms"]
    write_graph(
        directory / files.QUERY_GRAPH, _Traced(models, models.query), query_tables, query, [*outputs, "pull"]
    )
    write_graph(directory / files.ITEM_GRAPH, _Traced(models, models.item), item_tables, item, outputs)
    write_graph(directory / files.PAIR_GRAPH, _Traced(models, click.pair), (), pair, ["raw", "deep"])
    return Graphs(click.factors + 2, click.bias.item(), click.query_names, click.item_names)


def _by_torch(models: Models, examples: Examples) -> dict[str, Floats]:
    """As training computes them, which is not by the parts that are traced."""
    raw, tower = models.click.predict(examples), models.two_tower
    return {
        "probability": expit(raw),
        "raw": raw,
        "two-tower score": tower.predict(examples).cpu().numpy(),
        "history weight": tower.history_weights(*tensors(examples.window, tower.table.device)).cpu().numpy(),
    }


def _by_onnx(graphs: list[Graph], examples: Examples, run: int, fm_width: int) -> dict[str, Floats]:
    """Each `run` of examples has one query."""
    query_graph, item_graph, pair_graph = graphs
    feed = query_feed(examples.take(slice(None, None, run)))
    vector, hidden, history_weights = query_graph.run(["vector", "hidden", "pull"], feed)
    items = ItemTables(*item_graph.run(["vector", "hidden"], item_feed(examples)))
    (raw,) = items.score(pair_graph, ["raw"], vector, hidden, np.arange(len(items.vectors)))
    return {
        "probability": expit(raw),
        "raw": raw,
        "two-tower score": (vector.repeat(run, 0) * items.vectors)[:, fm_width:].sum(1),
        "history weight": history_weights.repeat(run, 0),
    }


def check_parity(directory: Path, models: Models, examples: Examples) -> float:
    """Return the largest difference, for a query per item, per ten items, and for all items.

    Probabilities are compared as they are, and scores relative to the largest, where that is above 1.
    """
    graphs = [
        Graph(directory / name, CPU, 1) for name in (files.QUERY_GRAPH, files.ITEM_GRAPH, files.PAIR_GRAPH)
    ]
    fm_width, count = models.click.factors + 2, max(BATCH_SIZES)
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
