"""A bundle's files for search and for similar items. They depend on no trained model."""

from collections.abc import Callable
from pathlib import Path

from reelrank.search.build import write_search
from reelrank.search.documents import Item, fields_of, sentence
from reelrank.search.field_weights import write_weights
from reelrank.search.item_search import ItemSearch
from reelrank.search.meanings import write_meanings
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.records import feature_values
from reelrank_training.models.likeness import Likes, learn_field_weights

ENCODING = "encoding texts"


def write_search_files(
    folder: Path,
    corpus: Corpus,
    seed: int,
    text_model: str | None,
    earlier: Path | None,
    on_round: Callable[[str, int, int], None],
) -> None:
    """`earlier` is the bundle of the version that is being retrained."""
    features, log = corpus.schema.on("item"), corpus.log
    items = list(map(Item, corpus.items["title"].to_pylist(), feature_values(corpus.items, features)))
    fields = fields_of(features)
    if text_model:
        texts = [sentence(fields, item) for item in items]
        write_meanings(
            folder, text_model, texts, earlier, lambda done, total: on_round(ENCODING, done, total)
        )
    write_search(folder, fields, items)
    search, liked = ItemSearch(folder, features, len(items), items.__getitem__), log.liking > 0
    write_weights(
        folder, learn_field_weights(search, Likes(log.user[liked], log.item[liked], log.time[liked]), seed)
    )
