"""A data set as arrays."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from reelrank.events import IMPRESSION, stand_in_ratings
from reelrank.features.encoder import Layout
from reelrank.features.schema import Schema
from reelrank_training.arrays import Flags, Floats, Ints
from reelrank_training.data.dataset import Dataset
from reelrank_training.data.feedback import Types, labelled_rows, shown_rows
from reelrank_training.encoding.columns import LayoutBuilder, Slots, positions_in
from reelrank_training.encoding.crowds import crowds
from reelrank_training.encoding.log import PLACES, Histories, Log, mostly_tied

LAST_KNOT_USERS = 20

# With fewer distinct times than this, they are those of imports and not of baskets.
LEAST_TIMES = 5


@dataclass(frozen=True)
class Corpus:
    """`users` and `items` are in index order: those that occur in the log first, items by popularity.

    The `*_slots` have a row per user, per item and per log row.
    """

    schema: Schema
    layout: Layout
    vocabulary: dict[str, int]
    users: pa.Table
    items: pa.Table
    log: Log
    # Each log row's place among the data set's interactions.
    source_rows: Ints
    # Per log row, the first row of its basket.
    baskets: Ints
    histories: Histories
    user_slots: Slots
    item_slots: Slots
    context_slots: Slots

    @property
    def trained_users(self) -> int:
        return self.layout.query[0].size - 1

    @property
    def trained_items(self) -> int:
        return self.layout.item[0].size - 1


def _replaced_ratings(pair: Ints, rating: Floats, time: Floats) -> Flags:
    """All but the last rating of each (user, item)."""
    rated = np.flatnonzero(~np.isnan(rating))
    rated = rated[np.lexsort((rating[rated], time[rated], pair[rated]))]
    replaced = np.zeros(len(pair), bool)
    replaced[rated[:-1]] = pair[rated[:-1]] == pair[rated[1:]]
    return replaced


def _stand_in_times(table: pa.Table, pair: Ints, labelled: Flags, seed: int) -> Floats:
    """A random order. A pair's own rows keep the file's, but a label comes before what gives it away."""
    time = np.random.default_rng(seed).permutation(len(table)) + 1.0
    logged = np.full(len(table), np.nan)
    if "timestamp" in table.column_names:
        # Logged events keep their times, as in the live history, and follow the untimed rows.
        time, logged = -time, np.asarray(table["timestamp"])
    if "type" in table.column_names or table["rating"].null_count < len(table):
        untimed = np.isnan(logged)
        time[np.lexsort((~labelled, untimed, pair))] = time[np.lexsort((time, untimed, pair))]
    return np.where(np.isnan(logged), time, logged)


def _ordered_log(dataset: Dataset, seed: int) -> tuple[Log, Ints, Ints, Ints]:
    """The log, and the orders in which to take the interactions, the users and the items."""
    table, schema = dataset.interactions, dataset.schema
    user = positions_in(table["user_id"], dataset.users["user_id"].combine_chunks())
    item = positions_in(table["item_id"], dataset.items["item_id"].combine_chunks())
    pair = user.astype(np.int64) * len(dataset.items) + item
    # Each of a crowd's rows is someone else's.
    of_crowd = crowds(table, schema, user, item)[user]
    pair[of_crowd] = -1 - np.arange(of_crowd.sum())
    rating, types, labelled = (
        np.asarray(table["rating"]),
        Types.of(table, schema),
        labelled_rows(table, schema),
    )
    time = np.asarray(table["timestamp"]) if schema.timed else _stand_in_times(table, pair, labelled, seed)

    user_order = np.argsort(np.bincount(user, minlength=len(dataset.users)) == 0, kind="stable")
    shown = np.bincount(item, minlength=len(dataset.items))
    chosen = np.bincount(item[~types.are(IMPRESSION)], minlength=len(dataset.items))
    item_order = np.lexsort((-shown, -chosen))
    # The item table is sorted by id, and so are the types, so these keys sort as `History` does.
    is_named = np.array([action is not None for action in types.actions()])[types.codes]
    actions = (types.codes, is_named, np.nan_to_num(rating, nan=-np.inf))
    order = np.lexsort((*actions, item, time, user))
    # Otherwise no row would have a past, and validation would get only the highest item ids.
    if shuffled_ties := mostly_tied(user[order], time[order]):
        draws = np.random.default_rng(seed).permutation(len(table))[np.unique(pair, return_inverse=True)[1]]
        order = np.lexsort((*actions, draws, time, user))
    order = order[~_replaced_ratings(pair, rating, time)[order]]
    position = table["position"].fill_null(0) if "position" in table.column_names else np.zeros(len(table))
    log = Log(
        user=np.argsort(user_order).astype(np.int32)[user[order]],
        item=np.argsort(item_order).astype(np.int32)[item[order]],
        time=time[order],
        rating=rating[order],
        clicked=np.asarray(table["clicked"])[order],
        types=types._replace(codes=types.codes[order]),
        liking=types.likings(schema, rating)[order],
        labelled=labelled[order],
        shown=shown_rows(table, schema)[order],
        place=np.searchsorted(PLACES, np.asarray(position), side="right").astype(np.int8)[order],
        of_crowd=of_crowd[order],
        shuffled_ties=shuffled_ties,
    )
    return log, order, user_order, item_order


def _time_feature(log: Log) -> Floats:
    """The times as the time field reads them, or NaN.

    Requests take the field's last knot, so it must be where many users' labels are, and not one user's.
    """
    latest = np.full(log.user[-1] + 1, -np.inf)
    np.maximum.at(latest, log.user[log.labelled], log.time[log.labelled])
    latest = np.sort(latest[np.isfinite(latest)])
    first, last = log.time[log.labelled].min(), latest[-1 - min(LAST_KNOT_USERS, len(latest) // 10)]
    # Serving, too, takes a time that far past the last knot as unknown.
    return np.where(log.time <= 2 * last - first, log.time.clip(max=last), np.nan)


def _baskets(log: Log, table: pa.Table, order: Ints) -> Ints:
    """One user's rows of one order, or else of one time, are a basket. An import of everything is none."""
    times = np.unique(log.time, return_inverse=True)[1]
    keys = np.where(log.of_crowd | (times.max() < LEAST_TIMES), np.arange(len(log)), times)
    if "order_id" in table.column_names:
        orders = np.asarray(table["order_id"].combine_chunks().dictionary_encode().indices.fill_null(-1))[
            order
        ]
        keys = np.where(orders >= 0, len(log) + orders, keys)
    _, firsts, basket = np.unique(
        log.user * (np.int64(keys.max()) + 1) + keys, return_index=True, return_inverse=True
    )
    return firsts[basket].astype(np.int32)


