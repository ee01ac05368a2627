"""Users."""

from typing import Annotated

from fastapi import Path, Query, Request, Response

from reelrank.api.replies import (
    ErasedReply,
    MergedReply,
    PatchedUsersReply,
    ProfileReply,
    UserReply,
    UsersReply,
    flat_reply,
    json_reply,
)
from reelrank.api.requests import MergeRequest, UserBody, UsersPatch
from reelrank.api.routing import BROWSER, gives, new_router, only, worker_of
from reelrank.api.values import LIMITS, path_id

router = new_router("users")
UserId = Annotated[str, Path(examples=["new-user"])]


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


@router.post("/users/{user_id:path}/merge", responses=gives(MergedReply))
async def merge_visitor(request: Request, user_id: UserId, body: MergeRequest) -> Response:
    """Move a visitor's history to the user whom they have signed in as. It can be sent again."""
    worker, user_id = worker_of(request), path_id("user_id", user_id)
    if browser := request.scope[BROWSER]:
        browser.check_merge(user_id, body.visitor_id, worker.sync.status.backlog)
    return json_reply(MergedReply(user_id, await worker.writer.merge(user_id, body.visitor_id)))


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
