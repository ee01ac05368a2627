"""Finish a bundle whose graphs are exported, with the code that will serve it."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest
from reelrank.bundle.tables import ItemRecord, UserRecord, write_tables
from reelrank.engine import index
from reelrank.engine.graphs import CPU, Floats, Graph, ItemTables
from reelrank.engine.items import encode_items, item_shares, numeric_table, unknown_features
from reelrank.errors import BundleError

_CHUNK = 8192


def assemble(
    directory: Path,
    manifest: Manifest,
    vocabulary: Mapping[str, int],
    items: Sequence[ItemRecord],
    users: Iterable[tuple[str, UserRecord]],
    neighbours: tuple[NDArray[np.int32], Floats],
    queries: dict[str, Any],
) -> None:
    """Write everything but the graphs and the checksums.

    `items` is the catalogue: trained items first, the most popular first. `neighbours` holds
    catalogue positions and weights, both [P, M], for the first P items; pad with weight 0.
    `queries` is a sample feed of the query graph, to which the index is fitted.
    """
    graph = Graph(directory / files.ITEM_GRAPH, CPU, threads=1)
    # The last row is the item of which nothing is known.
    features = [*(item.features for item in items), {}]
    parts: list[ItemTables] = []
    unknown: list[list[str]] = []
    for start in range(0, len(features), _CHUNK):
        chunk = enumerate(features[start : start + _CHUNK], start)
        encoded = encode_items(manifest.layout.item, chunk, vocabulary)
        parts.append(item_shares(graph, encoded))
        unknown += map(unknown_features, encoded)
    tables = ItemTables(
        np.vstack([part.vectors for part in parts]), np.vstack([part.hidden for part in parts])
    )
    del parts
    if not (np.isfinite(tables.vectors).all() and np.isfinite(tables.hidden).all()):
        raise BundleError("the model's weights are not finite: training diverged. Lower the learning rate.")
    likes = np.array([*(item.likes for item in items), 0], np.float32)
    arrays = {
        files.ITEM_VECTORS: tables.vectors,
        files.ITEM_HIDDEN: tables.hidden,
        files.ITEM_LIKES: likes,
        files.ITEM_NUMBERS: numeric_table(manifest.schema, features),
        files.NEIGHBOURS: neighbours[0].astype(np.int32),
        files.NEIGHBOUR_WEIGHTS: neighbours[1].astype(np.float32),
    }
    with files.writing(directory):
        for name, array in arrays.items():
            np.save(directory / name, np.ascontiguousarray(array), allow_pickle=False)
        write_tables(directory, manifest.schema, vocabulary, items, unknown[:-1], users)
        if len(items) > index.EXHAUSTIVE_ITEMS:
            index.build(directory, manifest, tables, likes[:-1], queries)
        files.write_manifest(directory, manifest)
