"""Events and users."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import Path, Query, Request, Response

from reelrank.api import metrics
from reelrank.api.replies import (
    ErasedReply,
    EventsReply,
    PatchedUsersReply,
    ProfileReply,
    UserReply,
    UsersReply,
    flat_reply,
    json_reply,
)
from reelrank.api.requests import EventReport, EventsRequest, UserBody, UsersPatch
from reelrank.api.routing import BODY, BROWSER, gives, new_router, only, worker_of
from reelrank.api.values import LIMITS, path_id
from reelrank.events import RETURN, takes_back
from reelrank.serving.worker import Worker

router = new_router("users")
UserId = Annotated[str, Path(examples=["new-user"])]


async def _record(worker: Worker, events: Sequence[EventReport]) -> tuple[int, int]:
    """How many were accepted, and how many were duplicates."""
    schema = worker.versions.deployment.active.schema
    for event in events:
        if event.value and takes_back(schema, event.type, event.value):
            event.type = RETURN
    accepted, redated = await worker.writer.record(events)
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
    return json_reply(EventsReply(*await _record(worker, body.events)))


@router.get("/users", responses=gives(UsersReply))
async def search_users(
    request: Request,
    query: Annotated[str, Query(max_length=LIMITS.max_id_length, examples=["1"])] = "",
    k: Annotated[int, Query(ge=1, le=LIMITS.max_k)] = 10,
    random: Annotated[bool, Query(description="Pick users at random, in place of a query.")] = False,
) -> Response:
    """Users whose id holds the query. One who came after the fit is found by the whole id alone."""
    only(request, "query", "k", "random")
    found = await worker_of(request).reader.search_users(None if random and not query else query, k)
    return json_reply({"users": [flat_reply(ProfileReply(user_id), one) for user_id, one in found.items()]})


@router.patch("/users", responses=gives(PatchedUsersReply))
async def patch_users(request: Request, body: UsersPatch) -> Response:
    """Change named features of many users. An unknown id is created. One bad entry refuses them all."""
    entries = [(one.user_id, one.features("user_id", one.user_id)) for one in body.users]
    await worker_of(request).writer.patch_users(entries)
    return json_reply(PatchedUsersReply(len(entries)))


@router.put("/users/{user_id:path}", responses=gives(ProfileReply))
async def put_user(request: Request, user_id: UserId, body: UserBody) -> Response:
    """Replace a user's features. The history stays."""
    user_id = path_id("user_id", user_id)
    features = await worker_of(request).writer.put_user(user_id, body.features("user_id", user_id))
    return json_reply(flat_reply(ProfileReply(user_id), features))


@router.get("/users/{user_id:path}", responses=gives(UserReply))
async def get_user(request: Request, user_id: UserId) -> Response:
    """A user's features and history."""
    user = await worker_of(request).reader.user(path_id("user_id", user_id))
    return json_reply(flat_reply(UserReply(user.user_id, user.history), user.features))


@router.delete("/users/{user_id:path}", responses=gives(ErasedReply))
async def erase_user(request: Request, user_id: UserId) -> Response:
    """Erase a user's profile, history and logged events, for good."""
    user_id = path_id("user_id", user_id)
    await worker_of(request).writer.erase_user(user_id)
    return json_reply(ErasedReply(user_id))
