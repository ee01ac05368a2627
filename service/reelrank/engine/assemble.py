"""Finish a bundle whose graphs are exported, with the code that will serve it."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest
from reelrank.bundle.tables import ItemRecord, UserRecord, write_tables
from reelrank.engine import index
from reelrank.engine.content import content_vectors
from reelrank.engine.graphs import CPU, Graph, ItemTables
from reelrank.engine.items import attribute_values, encode_items, item_shares, numeric_table, unknown_features
from reelrank.errors import BundleError

_CHUNK = 8192


def assemble(
    directory: Path,
    manifest: Manifest,
    vocabulary: Mapping[str, int],
    items: Sequence[ItemRecord],
    users: Iterable[tuple[str, UserRecord]],
    fitted: Mapping[str, NDArray[np.generic]],
) -> None:
    """Write everything but the graphs and the checksums.

    `items` is the catalogue: trained items first, the most popular first. `fitted` holds the arrays
    that the live state and the features read, by file name.
    """
    graph = Graph(directory / files.ITEM_GRAPH, CPU, threads=1)
    # The last row is the item of which nothing is known.
    features = [*(item.features for item in items), {}]
    parts: list[ItemTables] = []
    unknown: list[list[str]] = []
    contents: list[NDArray[np.float32]] = []
    titles = [*(item.title for item in items), ""]
    for start in range(0, len(features), _CHUNK):
        chunk = enumerate(features[start : start + _CHUNK], start)
        encoded = encode_items(manifest.layout.item, chunk, vocabulary)
        parts.append(item_shares(graph, encoded))
        unknown += map(unknown_features, encoded)
        contents.append(content_vectors(manifest.layout, fitted, encoded, titles[start : start + _CHUNK]))
    tables = ItemTables(
        np.vstack([part.vectors for part in parts]), np.vstack([part.hidden for part in parts])
    )
    content = np.vstack(contents)
    del parts, contents
    if not (np.isfinite(tables.vectors).all() and np.isfinite(tables.hidden).all()):
        raise BundleError("the model's weights are not finite: training diverged. Lower the learning rate.")
    arrays: dict[str, NDArray[np.generic]] = {
        files.ITEM_VECTORS: tables.vectors,
        files.ITEM_HIDDEN: tables.hidden,
        files.CONTENT_VECTORS: content,
        files.ITEM_NUMBERS: numeric_table(manifest.schema, features),
    }
    with files.writing(directory):
        files.write_arrays(directory, {**arrays, **fitted})
        write_tables(directory, manifest.schema, vocabulary, items, unknown[:-1], users)
        files.write_manifest(directory, manifest)
        if manifest.schema.attributes:
            files.write_attributes(directory, attribute_values(manifest.schema, items))
        index.write(directory / files.TASTE_INDEX, tables.vectors[:, manifest.graphs.fm_width :])
        index.write(directory / files.CONTENT_INDEX, content)
