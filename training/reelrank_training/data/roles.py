"""Find the columns that are not features: by the config, by name, then by values and the other files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank.features.kinds import KINDS
from reelrank.features.kinds.list import ELEMENT_MARK
from reelrank_training.data.dataset import Reading
from reelrank_training.data.features import OCCASION_ID, FileCells
from reelrank_training.data.outcomes import apparent_role, names_a_rating, word_set
from reelrank_training.data.reader import Which
from reelrank_training.data.sources import (
    ID_ROLES,
    IGNORE,
    USUAL_NAMES,
    Role,
    find_name,
    name_words,
    setting,
    squashed,
)
from reelrank_training.data.table import SAMPLE_ROWS, WARNED_SHARE, Column, TextTable, counted, sample
from reelrank_training.data.values import read_numbers

EVENT_ROLES: tuple[Role, ...] = ("type", "value", "order_id", "position")
OUTCOME_ROLES = frozenset(["rating", "clicked", "type"])
LONGEST_ID = 256
LISTED_COLUMNS = 30
MOST_TYPES = 50
EVENT_NAMES = word_set("event action behavior behaviour interaction activity type")
LOOKS = word_set("view viewed pageview pv click clicked impression play watch")
EVENTS = LOOKS | word_set(
    "purchase purchased buy transaction order cart addtocart removefromcart checkout fav favorite favourite "
    "wishlist like liked dislike share shared save saved skip bookmark follow comment ordered bought added"
)
PLACES = word_set("page screen tab list grid widget")
NOBODY = pa.array(["\\N", "NULL", "null", "None", "nan", "NaN", "undefined", "guest", "anonymous"])
ID_WORDS = {
    "user_id": word_set("email customer user person student learner player subscriber"),
    "item_id": word_set("sku artist album game course recipe"),
}


class Found(NamedTuple):
    name: str
    reason: str


def missing_column(table: TextTable, role: str, wanted: str = "", reason: str = "") -> DataError:
    found = ", ".join(repr(name[:40]) for name in table.names[:LISTED_COLUMNS])
    return DataError(
        f"{table.file}: the header row has no column {wanted or role!r}{reason}; it has {found}. "
        f"Name the column in the config:{setting('data.columns', role, 'its name')}"
    )


def require_header(table: TextTable, role: Role, which: Which) -> None:
    """Called where no name is known. Names that are numbers or values of their own column are data."""
    head = replace(table, cells=table.cells[:1000])
    if table.row_word == "row" and any(
        re.match(r"[-+]?\d", name) or pc.any(pc.equal(cells, name)).as_py()
        for name, cells in zip(head.names, head.cells.columns, strict=True)
        if cells.type == pa.string()
    ):
        example = (
            [*ID_ROLES, "rating", "timestamp"]
            if which == "log"
            else [role, "title"][: 1 + (which == "items")]
        )
        names = [*example, *(f"column {n + 1}" for n in range(len(example), len(table.names)))]
        raise DataError(
            f"{table.file}: has no header, and so no column {role!r}: its first row is data "
            f"({', '.join(name[:40] for name in table.names[:LISTED_COLUMNS])}). "
            "Name the columns in the config, "
            "in the file's order. For "
            f"example:{setting('data.headers', which, names[: max(2, len(table.names))])}"
        )


def _exact_up_to(kind: pa.DataType) -> float:
    return 2.0 ** (int(np.finfo(kind.to_pandas_dtype()).nmant) + 1) if pa.types.is_floating(kind) else np.inf


def _rounded(column: Column) -> pa.ChunkedArray:
    """The ids that passed through a float too narrow for them."""
    if pa.types.is_floating(column.values.type):
        return pc.greater(pc.abs(column.values), _exact_up_to(column.values.type))
    # Spreadsheets write `1.23457E+11`. The plain search is several times faster.
    rounded = pc.or_(pc.match_substring(column.cells, "+"), pc.ends_with(column.cells, ".0"))
    if pc.any(rounded).as_py():
        rounded = pc.match_substring_regex(column.cells, r"^(\d[.,]\d+[eE]\+\d\d|\d{17,}\.0)$")
    # Parts whose types differ were joined as text.
    parts = column.table.part_schemas.values()
    limits = np.array([_exact_up_to(one.field(find_name([column.name], one.names)).type) for one in parts])
    if np.isfinite(limits).any():
        too_large = pc.greater(pc.abs(read_numbers(column.cells, ".")), limits[column.table.part_numbers])
        rounded = pc.or_kleene(rounded, too_large)
    return rounded


def with_text_ids(table: TextTable, name: str, reading: Reading) -> TextTable:
    """Refuse what no request could name, and ids that were rounded before they reached the file."""
    for file, schema in table.part_schemas.items():
        if not find_name([name], schema.names):
            raise DataError(
                f"{file}: has no column {name!r}, so it is no part of the same "
                "table; pass a glob of the parts"
            )
    column = table.column(name)
    cells = column.cells
    if pa.types.is_integer(column.values.type):
        return table.with_column(name, cells)
    rounded = _rounded(column)
    if count := pc.sum(rounded).as_py():
        reading.doubt(
            f"{column}, {column.first(rounded)} was saved as a floating-point number, so precision was lost "
            f"and different ids may have merged ({counted(count, 'such row')}); "
            "export the ids as text or integers",
            share=count / len(cells),
        )
    is_common = (pc.mean(pc.is_in(sample(cells), NOBODY)).as_py() or 0) > WARNED_SHARE
    if is_common and reading.config.missing_in(name) is None:
        nobody = pc.is_in(cells, NOBODY)
        reading.notes.append(
            f"warning: {column}, {column.first(nobody)} counts as one id. If it stands for an empty cell, "
            f"add to the config:{column.as_missing(nobody)}"
        )
    # pandas writes 7 as `7.0` once a column has an empty cell.
    if (
        pc.all(pc.ends_with(cells, ".0")).as_py()
        and pc.all(pc.match_substring_regex(cells, r"^-?\d+\.0$")).as_py()
    ):
        reading.notes.append(f"{column}: every id ends in .0, which was removed")
        cells = pc.utf8_slice_codeunits(cells, 0, -2)
    too_long = pc.greater(pc.utf8_length(cells), LONGEST_ID)
    column.refuse(too_long, f"is longer than the {LONGEST_ID} characters that an id may have")
    column.refuse(pc.starts_with(cells, ELEMENT_MARK), "is a list, not one id")
    return table.with_column(name, cells)


def _thing(name: str) -> str:
    """`student` for `student_id`."""
    return next((word for word in reversed(name_words(name)) if word != "id"), "")


def _share_found(ids: pa.ChunkedArray, table: TextTable, name: str) -> float:
    """Of some of the log's ids, in a side table's column that could be its key."""
    if pa.types.is_list(table.cells[name].type):
        return 0
    keys = table.column(name).cells
    # A shop's export repeats a key for each variant.
    if 20 * pc.count_distinct(keys).as_py() < len(keys):
        return 0
    return pc.mean(pc.is_in(pc.unique(ids[:SAMPLE_ROWS]).drop_null(), keys)).as_py() or 0


def find_key(table: TextTable, role: Role, ids: pa.ChunkedArray, reading: Reading, logged_name: str) -> Found:
    """A side table's id column."""
    usual = USUAL_NAMES[role]
    earlier = reading.schema.columns.get(f"{role}.key", "") if reading.schema else ""
    own = reading.config.columns.get(role) or ("" if find_name([logged_name], usual) else logged_name)
    # Beside a column `id`, one named `product` or `username` is a name rather than the key.
    names = [earlier, own, *(name for name in usual if name.endswith("_id")), "id", logged_name, *usual]
    if name := find_name(names, table.names):
        is_settled = reading.schema or find_name([reading.config.columns.get(role, "")], [name])
        if not is_settled and _share_found(ids, table, name) <= 0.5:
            # A shop's export has both an `ID` and a `SKU`.
            others = filter(None, (find_name([wanted], table.names) for wanted in names))
            if other := next((one for one in others if _share_found(ids, table, one) > 0.9), None):
                return Found(other, "it holds the log's ids")
        return Found(name, "its name")
    require_header(table, role, "items" if role == "item_id" else "users")
    matching = [name for name in table.names if _share_found(ids, table, name) > 0.5]
    # A rank may run over the same numbers.
    matching = [name for name in matching if name_words(name)[-1] == "id"] or matching
    if len(matching) != 1:
        raise missing_column(table, role, own or logged_name)
    return Found(matching[0], "it holds the log's ids")


