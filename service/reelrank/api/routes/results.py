"""What the lists earn."""

from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Literal

from fastapi import Query, Request, Response

from reelrank.api.replies import json_reply
from reelrank.api.routing import gives, new_router, only, worker_of
from reelrank.errors import InputError
from reelrank.results.replies import ResultsQuery, ResultsReply

router = new_router("results")

_DEFAULT_DAYS = 30
_EARLIEST = date(1900, 1, 1)


@router.get("/results", responses=gives(ResultsReply))
async def results(
    request: Request,
    first: Annotated[
        date | None, Query(alias="from", description=f"Left out, the period has {_DEFAULT_DAYS} days.")
    ] = None,
    last: Annotated[date | None, Query(alias="to", description="Included. Left out, it is today.")] = None,
    by: Literal["day", "scenario"] = "day",
    scenario: Annotated[str | None, Query(max_length=64, description="Only this one's lists.")] = None,
) -> Response:
    """Impressions, events and value for a period of UTC days, beside the period before."""
    only(request, "from", "to", "by", "scenario")
    for name, day in ("from", first), ("to", last):
        if day and day < _EARLIEST:
            raise InputError(name, f"must be {_EARLIEST} or later")
    last = last or datetime.now(UTC).date()
    first = first or last - timedelta(_DEFAULT_DAYS - 1)
    if first > last:
        raise InputError("from", "must not be after `to`")
    return json_reply(await worker_of(request).results.report(ResultsQuery(first, last, by, scenario)))
