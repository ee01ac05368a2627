"""A bundle's vocabulary, users and items: one SQLite file, so that any entry can be read alone."""

import random
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import Struct, field, msgpack
from numpy.typing import NDArray

from reelrank.features.history import History
from reelrank.features.schema import Schema, Values

TABLES = "tables.sqlite"

_DEFINITIONS = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE vocabulary (token TEXT PRIMARY KEY, row INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE users (user_id TEXT PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE items (position INTEGER PRIMARY KEY, item_id TEXT, title TEXT, features BLOB, unknown BLOB);
CREATE TABLE postings (feature TEXT, value TEXT, positions BLOB, PRIMARY KEY (feature, value));
"""


class UserRecord(Struct, array_like=True, gc=False):
    """`index` is the user's place in the id field, or -1 for one without an embedding."""

    index: int = -1
    features: Values = field(default_factory=dict)
    history: History = field(default_factory=History)


class ItemRecord(Struct, gc=False):
    """`features` are canonical values by bare name; a missing value is left out."""

    item_id: str
    title: str
    features: Values
    attributes: Values = field(default_factory=dict)


decode_user = msgpack.Decoder(UserRecord).decode


def write_tables(
    directory: Path,
    schema: Schema,
    vocabulary: Mapping[str, int],
    items: Sequence[ItemRecord],
    unknown: Sequence[Sequence[str]],
    users: Iterable[tuple[str, UserRecord]],
) -> None:
    """`unknown` names, per item, the features whose values the model has not seen."""
    postings: dict[tuple[str, str], list[int]] = defaultdict(list)
    for position, item in enumerate(items):
        for key in schema.labels(item.features):
            postings[key].append(position)
    pack = msgpack.Encoder().encode
    item_rows = (
        (at, item.item_id, item.title, pack(item.features), pack(names) if names else None)
        for at, (item, names) in enumerate(zip(items, unknown, strict=True))
    )
    with closing(sqlite3.connect(directory / TABLES)) as db, db:
        db.executescript(_DEFINITIONS)
        db.executemany("INSERT INTO vocabulary VALUES (?, ?)", vocabulary.items())
        db.executemany("INSERT INTO users VALUES (?, ?)", ((user, pack(record)) for user, record in users))
        db.executemany("INSERT INTO items VALUES (?, ?, ?, ?, ?)", item_rows)
        db.executemany(
            "INSERT INTO postings VALUES (?, ?, ?)",
            ((*key, np.array(positions, "<i4").tobytes()) for key, positions in postings.items()),
        )


class Tables:
    """Read access, from any thread. The file may be unlinked once this is open."""

    def __init__(self, directory: Path) -> None:
        uri = f"{(directory / TABLES).resolve().as_uri()}?immutable=1"
        # From Python 3.12 on, a cached statement can be handed to two threads, which then mix their rows.
        connect = partial(sqlite3.connect, uri, uri=True, check_same_thread=False, cached_statements=0)
        self._lookups = connect()
        # A scan holds its connection's lock, which must not delay a request's lookup.
        self._scans = connect()

    def __del__(self) -> None:
        # A request that outlives a swap still reads here, so only the last reference may close.
        self._lookups.close()
        self._scans.close()

    def _one(self, query: str, *arguments: object) -> bytes | None:
        rows = self._lookups.execute(query, arguments).fetchall()
        return rows[0][0] if rows else None

    def rows(self, tokens: Iterable[str]) -> dict[str, int | None]:
        query = "SELECT (SELECT row FROM vocabulary WHERE token = ?)"
        return {token: self._lookups.execute(query, (token,)).fetchall()[0][0] for token in tokens}

    def packed_user(self, user_id: str) -> bytes | None:
        return self._one("SELECT record FROM users WHERE user_id = ?", user_id)

    def user(self, user_id: str) -> UserRecord | None:
        packed = self.packed_user(user_id)
        return decode_user(packed) if packed else None

    def item_features(self, position: int) -> Values:
        packed = self._one("SELECT features FROM items WHERE position = ?", position)
        return msgpack.decode(packed, type=Values) if packed else {}

    def items_with(self, feature: str, value: str) -> NDArray[np.int32]:
        packed = self._one("SELECT positions FROM postings WHERE feature = ? AND value = ?", feature, value)
        return np.frombuffer(packed or b"", "<i4")

    def values(self, prefix: str, limit: int) -> list[str]:
        """Values of the field whose tokens start with `prefix`."""
        query = "SELECT token FROM vocabulary WHERE token >= ? ORDER BY token LIMIT ?"
        found = self._scans.execute(query, (prefix, limit))
        return [token.removeprefix(prefix) for (token,) in found if token.startswith(prefix)]

    def labels_of(self, feature: str) -> list[str]:
        query = "SELECT value FROM postings WHERE feature = ?"
        return [label for (label,) in self._scans.execute(query, (feature,))]

    def item_column(self, name: str) -> list[str]:
        return [text for (text,) in self._scans.execute(f"SELECT {name} FROM items ORDER BY position")]

    def unknown_item_features(self) -> dict[int, list[str]]:
        found = self._scans.execute("SELECT position, unknown FROM items WHERE unknown IS NOT NULL")
        return {position: msgpack.decode(packed) for position, packed in found}

    def all_tokens(self) -> Iterator[tuple[str, int]]:
        return self._scans.execute("SELECT token, row FROM vocabulary")

    def user_count(self) -> int:
        count: int = self._scans.execute("SELECT count(*) FROM users").fetchall()[0][0]
        return count

    def user_ids(self) -> Iterator[str]:
        return (user_id for (user_id,) in self._scans.execute("SELECT user_id FROM users ORDER BY user_id"))

    def users_like(self, text: str, count: int) -> list[str]:
        """Ids that start with the text, and then others that hold it in any case of its ASCII letters."""
        starting = "SELECT user_id FROM users WHERE user_id >= ? ORDER BY user_id LIMIT ?"
        found = [one for (one,) in self._scans.execute(starting, (text, count)) if one.startswith(text)]
        if len(found) < count:
            holding = (
                "SELECT user_id FROM users WHERE instr(lower(user_id), lower(?)) ORDER BY user_id LIMIT ?"
            )
            found += (one for (one,) in self._scans.execute(holding, (text, count)))
        return list(dict.fromkeys(found))[:count]

    def random_users(self, count: int) -> list[str]:
        ((last,),) = self._scans.execute("SELECT coalesce(max(rowid), 0) FROM users").fetchall()
        rows = random.sample(range(1, last + 1), min(count, last))
        query = "SELECT user_id FROM users WHERE rowid = ?"
        return [user_id for row in rows for (user_id,) in self._scans.execute(query, (row,))]

    def all_users(self) -> Iterator[tuple[str, bytes]]:
        return self._scans.execute("SELECT user_id, record FROM users")