class LogRoles:
    """`sides` holds the table that each id is the key of, where there is one."""

    def __init__(self, table: TextTable, sides: Mapping[Role, TextTable], reading: Reading) -> None:
        self.table, self.reading = table, reading
        self.found: dict[Role, Found] = {}
        # Columns that look like an outcome, and so are no features.
        self.suspects: dict[str, Role] = {}
        self._seen: dict[str, FileCells] = {}
        self._head = replace(table, cells=table.cells[:SAMPLE_ROWS])
        for role in get_args(Role):
            self._by_name(role)
        for role in ID_ROLES:
            if role not in self.found:
                self._id_by_evidence(role, sides.get(role))
        if len({name for name, _ in self.found.values()}) < len(self.found):
            names = {role: name for role, (name, _) in self.found.items()}
            raise DataError(f"{table.file}: one column has two roles in {names}; correct [data.columns]")
        if reading.schema is None:
            self._type_by_evidence()
            self._time_by_evidence()
            self._label_by_evidence()
            self._title_by_evidence()

    @property
    def _free(self) -> list[str]:
        """What the config says about a column outranks what its name suggests."""
        config = self.reading.config
        taken = [*config.columns.values(), *config.context, *(name for name, _ in self.found.values())]
        return [name for name in self.table.names if not find_name([name], taken)]

    def _is_open(self, role: Role) -> bool:
        return role not in self.found and role not in self.reading.config.columns

    def _cells(self, name: str) -> FileCells:
        return self._seen.setdefault(name, FileCells(self._head.column(name), "context", []))

    def _numbers(self, name: str) -> list[float]:
        """The distinct values of a column of numbers; none for any other column."""
        numbers = self._cells(name).sampled_numbers()
        known = numbers[~np.isnan(numbers)]
        return np.unique(known).tolist() if len(known) > 0.9 * len(numbers) else []

    def _fixed_share(self, name: str, role: Role) -> float:
        """Of the users or items that recur, those that always have the same cell."""
        pairs = pa.table(
            {"id": self._head.column(self.found[role].name).cells, "cell": self._head.column(name).cells}
        ).drop_null()
        counts = pairs.group_by("id").aggregate([("cell", "count"), ("cell", "count_distinct")])
        distinct = counts.filter(pc.field("cell_count") > 1)["cell_count_distinct"]
        return float(pc.mean(pc.equal(distinct, 1)).as_py()) if len(distinct) >= 5 else 0

    def _varies(self, name: str) -> bool:
        """Unlike an item's average rating or a user's sign-up date, which a join repeats in every row."""
        return all(self._fixed_share(name, role) < 1 for role in ID_ROLES)

    def describes_item(self, name: str) -> bool:
        """A few items may have been renamed or repriced."""
        if pa.types.is_list(self._head.cells[name].type) or find_name(
            [name], list(self.reading.config.context)
        ):
            return False
        return self._fixed_share(name, "item_id") > 0.9 > self._fixed_share(name, "user_id")

    def _by_name(self, role: Role) -> None:
        schema, configured = self.reading.schema, self.reading.config.columns.get(role)
        if configured is not None:
            if name := find_name([configured], self.table.names):
                self.found[role] = Found(name, "the config")
            elif role in ID_ROLES or (
                configured and role != "title" and not (schema and role in EVENT_ROLES)
            ):
                raise missing_column(self.table, role, configured)
        elif not (schema and role in EVENT_ROLES and role not in schema.columns):
            names = [schema.columns.get(role, "") if schema else "", *USUAL_NAMES[role]]
            name = find_name(names, self.table.names if role in ID_ROLES else self._free)
            if name and (schema or self._fits(role, name)):
                self.found[role] = Found(name, "its name")

    def _fits(self, role: Role, name: str) -> bool:
        """A `position` of "top", or a `value` of "high", is a feature."""
        if role == "position":
            return bool(numbers := self._numbers(name)) and all(n >= 0 and n.is_integer() for n in numbers)
        return role != "value" or bool(self._numbers(name))

    def _id_by_evidence(self, role: Role, side: TextTable | None) -> None:
        if not self.found:
            require_header(self.table, role, "log")
        names = [name for name in self._free if not re.fullmatch(OCCASION_ID, "_".join(name_words(name)))]
        ids = [
            name
            for name in names
            if name_words(name)[-1] in ("id", "code", "uuid") and squashed(name) != "id"
        ]
        choices = {}
        if side:
            shared = {name: own for name in names if (own := find_name([name], side.names))}
            keys = [*shared.values()] or [find_name(["id"], side.names) or side.names[0]]

            def are_keys(candidates: Sequence[str]) -> list[str]:
                cells = {name: self._head.column(name).cells for name in candidates}
                return [
                    name
                    for name in candidates
                    if any(_share_found(cells[name], side, key) > 0.5 for key in keys)
                ]

            choices = {
                f"{side.file} has it too": [*shared] if len(shared) == 1 else are_keys([*shared]),
                f"{side.file} has this id too": [name for name in ids if name in shared],
                f"its values are the ids of {side.file}": are_keys(ids) or are_keys(names),
            }
        else:
            choices["it is the only other id"] = ids if self.found.keys() & ID_ROLES else []
        choices["of its name"] = [name for name in names if _thing(name) in ID_WORDS[role]]
        for reason, candidates in choices.items():
            if len(candidates) == 1:
                self._take(role, candidates[0], reason)
                return
        raise missing_column(self.table, role)

    def _take(self, role: Role, name: str, reason: str) -> None:
        self.found[role] = Found(name, reason)
        self.reading.notes.append(f"{self.table.column(name)}: read as {role}, because {reason}")

    def _type_by_evidence(self) -> None:
        for name in self._free if self._is_open("type") else ():
            if len(texts := set(self._cells(name).texts)) > MOST_TYPES:
                continue
            # As in `view_item` or `Added to Cart`. A `cart_page` is a place.
            values = [{squashed(text), *name_words(text)} for text in texts]
            events = [words for words in values if words & EVENTS and not words & PLACES]
            is_named = squashed(name) in EVENT_NAMES and (events or (len(values) > 1 and self._varies(name)))
            looks = sum(bool(words & LOOKS) for words in events)
            is_evident = looks and 2 * len(events) > max(len(values), 2)
            if is_named or (is_evident and (looks < len(events) or set(map(squashed, texts)) & LOOKS)):
                self._take("type", name, "its values name what the user did")
                return

    def _time_by_evidence(self) -> None:
        free = self._free if self._is_open("timestamp") else []
        times = [name for name in free if KINDS["date"].recognise(self._cells(name)) and self._varies(name)]
        if len(times) > 1:
            raise DataError(
                f"{self.table.file}: each of {', '.join(map(repr, times))} may be "
                "the time of the row. Name the one "
                f'that is in the config, or "" for none:{setting("data.columns", "timestamp", times[0])}'
            )
        if times:
            self._take("timestamp", times[0], "it is the only column of times")

    def _title_by_evidence(self) -> None:
        for name in self._free if self._is_open("title") else ():
            if name_words(name)[-1] in ("title", "name", "description") and self.describes_item(name):
                titles, items = (
                    len(pc.unique(self._head.cells[one])) for one in (name, self.found["item_id"].name)
                )
                if titles > 0.8 * items:
                    self._take("title", name, "each item has its own")
                    return

    def _outcome_role(self, name: str) -> Role | None:
        """The role that a column looks as if it had."""
        texts = {text.lower() for text in set(self._cells(name).texts)}
        role = apparent_role(name, texts, self._numbers(name), bool(self.found.keys() & OUTCOME_ROLES))
        return role if role and self._varies(name) else None

    def _reconsider_value(self) -> None:
        """Many tools call the rating the event's value."""
        name, types = self.found["value"].name, self.found.get("type")
        if types:
            valued = self._head.column(types.name).cells.filter(pc.is_valid(self._head.cells[name]))
            if {squashed(one or "") for one in pc.unique(valued).to_pylist()} <= {"rating", "rate", "rated"}:
                self._take("rating", self.found.pop("value").name, "only ratings have a value")
        elif squashed(name) == "value" and self._outcome_role(name) in ("rating", "clicked"):
            del self.found["value"]

    def _label_by_evidence(self) -> None:
        is_guessed = "value" in self.found and "value" not in self.reading.config.columns
        if is_guessed and self._is_open("rating") and "clicked" not in self.found:
            self._reconsider_value()
        label = self.found.get("clicked")
        may_be_rating = (
            label and squashed(label.name) == "label" and "clicked" not in self.reading.config.columns
        )
        if (
            label
            and may_be_rating
            and self._is_open("rating")
            and max(self._numbers(label.name), default=0) > 1
        ):
            self._take("rating", self.found.pop("clicked").name, "its values are no clicks but a scale")
        outcomes = {name: role for name in self._free if (role := self._outcome_role(name))}
        ratings = [name for name, role in outcomes.items() if role == "rating" and names_a_rating(name)]
        if len(ratings) == 1 and self._is_open("rating"):
            self._take("rating", ratings[0], "its name and values are a rating's")
            del outcomes[ratings[0]]
        self.suspects = outcomes
        for name, role in outcomes.items():
            if role != "value" and self._is_open(role) and not self.found.keys() & OUTCOME_ROLES:
                as_feature = setting("data.context", name, "categorical" if role == "clicked" else "numeric")
                raise DataError(
                    f"{self.table.column(name)} looks like the outcome of the row. Say in the config that "
                    f"it is:{setting('data.columns', role, name)}\n\n"
                    f"or that it is known before the user acts:{as_feature}"
                )
            self.reading.notes.append(
                f"warning: {self.table.column(name)}: left out, as it looks like "
                "an outcome, which no request "
                "knows yet; to keep it, set its kind in [data.context] or its role in [data.columns]"
            )
            self.reading.record("context", self.table.column(name), IGNORE, "it looks like an outcome")
