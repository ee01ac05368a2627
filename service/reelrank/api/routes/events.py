"""Events, in our own form and in Segment's."""

from collections.abc import Sequence

from fastapi import Request, Response

from reelrank.api import metrics, segment
from reelrank.api.replies import EventsReply, SegmentReply, json_reply
from reelrank.api.requests import EventReport, EventsRequest
from reelrank.api.routing import BODY, BROWSER, gives, new_router, worker_of
from reelrank.errors import InputError
from reelrank.events import RETURN, takes_back
from reelrank.serving.pacing import paced
from reelrank.serving.worker import Worker

router = new_router("events")

_CALLS_PART = 50


async def _record(worker: Worker, events: Sequence[EventReport], public: bool = False) -> tuple[int, int]:
    """How many were accepted, and how many were duplicates."""
    schema = worker.versions.deployment.active.schema
    for event in events:
        if event.value and takes_back(schema, event.type, event.value):
            event.type = RETURN
    accepted, redated = await worker.writer.record(events, public)
    metrics.count_events(accepted, len(events) - accepted, redated)
    return accepted, len(events) - accepted


@router.post("/events", responses=gives(EventsReply))
async def record_events(request: Request, body: EventsRequest) -> Response:
    """Log events and update histories. One bad event refuses the whole batch."""
    worker = worker_of(request)
    if browser := request.scope[BROWSER]:
        user_ids = [event.user_id for event in body.events]
        browser.check_events(user_ids, len(request.scope[BODY]), worker.sync.status.backlog)
        await worker.experiments.refuse_new_labels([event.variant for event in body.events])
    return json_reply(EventsReply(*await _record(worker, body.events, bool(browser))))


async def _is_real_user(worker: Worker, user_id: str) -> bool:
    # A retrain learns from visitors too, and they must still be able to sign in afterwards.
    if not segment.looks_anonymous(user_id) and worker.versions.deployment.active.tables.packed_user(user_id):
        return True
    return await worker.writer.has_visitors(user_id)


async def _merged(worker: Worker, merge: segment.Merge) -> bool:
    """Any page can send such a call through Segment, so it must not take a user's history."""
    if await _is_real_user(worker, merge.visitor_id):
        return False
    try:
        await worker.writer.merge(*merge)
    except InputError:
        return False
    return True


@router.post("/events/segment", responses=gives(SegmentReply))
async def record_segment_calls(request: Request, body: segment.SegmentRequest) -> Response:
    """A webhook for Segment and RudderStack. Calls of no use are ignored, since refused ones come again."""
    worker = worker_of(request)
    engine, events, tracked = worker.versions.deployment.active, list[EventReport](), 0
    segment.check_size(body.batch)
    merges: list[segment.Merge] = []
    async for calls in paced(body.batch, _CALLS_PART):
        for call in calls:
            found = list(segment.events_of(call, engine.schema, engine.catalogue.positions))
            events += found
            tracked += bool(found)
            merges += filter(None, [segment.merge_of(call)])
    # The events first, so that a merge carries over those of its own batch.
    accepted, duplicates = await _record(worker, events) if events else (0, 0)
    done = {merge: await _merged(worker, merge) for merge in dict.fromkeys(merges)}
    merged = sum(done[merge] for merge in merges)
    ignored = len(body.batch) - tracked - merged
    metrics.count_ignored_calls(ignored)
    return json_reply(SegmentReply(accepted, duplicates, merged, ignored))