def _click_rating(log: Log) -> float:
    """What a click without a rating stands for: the mean of the ratings that are clicks."""
    ratings = log.rating[log.clicked & ~np.isnan(log.rating)]
    return float(ratings.mean()) if len(ratings) else 1.0


def encode_dataset(dataset: Dataset, history_length: int, seed: int) -> Corpus:
    schema = dataset.schema
    log, order, user_order, item_order = _ordered_log(dataset, seed)
    users, items = dataset.users.take(user_order), dataset.items.take(item_order)
    trained_users, trained_items = int(log.user.max()) + 1, int(log.item.max()) + 1

    # The users' features take the first rows, so that the retrieval tower's table can stop after them.
    builder = LayoutBuilder()
    user_slots = [builder.feature(feature, users, trained_users) for feature in schema.on("user")]
    context_slots = [
        builder.feature(feature, dataset.interactions, len(dataset.interactions)).take(order)
        for feature in schema.on("context")
    ]
    if schema.timed:
        context_slots.append(builder.time(_time_feature(log), log.labelled))
    user_slots.insert(0, builder.ids("user", trained_users, len(users)))
    *query_features, user_id = builder.fields
    item_slots = [builder.ids("item", trained_items, len(items))]
    item_slots += [builder.feature(feature, items, trained_items) for feature in schema.on("item")]

    query = (user_id, *query_features)
    crowd_ids = tuple(users["user_id"].take(np.unique(log.user[log.of_crowd])).to_pylist())
    layout = Layout(query, tuple(builder.fields[len(query) :]), history_length, _click_rating(log), crowd_ids)
    return Corpus(
        schema=schema,
        layout=layout,
        vocabulary=builder.vocabulary,
        users=users,
        items=items,
        log=log,
        source_rows=order,
        histories=Histories(log, stand_in_ratings(schema, layout.click_rating)),
        baskets=_baskets(log, dataset.interactions, order),
        user_slots=Slots.joined(user_slots, len(users)),
        item_slots=Slots.joined(item_slots, len(items)),
        context_slots=Slots.joined(context_slots, len(log)),
    )
