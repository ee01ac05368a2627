"""The inverted index, in tantivy. It proposes items, which `terms.py` then scores.

The bundle's items are in one part, which is mapped and never written. Items that changed since are in a
second part, in memory. Queries are built from terms and never parsed, so no text is syntax.
"""

import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tantivy
from tantivy import Occur, Query

from reelrank.search.arrays import Floats, Mask, Positions, among
from reelrank.search.documents import Document

# Field names, and the names of the two indexes' folders.
_POSITION, _TERMS, _TITLE, _EXACT, _KEYS, _SHORTER = "position", "terms", "title", "exact", "keys", "shorter"
_WORD, ITEMS, SPELLINGS = "word", "items", "spellings"
_ITEM_SCHEMA = (
    tantivy.SchemaBuilder()
    .add_unsigned_field(_POSITION, indexed=True, fast=True)
    .add_text_field(_TERMS, tokenizer_name="whitespace", index_option="freq")
    .add_text_field(_TITLE, tokenizer_name="whitespace", index_option="freq")
    .add_text_field(_EXACT, tokenizer_name="raw", index_option="basic")
    .add_text_field(_KEYS, tokenizer_name="whitespace", index_option="basic")
    .add_text_field(_SHORTER, tokenizer_name="whitespace", index_option="basic")
    .build()
)
_SPELLING_SCHEMA = (
    tantivy.SchemaBuilder()
    .add_text_field(_WORD, stored=True, tokenizer_name="raw", index_option="basic")
    .build()
)
# In bytes. A segment keeps its items in order, so with few segments ties go to the most popular item.
_FIT_HEAP, _LIVE_HEAP = 500_000_000, 15_000_000
# Changes become visible at the next search. This many are few enough for it to wait for.
_MOST_UNCOMMITTED = 500
_SPELLINGS_TRIED = 5


def _indexed(position: int, document: Document) -> tantivy.Document:
    found = tantivy.Document()
    found.add_unsigned(_POSITION, position)
    terms = [term for counts in document.stems.values() for term in counts.elements()]
    found.add_text(_TERMS, " ".join(terms + [one for labels in document.labels.values() for one in labels]))
    found.add_text(_TITLE, " ".join(document.stems[0]))
    found.add_text(_EXACT, document.exact_key)
    found.add_text(_KEYS, " ".join(document.title_keys))
    found.add_text(_SHORTER, " ".join(document.shorter_keys))
    return found


def _spelling(word: str) -> tantivy.Document:
    found = tantivy.Document()
    found.add_text(_WORD, word)
    return found


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Moved before it is removed: a late thread of tantivy's may make its lock file again, failing that."""
    with tempfile.TemporaryDirectory(prefix="reelrank-", dir=parent) as name:
        (folder := Path(name, "open")).mkdir()
        try:
            yield folder
        finally:
            folder.rename(folder.with_name("closed"))


def _write(folder: Path, schema: tantivy.Schema, documents: Iterable[tantivy.Document]) -> None:
    folder.mkdir()
    try:
        index = tantivy.Index(schema, str(folder))
        index.config_reader("manual")
        writer = index.writer(_FIT_HEAP, num_threads=1)
        for one in documents:
            writer.add_document(one)
        writer.commit()
        writer.wait_merging_threads()
    # That is how tantivy reports a full disk.
    except ValueError as error:
        raise OSError(str(error)) from error


def write_items(folder: Path, documents: Iterable[Document]) -> None:
    _write(folder / ITEMS, _ITEM_SCHEMA, (_indexed(*one) for one in enumerate(documents)))


def write_spellings(folder: Path, commonest_first: Iterable[str]) -> None:
    _write(folder / SPELLINGS, _SPELLING_SCHEMA, map(_spelling, commonest_first))


def _term(field: str, term: str) -> Query:
    return Query.term_query(_ITEM_SCHEMA, field, term, "freq")


def _any(queries: Iterable[Query]) -> Query:
    return Query.boolean_query([(Occur.Should, one) for one in queries])


def any_term(weights: Mapping[str, float], in_title: bool = False) -> Query:
    """BM25. A flat sum of terms lets tantivy skip the items that cannot be among the best."""
    fields = (_TERMS, _TITLE) if in_title else (_TERMS,)
    return _any(Query.boost_query(_term(one, term), weights[term]) for term in weights for one in fields)


class TitleScores(NamedTuple):
    """What each way of naming a title is worth. One that is worth nothing is not looked for."""

    exact: float
    whole: float
    shorter: float
    slip: float
    start: float


def named(exact: str, key: str, corrected: str, scores: TitleScores, words: Sequence[Iterable[str]]) -> Query:
    """Titles by the best of their `scores`. Then, at 0, the first items that have a term of every word."""

    def starting(field: str, start: str) -> Query:
        return Query.fuzzy_term_query(_ITEM_SCHEMA, field, start, 0, prefix=True)

    ways = [
        (_term(_EXACT, exact), scores.exact),
        (_term(_KEYS, key), scores.whole),
        (_term(_KEYS, corrected), scores.slip),
        (Query.fuzzy_term_query(_ITEM_SCHEMA, _KEYS, key, 1), scores.slip),
        *((_term(_SHORTER, one), scores.shorter) for one in {key, corrected}),
        *((starting(field, one), scores.start) for field in (_KEYS, _SHORTER) for one in {key, corrected}),
    ]
    every = Query.boolean_query([(Occur.Must, _any(_term(_TERMS, one) for one in terms)) for terms in words])
    scored = [Query.const_score_query(query, score) for query, score in ways if score]
    return Query.disjunction_max_query([*scored, Query.const_score_query(every, 0)])


