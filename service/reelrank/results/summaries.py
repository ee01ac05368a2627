"""Sums of the archived events, kept in the registry so that a report need not read the archive.

results/index.json   the file of each part, and the newest file of the archive that they stand for
totals               events and value by day, scenario and type
2026-03, ...         impressions and value by day, scenario and item, one part for each month
months               the same by month, so that a year needs no more reading than a month
orders               recent orders, which a return may yet take back
"""

import secrets
import time
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from reelrank import scenarios
from reelrank.archive.contents import ARCHIVE, DamagedFileError, number_of, parquet_sizes
from reelrank.archive.erasures import read_erasures
from reelrank.archive.merges import with_owners
from reelrank.archive.parquet import read_table, without_erased, write_table
from reelrank.errors import ConflictError, RegistryError
from reelrank.events import IMPRESSION
from reelrank.registry import Registry
from reelrank.results.credit import DAY, EVENT_COLUMNS, credited, merges_in
from reelrank.results.replies import CREDIT_DAYS, RETURN_DAYS
from reelrank.versioned import decoded

TOTALS, MONTHS, ORDERS = "totals", "months", "orders"
_FOLDER, _FORMAT = "results", 1
_INDEX = f"{_FOLDER}/index.json"
_REMEDY = f"Restore it, or delete {_INDEX} to count again from the archive"
# Of archive files held in memory at once: new ones, and older ones to search. An entry takes 25.
_GROUP_BYTES, _SEARCHED_BYTES = 12 * 2**20, 2 * 2**20


class Index(Struct, frozen=True):
    format_version: int = _FORMAT
    through: int = -1
    files: dict[str, str] = {}


def summed(tables: Iterable[pa.Table]) -> pa.Table:
    """One row for each set of values beside `count` and `value`."""
    table = pa.concat_tables(tables)
    keys = [name for name in table.column_names if name not in ("count", "value")]
    sums = table.group_by(keys, use_threads=False).aggregate([("count", "sum"), ("value", "sum")])
    return sums.select([*keys, "count_sum", "value_sum"]).rename_columns([*keys, "count", "value"])


def months_of(table: pa.Table) -> np.ndarray:
    return np.asarray(table["day"].to_numpy().astype("datetime64[M]"))


