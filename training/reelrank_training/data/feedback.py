"""Weigh a log's types of event, and say which of its rows `probability` is about."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from reelrank.errors import DataError
from reelrank.events import BUILT_IN, CLICK, IMPRESSION, RATING, SHOP_TYPES, event_weights, liking
from reelrank.features.schema import Schema
from reelrank_training.arrays import Flags, Floats, Ints

# No count can tell a refund from a purchase, so these parts of a name do.
DISLIKE_WORDS = (
    *("dislike", "unlike", "notinterested", "thumbsdown", "thumbdown", "downvote", "hide", "dismiss"),
    *("skip", "block", "remove", "refund", "return", "cancel", "unsubscribe", "unfollow"),
)
TARGET_WORDS = ("purchase", "transaction", "buy", "order", "booking", "conversion")
# A type with a smaller share of the rows is too rare to be taken for the target unasked.
LEAST_TARGET_SHARE = 0.005
MAX_TYPES = 200


def flags(rows: pa.Table, name: str, default: bool) -> Flags:
    """An optional column of a `Dataset`'s interactions."""
    if name not in rows.column_names:
        return np.full(len(rows), default)
    return np.asarray(rows[name].fill_null(default))


def _with_column(rows: pa.Table, name: str, values: pa.Array | Flags) -> pa.Table:
    others = rows.drop_columns([name]) if name in rows.column_names else rows
    return others.append_column(name, pa.array(values))


class Types(NamedTuple):
    """Each row's type of event, as a place among the sorted `names`."""

    names: list[str]
    codes: Ints

    @classmethod
    def of(cls, rows: pa.Table, schema: Schema) -> "Types":
        """A rated row is a rating whatever its type, and a row labelled as a non-click an impression."""
        clicked = pc.or_(rows["clicked"], schema.target is not None)
        named = rows["type"].fill_null(CLICK) if "type" in rows.column_names else CLICK
        if schema.target is None:
            disliked = [name for name, weight in event_weights(schema).items() if weight <= 0]
            clicked = pc.or_(clicked, pc.is_in(named, pa.array(disliked, pa.string())))
        types = pc.if_else(pc.is_valid(rows["rating"]), RATING, pc.if_else(clicked, named, IMPRESSION))
        names = pc.unique(types).sort()
        return cls(names.to_pylist(), np.asarray(pc.index_in(types, names).cast(pa.int16())))

    def are(self, name: str | None) -> Flags:
        return np.isin(self.codes, [at for at, own in enumerate(self.names) if own == name])

    def actions(self) -> list[str | None]:
        """By type: what a history holds of it, ratings apart."""
        return [None if name in BUILT_IN else name for name in self.names]

    def likings(self, schema: Schema, ratings: Floats | None = None) -> Floats:
        """Each row's `liking`, and 0 for an impression."""
        by_type = np.array([liking(schema, action) for action in self.actions()], np.float32)
        likings = by_type[self.codes] * ~self.are(IMPRESSION)
        if ratings is not None:
            rated = self.are(RATING) & ~np.isnan(ratings)
            values, places = np.unique(ratings[rated], return_inverse=True)
            likings[rated] = np.array([liking(schema, value) for value in values.tolist()])[places]
        return likings


def labelled_rows(rows: pa.Table, schema: Schema) -> Flags:
    """The rows whose label is of the kind that `probability` is the chance of."""
    labelled = flags(rows, "labelled", True)
    if schema.feedback != "click":
        labelled = labelled & np.asarray(
            rows["rating"].is_valid() if schema.rating_range else rows["clicked"]
        )
    return labelled


def shown_rows(rows: pa.Table, schema: Schema) -> Flags:
    """Impressions and their answers, where those are not what `probability` is about."""
    if schema.feedback == "click" and (schema.target is None or IMPRESSION in schema.event_weights):
        return np.zeros(len(rows), bool)
    return flags(rows, "shown", False)


def _respelt(rows: pa.Table, known: list[str]) -> pa.Table:
    """Types that differ only in case become one, spelt as it is known or first occurs."""
    spellings = {name.casefold(): name for name in reversed([*BUILT_IN, *known])}
    types = rows["type"].combine_chunks().dictionary_encode()
    if len(types.dictionary) > MAX_TYPES:
        raise DataError(
            f"the log has {len(types.dictionary):,} types of event, and the limit is {MAX_TYPES}; "
            'if that column is a feature, set type = "" under [data.columns]'
        )
    names = [spellings.setdefault(name.casefold(), name) for name in types.dictionary.to_pylist()]
    return _with_column(rows, "type", pa.array(names, pa.string()).take(types.indices))


def _pairs(rows: pa.Table) -> Ints:
    users, items = (
        np.asarray(rows[name].combine_chunks().dictionary_encode().indices, np.int64)
        for name in ("user_id", "item_id")
    )
    return np.asarray(users * (items.max() + 1) + items)


def _is_called(name: str, words: tuple[str, ...]) -> bool:
    letters = "".join(filter(str.isalpha, name.casefold()))
    return any(word in letters for word in words)