def _best(searcher: tantivy.Searcher, query: Query, count: int, allowed: Mask) -> tuple[Positions, Floats]:
    """tantivy takes no mask. So fetch more, until it is less work to name the allowed items in the query."""
    choice = int(np.count_nonzero(allowed))
    limit = count + count * searcher.num_docs // (4 * choice + 1)
    while choice:
        if is_narrowed := limit > choice and choice < searcher.num_docs // 2:
            listed = Query.term_set_query(_ITEM_SCHEMA, _POSITION, np.flatnonzero(allowed).tolist())
            query, limit = query.and_must_match(Query.const_score_query(listed, 0)), count
        if not (hits := searcher.search(query, min(limit, searcher.num_docs + 1), count=False).hits):
            break
        scores, addresses = zip(*hits, strict=True)
        positions = np.array(searcher.fast_field_values(_POSITION, list(addresses)), np.int64)
        kept = np.flatnonzero(among(allowed, positions))[:count]
        if is_narrowed or len(kept) == count or len(hits) < limit:
            return positions[kept], np.array(scores, np.float32)[kept]
        limit *= 8
    return np.empty(0, np.int64), np.empty(0, np.float32)


def _opened(folder: Path) -> tantivy.Searcher:
    index = tantivy.Index.open(str(folder))
    index.config_reader("manual")
    return index.searcher()


class _Live:
    """An index in memory. A commit takes milliseconds, so it waits until someone searches."""

    def __init__(self, schema: tantivy.Schema) -> None:
        self._index = tantivy.Index(schema)
        self._index.config_reader("manual")
        self._writer = self._index.writer(_LIVE_HEAP, num_threads=1)
        self._lock, self._uncommitted = threading.Lock(), 0

    def add(self, document: tantivy.Document, position: int | None = None) -> None:
        with self._lock:
            if position is not None:
                self._writer.delete_documents_by_query(Query.term_query(_ITEM_SCHEMA, _POSITION, position))
            self._writer.add_document(document)
            self._uncommitted += 1
        if self._uncommitted >= _MOST_UNCOMMITTED:
            self.searcher()

    def searcher(self) -> tantivy.Searcher:
        with self._lock:
            if self._uncommitted:
                self._writer.commit()
                self._index.reload()
                self._uncommitted = 0
            return self._index.searcher()


class Index:
    """One thread changes it, and any may search. Its folder may be removed once it is open."""

    def __init__(self, folder: Path) -> None:
        self._items, self._spellings = _opened(folder / ITEMS), _opened(folder / SPELLINGS)
        self.fitted_count = self._items.num_docs
        self._unchanged = np.ones(self.fitted_count, bool)
        # Made at the first change, since a writer has threads of its own.
        self._live: tuple[_Live, _Live] | None = None
        self._new_spellings: set[str] = set()

    def put(self, position: int, document: Document) -> None:
        items, spellings = self._live = self._live or (_Live(_ITEM_SCHEMA), _Live(_SPELLING_SCHEMA))
        items.add(_indexed(position, document), position)
        if position < self.fitted_count:
            self._unchanged[position] = False
        for word in document.spellings - self._new_spellings:
            if not word.isdigit() and not self._spellings.doc_freq(_WORD, word):
                self._new_spellings.add(word)
                spellings.add(_spelling(word))

    def fitted_holders(self, term: str) -> int:
        """How many of the bundle's items have it. Weights rest on this, so replicas agree on them."""
        return self._items.doc_freq(_TERMS, term)

    def holders(self, term: str) -> int:
        """As `fitted_holders`, but 1 for a term that only changed items have."""
        return self.fitted_holders(term) or int(
            bool(self._live and self._live[0].searcher().search(_term(_TERMS, term), 1, count=False).hits)
        )

    def spellings(self, word: str, slips: int = 0, prefix: bool = False) -> list[str]:
        """The commonest of the catalogue's words that are so near to this one, or that begin with it."""
        query = Query.fuzzy_term_query(_SPELLING_SCHEMA, _WORD, word, slips, prefix=prefix)
        return [
            searcher.doc(address)[_WORD][0]
            for searcher in (self._spellings, *([self._live[1].searcher()] if self._live else []))
            for _, address in searcher.search(query, _SPELLINGS_TRIED, count=False).hits
        ]

    def best(self, query: Query, count: int, allowed: Mask) -> tuple[Positions, Floats]:
        """Up to `count` from each part, since their BM25 scores cannot be compared."""
        if not self._live:
            return _best(self._items, query, count, allowed)
        unchanged = self._unchanged[: len(allowed)]
        changed = allowed.copy()
        changed[: len(unchanged)] &= ~unchanged
        fitted = _best(self._items, query, count, allowed[: len(unchanged)] & unchanged)
        live = _best(self._live[0].searcher(), query, count, changed)
        return np.append(fitted[0], live[0]), np.append(fitted[1], live[1])
