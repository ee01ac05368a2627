"""Put the same requests to the candidate and the active version."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from reelrank.engine.query import Instance
from reelrank.engine.ranking import RankOptions, rank_all
from reelrank_training.arrays import Flags, Floats, Ints
from reelrank_training.data.feedback import labelled_rows
from reelrank_training.evaluate.metrics import TOP, Figures, RankOutcomes, RowOutcomes
from reelrank_training.retrain.gate.contenders import Contender, Contenders, Row, rows_of
from reelrank_training.retrain.gate.holdout import Holdout, times_of
from reelrank_training.retrain.training_data import TrainingData

# These bound the gate's time and memory. Earlier rows would hardly change what the active version ranks.
MAX_REQUESTS, _CAUGHT_UP_ROWS, _CHUNK = 1000, 200_000, 256


class Predictions(NamedTuple):
    """The arrays have an entry per row."""

    users: Ints
    received_at: Floats
    # Whether a row's label is of the kind that `probability` is the chance of.
    familiar: Flags
    candidate: RowOutcomes
    active: RowOutcomes


class Rankings(NamedTuple):
    """Each has an entry per request."""

    users: Ints
    candidate: RankOutcomes
    active: RankOutcomes
    most_liked: RankOutcomes


class Comparison(NamedTuple):
    predictions: Predictions
    rankings: Rankings
    # A version fitted without a log gives every row 0.5.
    active_predicts: bool = True

    def figures(self) -> dict[str, Figures]:
        rows, rankings = self.predictions, self.rankings
        kept = rows.familiar if rows.familiar.any() else ~rows.familiar
        return {
            "candidate": rows.candidate.where(kept).figures() | rankings.candidate.figures(),
            "active": rows.active.where(kept).figures() | rankings.active.figures(),
            "most_liked": rankings.most_liked.figures(),
        }


def _numbered(rows: Sequence[Row]) -> Ints:
    return np.unique([row.user_id for row in rows], return_inverse=True)[1]


def _predict(contenders: Contenders, part: TrainingData, familiar: Flags) -> Predictions:
    rows, received_at = rows_of(part.dataset.interactions, part.dataset.schema), part.received_at
    origins = list(rows)
    if part.dataset.schema.feedback == "positive":
        # There `probability` is against a random item, so each like gets one.
        likes, active = np.flatnonzero([row.clicked for row in rows]), contenders.active.engine
        drawn = np.random.default_rng(0).integers(active.manifest.trained_items, size=len(likes))
        origins += [rows[at] for at in likes]
        rows += [
            rows[at]._replace(item_id=active.catalogue.ids[item], clicked=False)
            for at, item in zip(likes, drawn, strict=True)
        ]
        received_at, familiar = (
            np.append(received_at, received_at[likes]),
            np.append(familiar, familiar[likes]),
        )

    def outcomes(contender: Contender) -> RowOutcomes:
        asked = (
            Instance(contender.before(origin, [origin.item_id]), row.item_id)
            for origin, row in zip(origins, rows, strict=True)
        )
        found = []
        while chunk := list(islice(asked, _CHUNK)):
            found += contender.engine.predict(chunk)
        return RowOutcomes(
            np.array([row.clicked for row in rows]),
            np.array([one.probability for one in found]),
            np.array([row.rating for row in rows], float),
            np.array([one.rating for one in found], float),
        )

    return Predictions(_numbered(rows), received_at, familiar, *map(outcomes, contenders.pair))


class _Requests:
    """Asks for a top ten before a basket of likes, and keeps the answers."""

    def __init__(self, contenders: Contenders, known: TrainingData) -> None:
        rows, withdrawn = known.dataset.interactions, set(known.withdrawn)
        likes = pc.value_counts(rows["item_id"].filter(rows["clicked"])).sort("descending", by="counts")
        self._most_liked = [one for one in likes.field("values").to_pylist() if one not in withdrawn]
        self._contenders = contenders
        self._firsts: list[Row] = []
        self._liked: list[set[str]] = []
        self._tops: tuple[list[list[str]], ...] = ([], [], [])

    def ask(self, basket: Sequence[Row]) -> None:
        liked = {row.item_id for row in basket}
        contexts = [contender.before(basket[0], liked) for contender in self._contenders.pair]
        # Where the user takes something again, the list that could have held it includes seen items.
        seen = set(contexts[0].seen) if liked.isdisjoint(contexts[0].seen) else set()
        options = RankOptions(k=TOP, exclude_seen=bool(seen))
        for contender, context, tops in zip(self._contenders.pair, contexts, self._tops, strict=False):
            (ranking,) = rank_all(contender.engine, [(context, options)])
            tops.append([item.item_id for item in ranking.items])
        self._tops[-1].append(list(islice((one for one in self._most_liked if one not in seen), TOP)))
        self._firsts.append(basket[0])
        self._liked.append(liked)

    def rankings(self) -> Rankings:
        size = len(self._contenders.candidate.engine.catalogue.positions)
        return Rankings(
            _numbered(self._firsts), *(RankOutcomes.of(tops, self._liked, size) for tops in self._tops)
        )


def _baskets(rows: Sequence[Row], asked: Flags) -> dict[int, list[Row]]:
    """A user's likes of one order, or else of one time, by the place of the first. Evenly thinned."""
    places = defaultdict(list)
    for at in np.flatnonzero(asked).tolist():
        if (row := rows[at]).clicked:
            places[row.user_id, row.order_id or row.timestamp].append(at)
    baskets, count = list(places.values()), min(len(places), MAX_REQUESTS)
    kept = (baskets[at * len(baskets) // count] for at in range(count))
    return {own[0]: [rows[at] for at in own] for own in kept}


def _in_time_order(data: TrainingData, chosen: Flags) -> Ints:
    times = np.nan_to_num(times_of(data.dataset.interactions)[chosen])
    return np.flatnonzero(chosen)[np.argsort(times, kind="stable")]


def _rows(data: TrainingData, places: Ints) -> list[Row]:
    return rows_of(data.dataset.interactions.take(places), data.dataset.schema)


def _catch_up(contenders: Contenders, data: TrainingData, fitted: Flags, judged: Flags) -> None:
    """Tell the active version of the new rows that the candidate was `fitted` on."""
    places, users = _in_time_order(data, fitted), data.dataset.interactions["user_id"]
    matters = np.array(pc.is_in(users.take(places), pc.unique(users.filter(judged))), bool)
    matters[-_CAUGHT_UP_ROWS:] = True
    for part in np.array_split(places[matters], 1 + len(places) // _CAUGHT_UP_ROWS):
        rows = _rows(data, part)
        contenders.advance(until=rows[-1].timestamp if rows else -np.inf)
        contenders.active.hear(rows)


def on_new_rows(contenders: Contenders, data: TrainingData, new: Flags, holdout: Holdout) -> Comparison:
    """Replay the latest rows in the order of time. Then predict each judged row, as of its own time."""
    _catch_up(contenders, data, new & ~holdout.held, holdout.judged)
    requests, places = _Requests(contenders, data.where(~holdout.held)), _in_time_order(data, holdout.latest)
    rows, heard = _rows(data, places), 0
    # Users can only answer what they were shown, so such likes would favour whichever version showed it.
    for at, basket in _baskets(rows, (holdout.judged & ~data.prompted)[places]).items():
        contenders.advance(rows[heard:at], until=basket[0].timestamp)
        requests.ask(basket)
        heard = at
    contenders.advance(rows[heard:])

    judged, predicts = data.where(holdout.judged), contenders.active.engine.manifest.counts["rows"] > 0
    familiar = labelled_rows(judged.dataset.interactions, data.dataset.schema)
    if predicts and data.dataset.schema.feedback == "positive":
        # Against random items, a click on a list is best predicted by the version that made the list.
        familiar = familiar & ~judged.prompted
    return Comparison(_predict(contenders, judged, familiar), requests.rankings(), predicts)


def on_older_rows(
    contenders: Contenders, data: TrainingData, new: Flags, older: Flags, with_rankings: bool
) -> Comparison:
    """Each is asked as of its own time."""
    _catch_up(contenders, data, new, older)
    contenders.advance()
    requests, rows = _Requests(contenders, data), _rows(data, np.flatnonzero(older))
    # Like by like: without times, all of a user's rows would be one basket, and leave no history.
    likes = [row for row in rows if row.clicked and with_rankings]
    for row in likes[:: 1 + len(likes) // MAX_REQUESTS]:
        requests.ask([row])
    return Comparison(_predict(contenders, data.where(older), np.ones(len(rows), bool)), requests.rankings())
