"""Events and users."""

from typing import Annotated

from fastapi import Path, Request, Response

from reelrank.api import metrics
from reelrank.api.replies import ErasedReply, EventsReply, ProfileReply, UserReply, flat_reply, json_reply
from reelrank.api.requests import EventsRequest, UserBody
from reelrank.api.routing import ALLOWANCE, BODY, gives, new_router, worker_of
from reelrank.api.values import path_id

router = new_router("users")
UserId = Annotated[str, Path(examples=["new-user"])]


@router.post("/events", responses=gives(EventsReply))
async def record_events(request: Request, body: EventsRequest) -> Response:
    """Log events and update histories. One bad event refuses the whole batch."""
    worker = worker_of(request)
    if allowance := request.scope[ALLOWANCE]:
        allowance.spend(len(body.events), len(request.scope[BODY]), worker.sync.status.backlog)
    accepted, redated = await worker.writer.record(body.events)
    metrics.count_events(accepted, len(body.events) - accepted, redated)
    return json_reply(EventsReply(accepted, len(body.events) - accepted))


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
