"""The catalogue."""

from typing import Annotated, Any

from fastapi import Path, Query, Request, Response

from reelrank.api.replies import (
    ActivityReply,
    ItemReply,
    PatchedItemsReply,
    SearchReply,
    SimilarItem,
    SimilarReply,
    WithdrawnReply,
    flat_reply,
    json_reply,
)
from reelrank.api.requests import ItemBody, ItemsPatch
from reelrank.api.routing import gives, new_router, only, worker_of
from reelrank.api.values import LIMITS, path_id
from reelrank.engine.catalogue import Item

router = new_router("items")
KnownItem = Annotated[str, Path(examples=["1"])]
NewItem = Annotated[str, Path(examples=["new-film"])]
Count = Annotated[int, Query(ge=1, le=LIMITS.max_k)]


def _flat(item: Item) -> dict[str, Any]:
    attributes = {"attributes": item.attributes} if item.attributes else {}
    return flat_reply(ItemReply(item.item_id, item.title), {**attributes, **item.features})


@router.get("/items", responses=gives(SearchReply))
async def search_items(
    request: Request,
    query: Annotated[str, Query(max_length=LIMITS.max_id_length, examples=["toy story"])] = "",
    k: Count = 10,
) -> Response:
    """The item with this id, and titles that hold every word, whatever the case, accents and punctuation."""
    only(request, "query", "k")
    return json_reply({"items": list(map(_flat, await worker_of(request).reader.search(query, k)))})


@router.get("/items/{item_id:path}/similar", responses=gives(SimilarReply))
async def similar_items(request: Request, item_id: KnownItem, k: Count = 10) -> Response:
    """Items that the same people choose."""
    only(request, "k")
    answer = await worker_of(request).reader.similar(path_id("item_id", item_id), k)
    items = [SimilarItem(item.item_id, item.title, item.score) for item in answer.result]
    return json_reply(SimilarReply(items, answer.version, answer.degraded))


@router.get("/items/{item_id:path}/activity", responses=gives(ActivityReply))
async def item_activity(request: Request, item_id: KnownItem) -> Response:
    """An item, even a withdrawn one, and its likes per day of late."""
    found = await worker_of(request).reader.activity(path_id("item_id", item_id))
    return json_reply(found._asdict() | {"item": _flat(found.item)})


@router.put("/items/{item_id:path}", responses=gives(ItemReply))
async def put_item(request: Request, item_id: NewItem, body: ItemBody) -> Response:
    """Add an item or replace its features. A withdrawn item is offered again."""
    item_id = path_id("item_id", item_id)
    return json_reply(_flat(await worker_of(request).items.put(item_id, body)))


@router.patch("/items", responses=gives(PatchedItemsReply))
async def patch_items(request: Request, body: ItemsPatch) -> Response:
    """Change named values of many items. An unknown id is created. One bad entry refuses them all."""
    return json_reply(PatchedItemsReply(len(body.items), await worker_of(request).items.patch(body.items)))


@router.get("/items/{item_id:path}", responses=gives(ItemReply))
async def get_item(request: Request, item_id: KnownItem) -> Response:
    """An item's title, features and attributes."""
    return json_reply(_flat(await worker_of(request).reader.item(path_id("item_id", item_id))))


@router.delete("/items/{item_id:path}", responses=gives(WithdrawnReply))
async def withdraw_item(request: Request, item_id: NewItem) -> Response:
    """Stop offering an item, in this version and in later ones."""
    item_id = path_id("item_id", item_id)
    await worker_of(request).items.withdraw(item_id)
    return json_reply(WithdrawnReply(item_id))
