"""Several lists for one visitor, who is read from the store once."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from reelrank.engine.engine import Engine
from reelrank.engine.query import QueryContext
from reelrank.engine.ranking import RankOptions
from reelrank.features.encoder import Vocabulary
from reelrank.serving.shelves import Filled, Shelf, fill
from reelrank.serving.tasks import RANK, Task, UserRequest
from reelrank.serving.users import Found

PageJob = tuple[UserRequest, Sequence[Shelf]]
_Input = tuple[QueryContext, list[Shelf]]


def _prepare(engine: Engine, jobs: Iterable[PageJob], found: Found) -> tuple[list[_Input], set[str]]:
    jobs = list(jobs)
    contexts, needed = RANK.prepare(engine, [(request, RankOptions()) for request, _ in jobs], found)
    inputs = []
    for (request, shelves), (context, _) in zip(jobs, contexts, strict=True):
        shown = found.shown.get(request.user_id or "") if any(one.options.rotate for one in shelves) else None
        inputs.append(
            (context, [replace(one, options=one.options.with_shown(shown, context.time)) for one in shelves])
        )
    return inputs, needed


def _fill(engine: Engine, inputs: Sequence[_Input], vocabulary: Vocabulary) -> list[list[Filled]]:
    return [fill(engine, context, shelves, vocabulary) for context, shelves in inputs]


PAGE = Task(_prepare, _fill)
