"""Why a ranked item stands where it does. A cause is named only if it would stand lower without it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from reelrank.engine.compiled import Floats, Positions
from reelrank.engine.features.search import matches
from reelrank.engine.features.trending import likes_of_late
from reelrank.engine.pipeline import Scored, scored
from reelrank.engine.request import Request, requests_of
from reelrank.engine.scoring import Scoring, scoring_for
from reelrank.engine.selection import merits_of
from reelrank.engine.state.counts import HALF_LIVES
from reelrank.events import type_and_rating
from reelrank.features.encoder import Vocabulary
from reelrank.features.history import Action, History

Cause = Literal[
    "history", "trend", "repeat", "basket", "similar", "search", "new", "popularity", "probability", "other"
]

# Terms and places are measured against this many of the most popular items, beside the pool's.
_FAVOURITES = 32
# The newest liked items of a history are tried as reasons.
_SUSPECTS = 24


class Reason(Struct, gc=False):
    """Without this item in the history, the ranked one would stand lower, and its score `lift` lower."""

    item_id: str
    title: str | None
    # Of its latest event. An item of `similar_to` or `goes_with` counts as a click.
    type: str
    rating: float | None
    lift: float


class Why(Struct, gc=False, omit_defaults=True):
    """What lifts an item most, and which item did. `terms` add up to the score."""

    cause: Cause
    terms: dict[str, float]
    item_id: str | None = None
    title: str | None = None
    # The query's words that it has, as they were corrected or completed.
    matched: list[str] | None = None


def _columns(scoring: Scoring, *terms: str) -> list[int]:
    return [at for at, name in enumerate(scoring.names) if name.partition(".")[0] in terms]


def _terms(scoring: Scoring, rows: Floats, usual: Floats) -> dict[str, Floats]:
    """Turn a usual favourite into each item, a group of features at a time, and note what each step adds.

    The steps depend on their order, so this averages two opposite ones. `base` is the favourite's score.
    """
    names = [
        name for name in dict.fromkeys(name.partition(".")[0] for name in scoring.names) if name != "base"
    ]
    terms = {name: np.zeros(len(rows), np.float32) for name in ("base", *names)}
    for order in (names, names[::-1]):
        changed = np.tile(usual, (len(rows), 1))
        terms["base"] = before = scoring.scores(changed)
        for name in order:
            columns = _columns(scoring, name)
            changed[:, columns] = rows[:, columns]
            after = scoring.scores(changed)
            terms[name] += (after - before) / 2
            before = after
    return terms


def _without_features(scoring: Scoring, whole: Scored) -> dict[Cause, Floats]:
    """The scores as they would be if no item differed from the others in one respect."""
    found: dict[Cause, Floats] = {}
    respects: dict[Cause, tuple[str, ...]] = {"repeat": ("repeats",), "trend": ("trend",), "new": ("new",)}
    respects["popularity"] = ("popularity", "trend", "taste", "click")
    for cause, terms in respects.items():
        rows, columns = whole.features.copy(), _columns(scoring, *terms)
        rows[:, columns] = 0 if cause == "repeat" else np.median(rows[:, columns], axis=0)
        if cause == "trend" and "popularity.likes" in scoring.names:
            columns = [at for at in columns if scoring.names[at].removeprefix("trend.") in HALF_LIVES]
            # Without a trend, an item has its long-run share at every half-life.
            rows[:, columns] = rows[:, [scoring.names.index("popularity.likes")]]
        borrowed = 0 if cause == "new" or whole.borrowed is None else whole.borrowed
        found[cause] = scoring.scores(rows) + borrowed
    return found


def _suspects(request: Request) -> dict[str, Action]:
    """Liked items, by their latest event. A withdrawn one is never named."""
    engine, history = request.engine, request.context.history
    latest = dict(zip(history.items, history.ratings, strict=True))
    newest = dict.fromkeys(reversed(history.items[-engine.layout.history_length :]))
    named = dict.fromkeys(request.options.seeds) or {item: latest[item] for item in newest}
    liked = (pair for pair in named.items() if engine.liking(pair[1]) > 0 or request.options.seeds)
    return dict([pair for pair in liked if engine.catalogue.offered(pair[0]) is not None][:_SUSPECTS])


def _without_items(
    request: Request, left_out: Sequence[set[str]], vocabulary: Vocabulary | None
) -> list[Request]:
    context, options, jobs = request.context, request.options, []
    for gone in left_out:
        if options.seeds:
            # No item has the empty id, and the request keeps its purpose.
            seeds = ["" if one in gone else one for one in options.seeds]
            jobs.append(
                (context, replace(options, **{"similar_to" if options.similar_to else "goes_with": seeds}))
            )
        else:
            kept = [entry for entry in context.history.entries() if entry[1] not in gone]
            jobs.append((context._replace(history=History(*map(list, zip(*kept, strict=True)))), options))
    return requests_of(request.engine, jobs, vocabulary)


def explanations(
    request: Request, own: Scored, places: Positions, vocabulary: Vocabulary | None
) -> list[tuple[Reason | None, Why]]:
    engine, options, pool = request.engine, request.options, own.pool
    scoring, suspects = scoring_for(engine, options.purpose), _suspects(request)
    favourites = np.arange(min(_FAVOURITES, engine.catalogue.stranger))
    # With few candidates, every place would be safe. Favourites that the user has had are no rivals.
    rivals = np.setdiff1d(favourites, np.concatenate([pool.positions, request.had, request.seeds]))
    rivals = rivals if options.candidates is not None else rivals[:0]
    wide = pool._replace(positions=np.append(pool.positions, rivals))
    everything = set(options.seeds or request.context.history.items)
    others = _without_items(request, [set(), everything, *({item} for item in suspects)], vocabulary)
    if options.query:
        request.share(matches, others)
    usual, whole, *without = scored(
        [others[0], *others], [pool._replace(positions=favourites), *[wide] * len(others)]
    )

    def standing(one: Scored) -> Floats:
        """How many items are ahead of each explained one. A tie counts half."""
        merits = merits_of(request, one)
        ahead: Floats = np.sign(merits - merits[places, None]).sum(axis=1) / 2
        return ahead

    def falls(one: Scored) -> Floats:
        return standing(one) - standing(whole)

    personal: Cause = "similar" if options.similar_to else "basket" if options.goes_with else "history"
    causes = {personal: falls(without[0])}
    if options.order_by != "probability":
        causes |= {
            cause: falls(whole._replace(scores=s)) for cause, s in _without_features(scoring, whole).items()
        }
    if "trend" in causes:
        # An item that nobody has liked of late owes its place to the long run.
        causes["trend"] = causes["trend"] * (likes_of_late(request, pool.positions[places]) > 0)
    by_suspect = [(falls(one), (whole.scores - one.scores)[places]) for one in without[1:]]
    terms = _terms(scoring, own.features[places], np.median(usual.features, axis=0))
    if own.borrowed is not None:
        terms["new"] += own.borrowed[places]
    found = []
    for at in range(len(places)):
        tried = [(lift[at], fall[at], item) for (fall, lift), item in zip(by_suspect, suspects, strict=True)]
        because = None
        if lowering := [one for one in tried if min(one[:2]) > 0]:
            lift, _, item_id = max(lowering)
            title = engine.catalogue.titles[engine.catalogue.positions[item_id]]
            because = Reason(item_id, title, *type_and_rating(suspects[item_id]), float(lift))
        cause = _cause({name: fall[at] for name, fall in causes.items()}, request)
        why = Why(cause, {name: float(values[at]) for name, values in terms.items() if values[at]})
        if because and cause == personal:
            why.item_id, why.title = because.item_id, because.title
        if options.query and own.features[places[at], scoring.names.index("search.relevance")]:
            why = Why("search", why.terms, matched=request.once(matches).words_in(pool.positions[places[at]]))
        found.append((because, why))
    return found


def _cause(falls: dict[Cause, float], request: Request) -> Cause:
    """Nearly every item would fall without its popularity, so any other cause says more."""
    if falls.get("repeat", 0) > 0:
        return "repeat"
    particular = {cause: fall for cause, fall in falls.items() if cause != "popularity" and fall > 0}
    if particular:
        return max(particular, key=particular.__getitem__)
    if request.options.order_by == "probability":
        return "probability"
    return "popularity" if falls["popularity"] > 0 else "other"
