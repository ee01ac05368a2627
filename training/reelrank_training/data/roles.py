"""Which column of the log has which role: by the config, by name, and for the ids by the other files."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank.features.kinds.base import Numbers
from reelrank_training.data.dataset import Reading
from reelrank_training.data.features import FileCells
from reelrank_training.data.sources import GROUP_ID, ID_ROLES, USUAL_NAMES, Role, find_name, named, setting
from reelrank_training.data.table import SAMPLE_ROWS, TextTable

EVENT_ROLES: tuple[Role, ...] = ("type", "value", "order_id", "position")
LISTED_COLUMNS = 30
# These are for `named`.
THINGS = {
    "user_id": r"(.*_)?(email|customer|user|person|student|learner|player|subscriber)(_id)?",
    "item_id": r"(.*_)?(skus?|products|items|artist|album|game|course|recipe)(_ids?)?",
}
OCCASION_ID = (
    r"(.*_)?((request|session|event|impression|transaction|order|review|row|trace)_?(uu)?id|session)"
)
PERSON_ID = (
    r"(.*_)?(user|customer|member|visitor|client|buyer|person|anonymous|anon|cookie|device|browser|distinct)"
    r"(_unique|_pseudo)?_?(id|uuid|key)|((user|customer|buyer|billing|contact|hashed)_)?e_?mail(_address|_hash)?"
)
CLOCK_TIME = r"(?i)^([01]?\d|2[0-3]):[0-5]\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?([a-z]{1,4}|[+-][\d:]+)?$"


def missing_column(table: TextTable, role: str, wanted: str = "", reason: str = "") -> DataError:
    found = ", ".join(repr(name[:40]) for name in table.names[:LISTED_COLUMNS])
    return DataError(
        f"{table.file}: the header row has no column {wanted or role!r}{reason}; it has {found}. "
        f"Name the column in the config:{setting('data.columns', role, 'its name')}"
    )


def require_header(table: TextTable, role: Role, which: str) -> None:
    """Called where no name is known. Names that are numbers or values of their own column are data."""
    head = table.cells[:1000]
    is_data = (re.match(r"[-+]?\d", name) or name in head[name].to_pylist() for name in table.names)
    if table.row_word == "row" and any(is_data):
        example = {"log": [*ID_ROLES, "rating", "timestamp"], "items": [role, "title"]}.get(which, [role])
        names = [*example, *(f"column {n + 1}" for n in range(len(example), len(table.names)))]
        raise DataError(
            f"{table.file}: has no header, and so no column {role!r}: its first row is data "
            f"({', '.join(name[:40] for name in table.names[:LISTED_COLUMNS])}). Name the columns in the "
            f"config, in the file's order:{setting('data.headers', which, names[: max(2, len(table.names))])}"
        )


def share_found(ids: pa.ChunkedArray, table: TextTable, name: str) -> float:
    """Of some of the log's ids, in a side table's column that could be its key."""
    if pa.types.is_list(table.cells[name].type):
        return 0
    keys = table.column(name).cells
    # A shop's export repeats a key for each variant.
    if 20 * pc.count_distinct(keys).as_py() < len(keys):
        return 0
    return pc.mean(pc.is_in(pc.unique(ids[:SAMPLE_ROWS]).drop_null(), keys)).as_py() or 0


def single_share(keys: pa.ChunkedArray, cells: pa.ChunkedArray, least_rows: int = 2) -> float:
    """Of the keys with enough rows, those that always have the same cell. NaN if there are too few."""
    pairs = pa.table({"key": keys, "cell": cells}).drop_null()
    counts = pairs.group_by("key").aggregate([("cell", "count"), ("cell", "count_distinct")])
    distinct = counts.filter(pc.field("cell_count") >= least_rows)["cell_count_distinct"]
    return float(pc.mean(pc.equal(distinct, 1)).as_py()) if len(distinct) >= 5 else np.nan


class LogRoles:
    """`sides` holds the table that each id is the key of, where there is one. Evidence is the first rows'."""

    def __init__(self, table: TextTable, sides: Mapping[Role, TextTable], reading: Reading) -> None:
        self.table, self.sides, self.reading = table, sides, reading
        self.names: dict[Role, str] = {}
        self.reasons: dict[Role, str] = {}
        # What else later files must be read by. It joins the roles in `Schema.columns`.
        self.decided: dict[str, str] = {}
        # Columns that look like an outcome, and so are no features.
        self.suspects: dict[str, Role] = {}
        head = replace(table, cells=table.cells[:SAMPLE_ROWS])
        self.cells = cache(lambda name: FileCells(head.column(name), "context", []))
        for role in (role for role in get_args(Role) if role != GROUP_ID):
            self._by_name(role)
        for role in (role for role in ID_ROLES if role not in self.names):
            self._id_by_evidence(role, sides.get(role))
        if len(set(self.names.values())) < len(self.names):
            raise DataError(f"{table.file}: one column has two roles in {self.names}; correct [data.columns]")
        # In a log of reviews, `title` is the review's.
        if self.is_guessed("title") and self.fixed_share(self.names["title"], "item_id") < 0.6:
            del self.names["title"]

    @property
    def others(self) -> list[str]:
        return [name for name in self.table.names if name not in self.names.values()]

    @property
    def free(self) -> list[str]:
        """What the config says about a column outranks what its name suggests."""
        given = [*self.reading.config.columns.values(), *self.reading.config.context]
        taken = {find_name([name], self.table.names) for name in given}
        return [name for name in self.others if name not in taken]

    def is_open(self, role: Role) -> bool:
        return role not in self.names and role not in self.reading.config.columns

    def is_guessed(self, role: Role) -> bool:
        return role in self.names and role not in self.reading.config.columns

    def candidates(self, role: Role) -> Iterator[str]:
        """The free columns, fullest first, for as long as the role is open."""
        names = sorted(self.free, key=lambda name: self.table.cells[name].null_count)
        return (name for name in names if self.is_open(role))

    def take(self, role: Role, name: str, reason: str) -> None:
        self.names[role], self.reasons[role] = name, reason
        self.reading.notes.append(f"{self.table.column(name)}: read as {role}, because {reason}")

    def texts(self, name: str) -> pa.ChunkedArray:
        return self.cells(name).column.cells

    def numbers(self, name: str) -> Numbers:
        """The cells of a column of numbers; none for any other column."""
        numbers = self.cells(name).sampled_numbers()
        known = numbers[~np.isnan(numbers)]
        return known if len(known) > 0.9 * len(numbers) else known[:0]

    def fixed_share(self, name: str, role: Role) -> float:
        return single_share(self.texts(self.names[role]), self.texts(name))

    def varies(self, name: str) -> bool:
        """Unlike an item's average rating or a user's sign-up date, which a join repeats in every row."""
        return all(self.fixed_share(name, role) != 1 for role in ID_ROLES)

    def describes_item(self, name: str) -> bool:
        """A few items may have been renamed or repriced."""
        return self.fixed_share(name, "item_id") > 0.9 and not self.fixed_share(name, "user_id") >= 0.9

    def _by_name(self, role: Role) -> None:
        schema, configured = self.reading.schema, self.reading.config.columns.get(role)
        earlier, is_optional = schema.columns if schema else {}, bool(schema and role in EVENT_ROLES)
        if configured is not None:
            if name := find_name([configured], self.table.names):
                self.names[role], self.reasons[role] = name, "the config"
            elif role in ID_ROLES or (configured and role != "title" and not is_optional):
                raise missing_column(self.table, role, configured)
        elif role in earlier or not is_optional:
            # A `rating` that the first fit read as an amount stays one.
            free = [name for name in self.free if name == earlier.get(role) or name not in earlier.values()]
            wanted = [earlier.get(role, ""), *USUAL_NAMES[role]]
            name = find_name(wanted, self.table.names if role in ID_ROLES else free)
            if name and (schema or self._fits(role, name)):
                self.names[role] = name

    def _fits(self, role: Role, name: str) -> bool:
        """A `position` of "top", or a `value` of "high", is a feature, and a `time` of 10:05 has no day."""
        if role in ("position", "value"):
            numbers = self.numbers(name)
            return len(numbers) > 0 and (role == "value" or (numbers.min() >= 0 and not (numbers % 1).any()))
        return role != "timestamp" or not self.cells(name).are(CLOCK_TIME)

    def _held(self, names: Sequence[str], side: TextTable, keys: Sequence[str]) -> list[str]:
        return [one for one in names if any(share_found(self.texts(one), side, key) > 0.5 for key in keys)]

    def _id_by_evidence(self, role: Role, side: TextTable | None) -> None:
        if not self.names:
            require_header(self.table, role, "log")
        people = named(PERSON_ID, self.candidates(role))
        unfit = named(OCCASION_ID, self.free) + people * (role == "item_id")
        names = [name for name in self.free if name not in unfit]
        ids = named(r".*_(id|code|uuid|sku)|code|uuid|e_?mail", names)
        choices = {"it is the only other id": ids if self.names.keys() & ID_ROLES else []}
        if side:
            shared = {name: own for name in names if (own := find_name([name], side.names))}
            keys = [*shared.values()] or [find_name(["id"], side.names) or side.names[0]]
            side_ids = named(r".*(id|code|sku)", side.names) or keys
            choices = {
                f"{side.file} has this id too": [name for name in ids if name in shared],
                f"its values are ids in {side.file}": self._held(ids, side, side_ids),
                f"{side.file} has it too": self._held([*shared] or names, side, keys) or [*shared],
            }
        choices["of its name"] = named(THINGS[role], names)
        choices["it is the fullest id of a person"] = people[: role == "user_id"]
        for reason, candidates in choices.items():
            if len(candidates) == 1:
                return self.take(role, candidates[0], reason)
        raise missing_column(self.table, role)
