"""The gate's two engines hold what a worker's would."""

import time

from reelrank.engine.ranking import RankOptions, rank
from reelrank.features.changes import ItemState
from reelrank.store.records import Profile
from reelrank_training.retrain.gate.contenders import Contenders, Row
from reelrank_training.retrain.settings import Ending


def test_the_active_version_is_judged_as_it_serves(site):
    first, serving, now = site.registry.active(), site.engine(), time.time()
    fresh = ItemState(
        now - 60, "fresh", "The Silent Night 101 (2020)", {"year": 2020.0, "genres": ["Horror"]}
    )
    changes = [fresh, ItemState(now - 50, "2", withdrawn=True)]
    site.log(*changes, Profile(now - 40, "1", {"age": 80.0}))
    assert site.retrain() == Ending.DONE, site.output
    with site.registry.fetched(site.newest_version()) as candidate, site.registry.fetched(first) as active:
        contenders = Contenders(candidate, active, site.training_data().dataset)

    def ranked(contender, at):
        context = contender.before(Row("5", "", at, None, None, True, "click", {}), ())
        return [
            (item.item_id, item.score) for item in rank(contender.engine, context, RankOptions(k=200)).items
        ]

    contenders.advance(until=now - 61)
    for contender in contenders.pair:
        assert not {"fresh", "2"} & dict(ranked(contender, now - 61)).keys()

    contenders.advance(until=now)
    serving.catalogue.apply(changes)
    served = rank(serving, serving.stored_context("5", None, now), RankOptions(k=200)).items
    assert ranked(contenders.active, now) == [(item.item_id, item.score) for item in served]
    for contender in contenders.pair:
        assert "fresh" in dict(ranked(contender, now))
        assert 80 in contender.before(Row("1", "", now, None, None, True, "click", {}), ()).values