def _choose_target(types: Types, given: Mapping[str, float]) -> str:
    """The log's heaviest type. Where weights are left out, one named as a sale, or else the rarest."""
    counts = dict(zip(types.names, np.bincount(types.codes).tolist(), strict=True))
    counts.pop(IMPRESSION, None)
    liked = [name for name in counts if given.get(name, not _is_called(name, DISLIKE_WORDS)) > 0]
    if not liked:
        raise DataError(
            f"none of the types {', '.join(types.names)} is a like; weigh one above 0 in [events]"
        )
    heaviest = max(given.get(name, 0) for name in liked)

    def fitness(name: str) -> tuple[int, bool, int]:
        # "purchase" says more than "order", which may be part of "view_order".
        named = max((-at for at, word in enumerate(TARGET_WORDS) if _is_called(name, (word,))), default=-99)
        return named, counts[name] >= LEAST_TARGET_SHARE * len(types.codes), -counts[name]

    candidates = [name for name in liked if given.get(name, heaviest) == heaviest]
    return max(candidates, key=fitness)


def _weights(types: Types, pairs: Ints, target: str, given: Mapping[str, float]) -> dict[str, float]:
    """A type weighs the share of its (user, item) pairs that reach the target.

    A log may keep only each pair's last event, so it weighs at least what the two counts imply.
    """
    reached = np.unique(pairs[types.are(target)])
    top, weights = given.get(target, max([1.0, *given.values()])), {}
    for name in types.names:
        own = np.unique(pairs[types.are(name)])
        share = max(np.isin(own, reached).mean(), len(reached) / (len(reached) + len(own)))
        if name == IMPRESSION or _is_called(name, DISLIKE_WORDS):
            share = 0 if name == IMPRESSION else -0.5
        weights[name] = float(f"{top * share:.3g}")
    return weights | dict(given)


def _journeys(rows: pa.Table, types: Types, schema: Schema) -> tuple[Flags, Flags]:
    """A user's events with an item form a journey, which ends at the target or an unanswered impression.

    Return whether each row begins one, and whether its journey reaches the target. An impression is part
    of one only if the first fit saw impressions, since they change what the chance is of.
    """
    pairs, is_target, is_impression = _pairs(rows), types.are(schema.target), types.are(IMPRESSION)
    times = np.nan_to_num(np.asarray(rows["timestamp"])) if "timestamp" in rows.column_names else 0 * pairs
    order = np.lexsort((~is_impression, is_target, times, pairs))
    if IMPRESSION not in schema.event_weights:
        order = order[~is_impression[order]]
    pairs, is_target, is_impression = pairs[order], is_target[order], is_impression[order]
    ends = np.append(pairs[1:] != pairs[:-1], True) | is_target
    ends[:-1] |= is_impression[:-1] & is_impression[1:]
    starts = np.append(True, ends[:-1])
    begins, reaches = np.zeros((2, len(rows)), bool)
    begins[order], reaches[order] = starts, is_target[ends][starts.cumsum() - 1]
    return begins, reaches


def with_event_types(
    rows: pa.Table, schema: Schema, configured: Mapping[str, float] | None = None
) -> tuple[pa.Table, Schema]:
    """Weigh the types that have no weight, and label the rows by them where the log has no labels.

    A first fit passes the `configured` weights. A later one keeps its own, and what `probability` means.
    """
    is_new, given = configured is not None, dict(schema.event_weights)
    given |= {CLICK if name.casefold() == CLICK else name: w for name, w in (configured or {}).items()}
    if "type" not in rows.column_names:
        return rows, replace(schema, event_weights=given)
    rows = _respelt(rows, list(given))
    types, target = Types.of(rows, schema), schema.target
    if is_new and schema.feedback == "positive":
        target = _choose_target(types, given)
    if target is None:
        named = [name for name in types.names if name not in BUILT_IN and name.casefold() not in SHOP_TYPES]
        guessed = {name: -0.5 if _is_called(name, DISLIKE_WORDS) else 1.0 for name in named}
        return rows, replace(schema, event_weights=guessed | given)

    weights = _weights(types, _pairs(rows), target, given)
    if not is_new and IMPRESSION not in given:
        weights.pop(IMPRESSION, None)
    schema = replace(schema, event_weights=weights, target=target)
    begins, reaches = _journeys(rows, types, schema)
    # Where every journey reaches the target, as in a log of orders, there is no chance to learn.
    if is_new and np.any(begins & ~reaches & (types.likings(schema) >= 0)):
        schema = replace(schema, feedback="click")
    if schema.feedback == "positive":
        begins = reaches = types.likings(schema) > 0
    return _with_column(_with_column(rows, "clicked", reaches), "labelled", begins), schema


def feedback_notes(schema: Schema, configured: Mapping[str, float]) -> list[str]:
    given = {name.casefold() for name in configured}
    weights = [
        f"{name} {weight:g}{'' if name.casefold() in given else ' (learned)'}"
        for name, weight in sorted(schema.event_weights.items(), key=lambda pair: -pair[1])
        if name != IMPRESSION
    ]
    note = f"types of event and their weights: {', '.join(weights)}; [events] in the config sets them"
    return [note] if weights else []
