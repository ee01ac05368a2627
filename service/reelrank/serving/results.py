"""A worker's part in the results: it notes searches that found nothing, and answers for a period."""

import asyncio
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

from reelrank.errors import RegistryError, StoreError
from reelrank.registry import Registry
from reelrank.results.replies import ResultsQuery, ResultsReply
from reelrank.results.searches import KEPT_PER_DAY, Search, add_searches, plain
from reelrank.serving.deployment import Versions
from reelrank.store.base import Store
from reelrank.store.batches import SHARDS

# The most entries of the log that a report reads. Each takes up to a kilobyte of memory meanwhile.
_LOGGED_ENTRIES = 500_000


def _report(registry: Registry, log_lines: bytes, asked: ResultsQuery, cut_short: bool) -> ResultsReply:
    # A worker that nobody asks need not load pyarrow.
    from reelrank.results.report import BEHIND, report

    reply = report(registry, log_lines, asked)
    reply.warning = BEHIND if cut_short else reply.warning
    return reply


class Results:
    def __init__(self, store: Store, registry: Registry, versions: Versions) -> None:
        self._store, self._registry, self._versions = store, registry, versions
        self._searches: Counter[Search] = Counter()
        self._saving, self._reporting = asyncio.Lock(), asyncio.Lock()

    def note_empty_search(self, query: str, scenario: str | None) -> None:
        search = Search(datetime.now(UTC).date(), scenario or "", plain(query))
        if search.query and (search in self._searches or len(self._searches) < KEPT_PER_DAY):
            self._searches[search] += 1

    async def save_searches(self) -> None:
        async with self._saving:
            searches, self._searches = self._searches, Counter()
            try:
                if searches:
                    await asyncio.to_thread(add_searches, self._registry, searches)
            except RegistryError:
                self._searches = Counter(dict((searches + self._searches).most_common(KEPT_PER_DAY)))
                raise

    async def _logged(self) -> tuple[bytes, bool]:
        """The log's lines, and whether it has more."""
        backlog = (await self._store.status([])).backlog
        lines = (await self._store.oldest_logged(_LOGGED_ENTRIES)).lines
        # The limit is shared out among the shards, so one of them can reach it alone.
        return lines.entries, _LOGGED_ENTRIES // len(SHARDS) <= lines.size < backlog

    async def report(self, asked: ResultsQuery) -> ResultsReply:
        """One at a time, which bounds their memory."""
        with suppress(RegistryError):
            await self.save_searches()
        async with self._reporting:
            try:
                (lines, cut_short), outage = await self._logged(), None
            except StoreError as error:
                lines, cut_short, outage = b"", False, f"Only archived events are counted: {error}"
            reply = await asyncio.to_thread(_report, self._registry, lines, asked, cut_short)
        reply.warning = outage or reply.warning
        catalogue = self._versions.deployment.active.catalogue
        for item in (*reply.most_recommended, *reply.best_earning):
            if item.item_id in catalogue.positions:
                item.title = catalogue.titles[catalogue.positions[item.item_id]]
        return reply