def _by_day(events: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Totals, and items. An item's `count` is of its impressions."""
    days = pa.array((events["timestamp"].to_numpy() // DAY).astype(np.int32), pa.date32())
    common = {"day": days, "scenario": events["scenario"], "value": pc.fill_null(events["value"], 0.0)}
    totals = pa.table(common | {"type": events["type"], "count": np.ones(len(events), np.int64)})
    shown = pc.equal(events["type"], IMPRESSION)
    items = pa.table(common | {"item_id": events["item_id"], "count": pc.cast(shown, pa.int64())})
    counts = pc.and_(pc.is_valid(items["scenario"]), pc.or_(shown, pc.not_equal(items["value"], 0)))
    counts = pc.and_not(counts, pc.fill_null(events["unlisted"], False))
    return summed([totals]), summed([items.filter(counts)])


def _parsed(text: bytes | None) -> Index:
    return decoded(_INDEX, text or b"{}", Index, _FORMAT, _REMEDY)


class Summaries:
    """As they stood at one moment. ConflictError means that another run has replaced them since."""

    def __init__(self, registry: Registry) -> None:
        registry.check_present()
        self._registry, self.index = registry, _parsed(registry.read(_INDEX))
        self._sizes = parquet_sizes(registry, ARCHIVE)
        files = sorted(self._sizes, key=number_of)
        self._counted = [name for name in files if number_of(name) <= self.index.through]
        # The archive's other files, oldest first.
        self.uncounted = list(self._groups(files[len(self._counted) :], _GROUP_BYTES))

    def _groups(self, names: list[str], most_bytes: int) -> Iterator[list[str]]:
        group, size = [], 0
        for name in names:
            group.append(name)
            size += self._sizes[name]
            # Files without a number stay together, since `through` cannot tell them apart.
            if (size > most_bytes and number_of(name)) or name == names[-1]:
                yield group
                group, size = [], 0

    def entries(self, names: list[str]) -> list[pa.Table]:
        return [read_table(self._registry, name, EVENT_COLUMNS) for name in names]

    def part(self, name: str) -> list[pa.Table]:
        """One table, or none."""
        file = self.index.files.get(name)
        try:
            return [read_table(self._registry, file)] if file else []
        except DamagedFileError:
            self._check_current(self._registry.read(_INDEX))
            raise RegistryError(f"{file} cannot be read. {_REMEDY}") from None

    def _check_current(self, text: bytes | None) -> None:
        if _parsed(text) != self.index:
            raise ConflictError("the results are being brought up to date; ask again")

    def counted(self, tables: list[pa.Table]) -> tuple[pa.Table, pa.Table, pa.Table]:
        """The totals with these entries added, what the entries add to the items, and their orders."""
        registry, entries, before = self._registry, pa.concat_tables(tables), self.part(TOTALS)
        received, happened = (pc.min(entries[name]).as_py() for name in ("received_at", "timestamp"))
        recent = []
        if happened is not None:
            # An event that is reported late needs older lists, up to a limit.
            since = np.clip(happened, received - CREDIT_DAYS * DAY, received) - CREDIT_DAYS * DAY
            recent = [name for name in self._counted if number_of(name) > since * 1e9]
        # A deleted scenario keeps its name in the figures.
        known = {*scenarios.parse(registry.read(scenarios.FILE)).scenarios}
        known.update(*(table["scenario"].unique().drop_null().to_pylist() for table in before))
        events, orders = credited(
            entries,
            (pa.concat_tables(self.entries(group)) for group in self._groups(recent[::-1], _SEARCHED_BYTES)),
            lambda: self.part(ORDERS),
            registry.manifest(registry.active()).schema,
            known,
        )
        totals, items = _by_day(events)
        return summed([*before, totals]), items, orders

    def _additions(self, names: list[str]) -> Iterator[tuple[str, pa.Table]]:
        orders = self.part(ORDERS)
        if names:
            entries = self.entries(names)
            totals, items, new_orders = self.counted(entries)
            merges = merges_in(pa.concat_tables(entries))
            orders = [*(with_owners(table, merges) for table in orders), new_orders]
            yield TOTALS, totals
            months = months_of(items)
            by_month = items.set_column(0, "day", pa.array(months.astype("datetime64[D]"), pa.date32()))
            yield MONTHS, summed([*self.part(MONTHS), by_month])
            for month in np.unique(months):
                yield str(month), summed([*self.part(str(month)), items.filter(months == month)])
        if orders:
            all_orders = pa.concat_tables(orders)
            kept = without_erased(all_orders, read_erasures(self._registry))
            # While an old archive is being counted, the returns still to come are old too.
            now = min(time.time(), number_of(names[-1]) / 1e9) if names else time.time()
            kept = kept.filter(pc.greater(kept["received_at"], now - RETURN_DAYS * DAY))
            if names or len(kept) < len(all_orders):
                yield ORDERS, kept

    def extend(self) -> None:
        """By the oldest group of files. A run that dies, or loses a race, changes nothing."""
        names, files = next(iter(self.uncounted), []), {}
        for part, table in self._additions(names):
            files[part] = f"{_FOLDER}/{part}-{secrets.token_hex(8)}.parquet"
            write_table(self._registry, files[part], table)
        if not files:
            return
        index = Index(_FORMAT, max([self.index.through, *map(number_of, names)]), self.index.files | files)
        # Listed before the index changes, so that no file of a later run is among them.
        unused = parquet_sizes(self._registry, _FOLDER).keys() - index.files.values()

        def replaced(text: bytes | None) -> bytes:
            self._check_current(text)
            return msgspec.json.encode(index)

        self._registry.update(_INDEX, replaced)
        for name in unused:
            self._registry.remove(name)


def summarise(registry: Registry) -> None:
    """Count the archive's new files, and forget erased users' orders. Call it after archiving."""
    while True:
        summaries = Summaries(registry)
        try:
            summaries.extend()
        except ConflictError:
            continue
        if len(summaries.uncounted) <= 1:
            return
