"""One ranked list, and a page of them."""

from collections.abc import Sequence
from typing import cast

from fastapi import Request, Response
from msgspec.structs import astuple

from reelrank.api import metrics
from reelrank.api.browser import Browser, for_a_page, not_public
from reelrank.api.replies import PageReply, RankReply, ShelfReply, ShownItem, json_reply
from reelrank.api.requests import (
    PageRequest,
    RankRequest,
    ScenarioBody,
    ShelfRequest,
    check_page,
    check_rules,
)
from reelrank.api.routing import BROWSER, REQUEST_ID, gives, new_router, worker_of
from reelrank.engine.engine import Engine
from reelrank.engine.ranking import RankedItem, RankOptions
from reelrank.errors import InputError
from reelrank.experiments import holdout
from reelrank.serving.fields import Fields
from reelrank.serving.pacing import paced
from reelrank.serving.shelves import Shelf
from reelrank.serving.worker import Worker
from reelrank.serving.writer import request_id

router = new_router("scoring")

_FIELDS_PART = 100
_NO_SCENARIO = ScenarioBody.model_validate({})


async def _asked(
    worker: Worker, own: RankRequest | ShelfRequest, at: float | None, browser: Browser | None
) -> tuple[Shelf, list[str] | None]:
    """What a request and its scenario ask for together, and the fields to return."""
    try:
        stored = (
            None if own.scenario is None else ScenarioBody.saved(await worker.scenarios.named(own.scenario))
        )
    except InputError:
        if not browser:
            raise
        stored = None
    if browser and not (stored and stored.public):
        raise not_public()
    asked = (stored or _NO_SCENARIO).under(own)
    options = asked.options(stored.filter if stored else None, at)
    if browser:
        # Reasons name the items of a history, and a page can put a hidden item into one.
        options.explain = False
    return Shelf(options, asked.for_each, asked.shelves, bool(browser)), asked.fields


async def _shown(engine: Engine, items: list[RankedItem], names: Sequence[str] | None) -> list[ShownItem]:
    if not names:
        # They are encoded alike, and most requests should not pay for a copy.
        return cast("list[ShownItem]", items)
    fields = Fields(engine.catalogue, names)
    return [
        ShownItem(*astuple(item), fields.of(item.item_id))  # type: ignore[call-arg]
        async for part in paced(items, _FIELDS_PART)
        for item in part
    ]


def _note_search(worker: Worker, options: RankOptions, scenario: str | None, found: int) -> None:
    # The console's previews ask for reasons, and are no customer's searches.
    if options.query and not found and not options.explain:
        worker.results.note_empty_search(options.query, scenario)


async def _ranked(request: Request, body: RankRequest, browser: Browser | None) -> Response:
    worker, unique = worker_of(request), request.scope[REQUEST_ID]
    if body.filter or body.boost:
        check_rules([body])
    if body.scenario is None and not browser:
        options, names = body.options(None, body.timestamp), body.fields
    else:
        shelf, names = await _asked(worker, body, body.timestamp, browser)
        if shelf.for_each:
            raise InputError("scenario", "has `for_each`, which makes several lists; ask /page for it")
        options, unique = shelf.options, f"{unique}~{body.scenario}"
    deployment = worker.versions.deployment
    answer = await worker.reader.rank(body, options)
    items, unknown, unmatched = answer.result
    shown = await _shown(deployment.serving([body.user_id]) if names else deployment.active, items, names)
    _note_search(worker, options, body.scenario, len(items))
    if body.scenario is not None:
        metrics.count_scenario(body.scenario, answer)
    metrics.count_answer("/rank", answer, [item.probability for item in items[:1]], [unknown])
    if browser:
        # They would tell a page the values in the scenario's rules, and whether an item exists.
        unknown, unmatched = [], ()
    name = request_id(answer.version, unique)
    reply = RankReply(shown, name, answer.version, unknown, answer.degraded, list(unmatched) or None)
    if options.explain:
        reply.held_out = holdout.options_for(worker.versions.state, body.user_id, options) is not options
    return json_reply(reply)


@router.post("/rank", responses=gives(RankReply))
async def rank(request: Request, body: RankRequest) -> Response:
    """The best `k` of the given candidates, or of the whole catalogue."""
    browser: Browser | None = request.scope[BROWSER]
    if browser:
        browser.check_lists(body, [body])
    try:
        return await _ranked(request, body, browser)
    except InputError as error:
        raise (for_a_page(error) if browser else error) from None


async def _paged(request: Request, body: PageRequest, browser: Browser | None) -> Response:
    worker, shelves, names = worker_of(request), list[Shelf](), list[Sequence[str] | None]()
    check_rules(body.shelves)
    for place, own in enumerate(body.shelves):
        try:
            shelf, fields = await _asked(worker, own, body.timestamp, browser)
        except InputError as error:
            raise error.inside(f"shelves.{place}") from None
        shelves.append(shelf)
        names.append(fields)
    check_page(shelves)
    if browser:
        browser.shared.lists.spend(sum(shelf.count - 1 for shelf in shelves))
    engine = worker.versions.deployment.serving([body.user_id])
    answer = await worker.reader.page(body, shelves, engine)
    replies, unknown = [], dict[str, None]()
    for number, (place, ranking, value, title) in enumerate(answer.result):
        scenario = body.shelves[place].scenario
        unique = f"{request.scope[REQUEST_ID]}-{number}"
        try:
            items = await _shown(engine, ranking.items, names[place])
        except InputError as error:
            raise error.inside(f"shelves.{place}") from None
        _note_search(worker, shelves[place].options, scenario, len(items))
        if scenario is not None:
            metrics.count_scenario(scenario, answer._replace(result=ranking))  # type: ignore[arg-type]
            unique = f"{unique}~{scenario}"
        unmatched = None if browser else list(ranking.unmatched) or None
        replies.append(ShelfReply(items, request_id(answer.version, unique), place, value, title, unmatched))
        unknown |= dict.fromkeys(ranking.unknown)
    firsts = [reply.items[0].probability for reply in replies if reply.items]
    metrics.count_answer("/page", answer, firsts, [list(unknown)])
    return json_reply(PageReply(replies, answer.version, [] if browser else list(unknown), answer.degraded))


@router.post("/page", responses=gives(PageReply))
async def fill_page(request: Request, body: PageRequest) -> Response:
    """Several lists for one visitor, with no item twice. An earlier shelf chooses first."""
    browser: Browser | None = request.scope[BROWSER]
    if browser:
        browser.check_lists(body, body.shelves)
    try:
        return await _paged(request, body, browser)
    except InputError as error:
        raise (for_a_page(error) if browser else error) from None
