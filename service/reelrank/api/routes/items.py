"""The catalogue."""

from typing import Annotated, Any

from fastapi import Path, Query, Request, Response

from reelrank.api.replies import (
    ItemReply,
    SearchReply,
    SimilarItem,
    SimilarReply,
    WithdrawnReply,
    flat_reply,
    json_reply,
)
from reelrank.api.requests import ItemBody
from reelrank.api.routing import gives, new_router, worker_of
from reelrank.api.values import LIMITS, path_id
from reelrank.engine.catalogue import Item
from reelrank.errors import InputError

router = new_router("items")
KnownItem = Annotated[str, Path(examples=["1"])]
NewItem = Annotated[str, Path(examples=["new-film"])]
Count = Annotated[int, Query(ge=1, le=LIMITS.max_k)]


def _only(request: Request, *valid: str) -> None:
    """A misspelt `query` would otherwise list popular items as if they matched."""
    for name in request.query_params.keys() - valid:
        raise InputError(name[:64], f"no such parameter; valid parameters: {', '.join(valid)}")


def _flat(item: Item) -> dict[str, Any]:
    return flat_reply(ItemReply(item.item_id, item.title), item.features)


@router.get("/items", responses=gives(SearchReply))
async def search_items(
    request: Request,
    query: Annotated[str, Query(max_length=LIMITS.max_id_length, examples=["toy story"])] = "",
    k: Count = 10,
) -> Response:
    """Titles that hold every word of the query, whatever the case and accents."""
    _only(request, "query", "k")
    return json_reply({"items": list(map(_flat, await worker_of(request).reader.search(query, k)))})


@router.get("/items/{item_id:path}/similar", responses=gives(SimilarReply))
async def similar_items(request: Request, item_id: KnownItem, k: Count = 10) -> Response:
    """Items that the same people choose."""
    _only(request, "k")
    answer = await worker_of(request).reader.similar(path_id("item_id", item_id), k)
    items = [SimilarItem(item.item_id, item.title, item.score) for item in answer.result]
    return json_reply(SimilarReply(items, answer.version, answer.degraded))


@router.put("/items/{item_id:path}", responses=gives(ItemReply))
async def put_item(request: Request, item_id: NewItem, body: ItemBody) -> Response:
    """Add an item or replace its features. A withdrawn item is offered again."""
    item_id = path_id("item_id", item_id)
    features = body.features("item_id", item_id)
    return json_reply(_flat(await worker_of(request).writer.put_item(item_id, body.title, features)))


@router.get("/items/{item_id:path}", responses=gives(ItemReply))
async def get_item(request: Request, item_id: KnownItem) -> Response:
    """An item's title and features."""
    return json_reply(_flat(await worker_of(request).reader.item(path_id("item_id", item_id))))


@router.delete("/items/{item_id:path}", responses=gives(WithdrawnReply))
async def withdraw_item(request: Request, item_id: NewItem) -> Response:
    """Stop offering an item, in this version and in later ones."""
    item_id = path_id("item_id", item_id)
    await worker_of(request).writer.withdraw_item(item_id)
    return json_reply(WithdrawnReply(item_id))
