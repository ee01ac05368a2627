"""A data set as arrays."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from reelrank.features.encoder import Layout
from reelrank.features.schema import Schema
from reelrank_training.arrays import Ints
from reelrank_training.data.dataset import Dataset
from reelrank_training.encoding.columns import LayoutBuilder, Slots, positions_in
from reelrank_training.encoding.log import Histories, Log, mostly_tied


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

    def likes(self, rows: Ints) -> Ints:
        """Clicks per catalogue position among the given log rows."""
        return np.bincount(self.log.item[rows[self.log.clicked[rows]]], minlength=len(self.items))


def _ordered_log(dataset: Dataset, seed: int) -> tuple[Log, Ints, Ints, Ints]:
    """The log, and the orders in which to take the interactions, the users and the items."""
    table = dataset.interactions
    user = positions_in(table["user_id"], dataset.users["user_id"].combine_chunks())
    item = positions_in(table["item_id"], dataset.items["item_id"].combine_chunks())
    rating, clicked = np.asarray(table["rating"]), np.asarray(table["clicked"])
    if dataset.schema.timed:
        time = np.asarray(table["timestamp"])
    else:
        time = np.random.default_rng(seed).permutation(len(table)) + 1.0
        if "timestamp" in table.column_names:
            # Logged events keep their times, as in the live history, and follow the untimed rows.
            logged = np.asarray(table["timestamp"])
            time = np.where(np.isnan(logged), -time, logged)

    user_order = np.argsort(np.bincount(user, minlength=len(dataset.users)) == 0, kind="stable")
    shown = np.bincount(item, minlength=len(dataset.items))
    chosen = np.bincount(item[clicked | ~np.isnan(rating)], minlength=len(dataset.items))
    item_order = np.lexsort((-shown, -chosen))
    # The item table is sorted by id, so `item` sorts as `History` does.
    labels = (clicked, np.nan_to_num(rating, nan=-np.inf))
    order = np.lexsort((*labels, item, time, user))
    # Otherwise no row would have a past, and validation would get only the highest item ids.
    if shuffled_ties := mostly_tied(user[order], time[order]):
        pair = np.unique(user.astype(np.int64) * len(dataset.items) + item, return_inverse=True)[1]
        order = np.lexsort((*labels, np.random.default_rng(seed).permutation(len(table))[pair], time, user))
    log = Log(
        user=np.argsort(user_order).astype(np.int32)[user[order]],
        item=np.argsort(item_order).astype(np.int32)[item[order]],
        time=time[order],
        rating=rating[order],
        clicked=clicked[order],
        shuffled_ties=shuffled_ties,
    )
    return log, order, user_order, item_order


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
        builder.feature(feature, dataset.interactions, len(log)).take(order)
        for feature in schema.on("context")
    ]
    if schema.timed:
        context_slots.append(builder.time(log.time))
    user_slots.insert(0, builder.ids("user", trained_users, len(users)))
    *query_features, user_id = builder.fields
    item_slots = [builder.ids("item", trained_items, len(items))]
    item_slots += [builder.feature(feature, items, trained_items) for feature in schema.on("item")]

    query = (user_id, *query_features)
    layout = Layout(query, tuple(builder.fields[len(query) :]), history_length, _click_rating(log))
    return Corpus(
        schema=schema,
        layout=layout,
        vocabulary=builder.vocabulary,
        users=users,
        items=items,
        log=log,
        source_rows=order,
        histories=Histories(log, layout.click_rating),
        user_slots=Slots.joined(user_slots, len(users)),
        item_slots=Slots.joined(item_slots, len(items)),
        context_slots=Slots.joined(context_slots, len(log)),
    )
