"""The catalogue."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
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
from reelrank.engine.catalogue import Catalogue, Item
from reelrank.errors import InputError, StoreError
from reelrank.features.columns import GROUP_ID
from reelrank.serving.pacing import paced

router = new_router("items")
KnownItem = Annotated[str, Path(examples=["1"])]
NewItem = Annotated[str, Path(examples=["new-film"])]
Count = Annotated[int, Query(ge=1, le=LIMITS.max_k)]
_PART = 100


def _flat(item: Item) -> dict[str, Any]:
    attributes = {"attributes": item.attributes} if item.attributes else {}
    group = {GROUP_ID: item.attributes[GROUP_ID]} if GROUP_ID in item.attributes else {}
    return flat_reply(ItemReply(item.item_id, item.title), {**group, **attributes, **item.features})


def _take_groups(request: Request, items: Sequence[ItemBody], place: str | None = None) -> None:
    features = worker_of(request).versions.deployment.active.schema.on("item")
    if all(feature.name.casefold() != GROUP_ID for feature in features):
        for at, item in enumerate(items):
            try:
                item.take_group()
            except InputError as error:
                raise (error.inside(f"{place}.{at}") if place else error) from None


def _listed(catalogue: Catalogue, texts: Sequence[str]) -> list[str]:
    """An id of the catalogue that holds a comma is taken whole."""
    ids = [
        one for text in texts for one in ([text] if text in catalogue.positions else text.split(",")) if one
    ]
    if len(ids) > LIMITS.max_k:
        raise InputError("ids", f"may name at most {LIMITS.max_k} items")
    return list(dict.fromkeys(ids))


def _withdrawn(catalogue: Catalogue, query: str, k: int) -> list[str]:
    return [catalogue.ids[at] for at in catalogue.search(query, k, withdrawn=True)]


@router.get("/items", responses=gives(SearchReply))
async def search_items(
    request: Request,
    query: Annotated[str, Query(max_length=LIMITS.max_id_length, examples=["toy story"])] = "",
    k: Count = 10,
    ids: Annotated[list[str] | None, Query(description="These items, in order, with commas between.")] = None,
    withdrawn: Annotated[bool, Query(description="Only items that are withdrawn.")] = False,
) -> Response:
    """Search as `/rank` does but without a user, read many by their ids, or list those that are withdrawn."""
    only(request, *(("query", "k", "ids") if ids is None else ("ids",)), "withdrawn")
    worker = worker_of(request)
    if ids is None and not withdrawn:
        return json_reply({"items": list(map(_flat, await worker.reader.search(query, k)))})
    # Another worker may have changed them a moment ago. If the store is down, what is known will do.
    with suppress(StoreError):
        await worker.sync.follow_items()
    catalogue = worker.versions.deployment.active.catalogue
    wanted = (
        await asyncio.to_thread(_withdrawn, catalogue, query, k) if ids is None else _listed(catalogue, ids)
    )
    items, missing = [], []
    async for part in paced(wanted, _PART):
        for item_id in part:
            at = catalogue.positions.get(item_id)
            if at is None or catalogue.withdrawn[at] != withdrawn:
                missing.append(item_id)
            else:
                items.append(_flat(catalogue.item(at)) | ({"withdrawn": True} if withdrawn else {}))
    return json_reply({"items": items} if ids is None else {"items": items, "missing": missing})


@router.get("/items/{item_id:path}/similar", responses=gives(SimilarReply))
async def similar_items(request: Request, item_id: KnownItem, k: Count = 10) -> Response:
    """Items that are alike, by what they are and by who chooses them."""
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
    _take_groups(request, [body])
    return json_reply(_flat(await worker_of(request).items.put(item_id, body)))


@router.patch("/items", responses=gives(PatchedItemsReply))
async def patch_items(request: Request, body: ItemsPatch) -> Response:
    """Change named values of many items. An unknown id is created. One bad entry refuses them all."""
    _take_groups(request, body.items, "items")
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
