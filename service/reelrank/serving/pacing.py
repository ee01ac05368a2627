"""Share the event loop between long work and requests."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

from reelrank.store.batches import chunks

T = TypeVar("T")

# A request takes several turns of the loop. Merely yielding would make it wait for a part at each of them.
_PAUSE_SECONDS = 0.001


async def paced(things: Iterable[T], size: int) -> AsyncIterator[list[T]]:
    """Choose `size` so that a part takes about two milliseconds."""
    for at, part in enumerate(chunks(things, size)):
        if at:
            await asyncio.sleep(_PAUSE_SECONDS)
        yield part
