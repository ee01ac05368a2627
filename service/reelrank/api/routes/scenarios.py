"""Stored sets of /rank's fields."""

from typing import Annotated

import msgspec
from fastapi import Path, Request, Response
from msgspec.structs import replace

from reelrank import scenarios
from reelrank.api.replies import DeletedReply, SavedReply, ScenarioReply, ScenariosReply, json_reply
from reelrank.api.requests import ScenarioBody, Visit, check_page, check_rules
from reelrank.api.routing import gives, new_router, worker_of
from reelrank.engine.ranking import RankOptions
from reelrank.engine.rules.boost import Boost
from reelrank.engine.rules.filter import Unmatched
from reelrank.errors import InputError, NotFoundError
from reelrank.serving.fields import Fields
from reelrank.serving.shelves import Shelf
from reelrank.serving.worker import Worker

router = new_router("scenarios")
Name = Annotated[str, Path(examples=["home"])]
_NOBODY = Visit.model_validate({})


def _expected(request: Request) -> scenarios.Expected:
    def tags(header: str) -> list[str] | None:
        # A proxy that compresses a reply marks its tag as weak.
        text = request.headers.get(header)
        return None if text is None else [one.strip().removeprefix("W/") for one in text.split(",")]

    return scenarios.Expected(tags("if-match"), tags("if-none-match"))


async def _tried(worker: Worker, body: ScenarioBody) -> list[Unmatched]:
    """Raise as a request for it would, on any version and at any time. Say what matches no item."""
    check_rules([body])
    options = replace(body.options(), boost=[Boost(rule.filter, rule.by) for rule in body.boost or ()])
    shelves = [Shelf(options, body.for_each, body.shelves)]
    check_page(shelves)
    await worker.reader.try_out(options)
    for engine in worker.versions.deployment.engines:
        Fields(engine.catalogue, body.fields or ())
        try:
            await worker.reader.page(_NOBODY, shelves, engine)
        except InputError as error:
            raise InputError(error.field.removeprefix("shelves.0."), error.problem) from None
    unmatched = list((await worker.reader.rank(_NOBODY, options)).result.unmatched)
    if body.filter and not any(one.rule.startswith("filter.") for one in unmatched):
        passing = await worker.reader.rank(_NOBODY, RankOptions(k=1, filter=body.filter))
        unmatched += [] if passing.result.items else [Unmatched("filter", body.filter)]
    return unmatched


@router.get("/scenarios", responses=gives(ScenariosReply))
async def list_scenarios(request: Request) -> Response:
    """Every scenario's fields, by its name."""
    known = worker_of(request).scenarios
    await known.follow_scenarios()
    return json_reply(
        {
            "scenarios": {name: one.fields for name, one in known.stored.items()},
            "etags": {name: one.etag for name, one in known.stored.items()},
            "previous": known.previous,
        }
    )


@router.put("/scenarios/{name}", responses=gives(SavedReply))
async def put_scenario(request: Request, name: Name, body: ScenarioBody) -> Response:
    """Store fields of /rank under a name. Each version that serves tries them first.

    Send `If-None-Match: *` to replace none, or `If-Match` with the ETag of the one that you have read.
    """
    worker = worker_of(request)
    unmatched = await _tried(worker, body)
    fields = body.model_dump(exclude_unset=True, by_alias=True)
    scenario = scenarios.of(msgspec.json.encode(fields), worker.versions.deployment.active.schema)
    await worker.scenarios.save(name, scenario, _expected(request))
    return json_reply(
        fields | {"unmatched": unmatched} if unmatched else fields, 200, {"ETag": scenario.etag}
    )


@router.get("/scenarios/{name}", responses=gives(ScenarioReply))
async def get_scenario(request: Request, name: Name) -> Response:
    """A scenario's fields, as they were saved."""
    known = worker_of(request).scenarios
    await known.follow_scenarios()
    if name not in known.stored:
        raise NotFoundError(scenarios.missing(known.stored))
    return json_reply(known.stored[name].fields, 200, {"ETag": known.stored[name].etag})


@router.delete("/scenarios/{name}", responses=gives(DeletedReply))
async def delete_scenario(request: Request, name: Name) -> Response:
    """Requests that name it are refused from then on. It takes `If-Match`."""
    await worker_of(request).scenarios.save(name, None, _expected(request))
    return json_reply(DeletedReply(name))
