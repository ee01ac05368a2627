"""Several lists for one visitor, who is read from the store once."""

from collections.abc import Sequence

from reelrank.engine.engine import Engine
from reelrank.engine.query import QueryContext
from reelrank.engine.ranking import RankOptions
from reelrank.engine.shelves import Filled, Shelf, fill
from reelrank.features.encoder import Vocabulary
from reelrank.serving.reader import Answer, Reader
from reelrank.serving.tasks import RANK, Task, UserRequest


async def page(
    reader: Reader, engine: Engine, request: UserRequest, shelves: Sequence[Shelf]
) -> Answer[list[Filled]]:
    def score(
        engine: Engine, inputs: Sequence[tuple[QueryContext, RankOptions]], vocabulary: Vocabulary
    ) -> list[list[Filled]]:
        return [fill(engine, context, shelves, vocabulary) for context, _ in inputs]

    heavy = engine.catalogue.size > 40_000 or any(
        one.options.explain or one.options.k > 100 for one in shelves
    )
    job = engine, (request, RankOptions())
    return (await reader._together(Task(RANK.prepare, score), [job], heavy))[0]
