"""Stored sets of /rank's fields."""

from typing import Annotated

import msgspec
from fastapi import Path, Request, Response

from reelrank import scenarios
from reelrank.api.replies import DeletedReply, ScenarioReply, ScenariosReply, json_reply
from reelrank.api.requests import RankFields
from reelrank.api.routing import gives, new_router, worker_of
from reelrank.errors import NotFoundError

router = new_router("scenarios")
Name = Annotated[str, Path(examples=["home"])]


@router.get("/scenarios", responses=gives(ScenariosReply))
async def list_scenarios(request: Request) -> Response:
    """Every scenario's fields, by its name."""
    known = worker_of(request).scenarios
    await known.follow_scenarios()
    return json_reply({"scenarios": {name: one.fields for name, one in known.stored.items()}})


@router.put("/scenarios/{name}", responses=gives(ScenarioReply))
async def put_scenario(request: Request, name: Name, body: RankFields) -> Response:
    """Store fields of /rank under a name. Each version that serves tries them first."""
    worker = worker_of(request)
    await worker.reader.try_out(body.options())
    fields = msgspec.json.encode(body.model_dump(exclude_unset=True))
    await worker.scenarios.save(name, scenarios.of(fields, worker.versions.deployment.active.schema))
    return json_reply(msgspec.Raw(fields))


@router.get("/scenarios/{name}", responses=gives(ScenarioReply))
async def get_scenario(request: Request, name: Name) -> Response:
    """A scenario's fields, as they were saved."""
    known = worker_of(request).scenarios
    await known.follow_scenarios()
    if name not in known.stored:
        raise NotFoundError(scenarios.missing(known.stored))
    return json_reply(known.stored[name].fields)


@router.delete("/scenarios/{name}", responses=gives(DeletedReply))
async def delete_scenario(request: Request, name: Name) -> Response:
    """Requests that name it are refused from then on."""
    await worker_of(request).scenarios.save(name, None)
    return json_reply(DeletedReply(name))
