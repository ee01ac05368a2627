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
from reelrank.features.kinds.base import Numbers
from reelrank_training.data.dataset import Reading
from reelrank_training.data.features import FileCells
from reelrank_training.data.outcomes import apparent_role, are_counts, names_a_rating
from reelrank_training.data.reader import Which
from reelrank_training.data.sources import (
    GROUP_ID,
    ID_ROLES,
    USUAL_NAMES,
    Role,
    find_name,
    name_words,
    setting,
    squashed,
    word_set,
)
from reelrank_training.data.table import SAMPLE_ROWS, TextTable

EVENT_ROLES: tuple[Role, ...] = ("type", "value", "order_id", "position")
OUTCOME_ROLES = frozenset(["rating", "clicked", "type"])
LISTED_COLUMNS = 30
MOST_TYPES = 50
EVENT_NAMES = word_set("event action behavior behaviour interaction activity type")
LOOKS = word_set("view viewed pageview pv click clicked impression play watch")
EVENTS = LOOKS | word_set(
    "purchase purchased buy transaction order cart addtocart removefromcart checkout fav favorite favourite "
    "wishlist like liked dislike share shared save saved skip bookmark follow comment ordered bought added"
)
PLACES = word_set("page screen tab list grid widget")
ID_WORDS = {
    "user_id": word_set("email customer user person student learner player subscriber"),
    "item_id": word_set("sku skus products items artist album game course recipe"),
}
# These match a name's words, joined by `_`.
OCCASION_ID = (
    r"(\w+_)?((request|session|visit|event|impression|transaction|order|review|row|trace)_?(id|uuid)|session)"
)
PERSON_ID = (
    r"(\w+_)?(user|customer|member|visitor|client|buyer|person|anonymous|anon|cookie|device|browser|distinct)"
    r"(_unique|_pseudo)?_?(id|uuid|key)|((user|customer|buyer|billing|contact|hashed)_)?e_?mail(_address|_hash)?"
)
ORDER_NAME = (
    r"name|id|number|(order|receipt|basket|cart|sales?)(_(name|nr|num|number|ref|reference|code|key))?"
)
ORDER_TIME = (
    r"((order|purchase|invoice|transaction|sale)_?)+(placed_|created_)?(date|time|timestamp|at)|date_created"
)
SIGN_UP = r".*(join|birth|dob|sign|regist|member|since|first|account|customer|user).*"
CLOCK_TIME = r"(?i)^([01]?\d|2[0-3]):[0-5]\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?([a-z]{1,4}|[+-][\d:]+)?$"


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


def _thing(name: str) -> str:
    """`student` for `student_id`."""
    return next((word for word in reversed(name_words(name)) if word != "id"), "")


def share_found(ids: pa.ChunkedArray, table: TextTable, name: str) -> float:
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
        if not is_settled and share_found(ids, table, name) <= 0.5:
            # A shop's export has both an `ID` and a `SKU`.
            others = filter(None, (find_name([wanted], table.names) for wanted in names))
            if other := next((one for one in others if share_found(ids, table, one) > 0.9), None):
                return Found(other, "it holds the log's ids")
        return Found(name, "its name")
    require_header(table, role, "items" if role == "item_id" else "users")
    matching = [name for name in table.names if share_found(ids, table, name) > 0.5]
    # A rank may run over the same numbers.
    matching = [name for name in matching if name_words(name)[-1] == "id"] or matching
    if len(matching) != 1:
        raise missing_column(table, role, own or logged_name)
    return Found(matching[0], "it holds the log's ids")


def _named(pattern: str, names: Sequence[str]) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, "_".join(name_words(name)))]


def _single_share(keys: pa.ChunkedArray, cells: pa.ChunkedArray, least_rows: int = 2) -> float:
    """Of the keys with enough rows, those that always have the same cell. NaN if there are too few."""
    pairs = pa.table({"key": keys, "cell": cells}).drop_null()
    counts = pairs.group_by("key").aggregate([("cell", "count"), ("cell", "count_distinct")])
    distinct = counts.filter(pc.field("cell_count") >= least_rows)["cell_count_distinct"]
    return float(pc.mean(pc.equal(distinct, 1)).as_py()) if len(distinct) >= 5 else np.nan


class LogRoles:
    """`sides` holds the table that each id is the key of, where there is one."""

    def __init__(
        self, table: TextTable, sides: Mapping[Role, TextTable], reading: Reading, threshold: float | None
    ) -> None:
        self.table, self.sides, self.reading = table, sides, reading
        self.found: dict[Role, Found] = {}
        # What else later files must be read by. It joins the roles in `Schema.columns`.
        self.decided: dict[str, str] = {}
        # Columns that look like an outcome, and so are no features.
        self.suspects: dict[str, Role] = {}
        self._seen: dict[str, FileCells] = {}
        self._head = replace(table, cells=table.cells[:SAMPLE_ROWS])
        for role in (role for role in get_args(Role) if role != GROUP_ID):
            self._by_name(role)
        for role in (role for role in ID_ROLES if role not in self.found):
            self._id_by_evidence(role, sides.get(role))
        if len(set(self.names.values())) < len(self.found):
            raise DataError(f"{table.file}: one column has two roles in {self.names}; correct [data.columns]")
        self._check_title()
        if reading.schema is None:
            self._type_by_evidence()
            self._time_by_evidence()
            self._clock_by_evidence()
            self._order_by_evidence()
            self._recurring_user()
            self._reconsider_label(threshold)
            self._label_by_evidence()
            self._title_by_evidence()

    @property
    def names(self) -> dict[Role, str]:
        return {role: name for role, (name, _) in self.found.items()}

    @property
    def others(self) -> list[str]:
        return [name for name in self.table.names if name not in self.names.values()]

    @property
    def free(self) -> list[str]:
        """What the config says about a column outranks what its name suggests."""
        named = [*self.reading.config.columns.values(), *self.reading.config.context]
        taken = {find_name([name], self.table.names) for name in named}
        return [name for name in self.others if name not in taken]

    def _is_open(self, role: Role) -> bool:
        return role not in self.found and role not in self.reading.config.columns

    def _is_guessed(self, role: Role) -> bool:
        return role in self.found and role not in self.reading.config.columns

    def _cells(self, name: str) -> FileCells:
        return self._seen.setdefault(name, FileCells(self._head.column(name), "context", []))

    def _texts(self, name: str) -> pa.ChunkedArray:
        return self._cells(name).column.cells

    def _numbers(self, name: str) -> Numbers:
        """The cells of a column of numbers; none for any other column."""
        numbers = self._cells(name).sampled_numbers()
        known = numbers[~np.isnan(numbers)]
        return known if len(known) > 0.9 * len(numbers) else known[:0]

    def _fixed_share(self, name: str, role: Role) -> float:
        return _single_share(self._texts(self.found[role].name), self._texts(name))

    def _varies(self, name: str) -> bool:
        """Unlike an item's average rating or a user's sign-up date, which a join repeats in every row."""
        return all(self._fixed_share(name, role) != 1 for role in ID_ROLES)

    def describes_item(self, name: str) -> bool:
        """A few items may have been renamed or repriced."""
        return self._fixed_share(name, "item_id") > 0.9 and not self._fixed_share(name, "user_id") >= 0.9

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
            # A `rating` that the first fit read as an amount stays one.
            others = [name for other, name in (schema.columns if schema else {}).items() if other != role]
            free = [name for name in self.free if name not in others or name == names[0]]
            name = find_name(names, self.table.names if role in ID_ROLES else free)
            if name and (schema or self._fits(role, name)):
                self.found[role] = Found(name, "its name")

    def _fits(self, role: Role, name: str) -> bool:
        """A `position` of "top", or a `value` of "high", is a feature, and a `time` of 10:05 has no day."""
        if role == "position":
            return bool(
                len(numbers := self._numbers(name)) and numbers.min() >= 0 and not (numbers % 1).any()
            )
        if role == "timestamp":
            return not self._cells(name).are(CLOCK_TIME)
        return role != "value" or bool(len(self._numbers(name)))

    def _id_by_evidence(self, role: Role, side: TextTable | None) -> None:
        if not self.found:
            require_header(self.table, role, "log")
        names = [name for name in self.free if not _named(OCCASION_ID, [name])]
        ids = _named(r".*_(id|code|uuid|sku)|code|uuid|e_?mail", names)
        choices = {}
        if side:
            shared = {name: own for name in names if (own := find_name([name], side.names))}
            keys = [*shared.values()] or [find_name(["id"], side.names) or side.names[0]]

            def are_keys(candidates: Sequence[str]) -> list[str]:
                return [
                    one
                    for one in candidates
                    if any(share_found(self._texts(one), side, key) > 0.5 for key in keys)
                ]

            choices = {
                f"{side.file} has it too": [*shared] if len(shared) == 1 else are_keys([*shared]),
                f"{side.file} has this id too": [name for name in ids if name in shared],
                f"its values are the ids of {side.file}": are_keys(ids) or are_keys(names),
            }
        else:
            choices["it is the only other id"] = ids if self.found.keys() & ID_ROLES else []
        choices["of its name"] = [name for name in names if _thing(name) in ID_WORDS[role]]
        if role == "user_id":
            people = sorted(_named(PERSON_ID, names), key=lambda name: self.table.cells[name].null_count)
            choices["it is the fullest id of a person"] = people[:1]
        for reason, candidates in choices.items():
            if len(candidates) == 1:
                self._take(role, candidates[0], reason)
                return
        raise missing_column(self.table, role)

    def _take(self, role: Role, name: str, reason: str) -> None:
        self.found[role] = Found(name, reason)
        self.reading.notes.append(f"{self.table.column(name)}: read as {role}, because {reason}")

    def _type_by_evidence(self) -> None:
        for name in self.free if self._is_open("type") else ():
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
        free = self.free if self._is_open("timestamp") else []
        dates = [name for name in free if KINDS["date"].recognise(self._cells(name))]
        # Where each user has one order, the order's time is the same in all their rows too.
        times = [name for name in dates if self._varies(name)] or [
            name for name in dates if self._fixed_share(name, "item_id") != 1 and not _named(SIGN_UP, [name])
        ]
        # An order is paid and shipped later.
        times = _named(ORDER_TIME, times) or times
        if len(times) > 1:
            raise DataError(
                f"{self.table.file}: each of {', '.join(map(repr, times))} may be the time of the row. "
                f'Name it in the config, or "" for none:{setting("data.columns", "timestamp", times[0])}'
            )
        if times:
            self._take("timestamp", times[0], "it holds the times of the rows")

    def _clock_by_evidence(self) -> None:
        day = self.names.get("timestamp")
        if not day or not self._is_open("time_of_day"):
            return
        clocks = [name for name in self.free if self._cells(name).are(CLOCK_TIME)]
        if clocks and not self._cells(day).holds(r":(\d[1-9]|[1-9]\d)|^\d{9}"):
            own = {*name_words(day), "time", "clock", "of", "day", "hour", "local", "utc"}
            # Under another name, `3:45` may be how long a song is.
            late = [name for name in clocks if self._cells(name).holds(r"(?i)^(1[3-9]|2\d):|pm")]
            if (
                named := [name for name in clocks if own.issuperset(name_words(name))]
                or late[: len(late) == 1]
            ):
                self._take("time_of_day", named[0], f"{day!r} has only the day")

    def _order_by_evidence(self) -> None:
        """An order's lines have one user and one time. Shopify calls its number `Name`."""
        shared = [self.names[role] for role in ("user_id", "timestamp") if role in self.found]
        names = _named(ORDER_NAME, self.free) if self._is_open("order_id") and len(shared) > 1 else []
        for name in sorted(names, key=lambda name: self.table.cells[name].null_count):
            cells = self._texts(name)
            is_one_order = all(_single_share(cells, self._texts(other), 1) > 0.98 for other in shared)
            if (
                is_one_order
                and self._cells(name).are(r"^\S*\d\S*$")
                and self._cells(name).distinct_share() < 1
            ):
                self._take("order_id", name, "the rows of each value have one user and one time")
                return

    def _recurring_user(self) -> None:
        """Some shops number their customers anew for each order."""
        occasions = [
            self._texts(self.names[role]) for role in ("order_id", "timestamp") if role in self.found
        ]
        if not occasions or not self._is_guessed("user_id"):
            return
        user, listed = self.names["user_id"], self.sides.get("user_id")
        people = [
            name for name in _named(PERSON_ID, self.free) if not listed or find_name([name], listed.names)
        ]
        once = {
            name: _single_share(self._texts(name), pc.coalesce(*occasions), 1) for name in (user, *people)
        }
        if not once[user] > 0.99:
            return
        for name in (name for name in people if once[name] < once[user]):
            if (
                self._head.cells[name].null_count
                <= self._head.cells[user].null_count + len(self._head.cells) / 10
            ):
                self._take("user_id", name, f"it recurs, while {user!r} is new each time")
                return
        if "order_id" in self.found and once[user] == 1:
            self.reading.notes.append(
                f"warning: {self.table.column(user)}: no user has a second order; if another column "
                "tells who comes back, name it as user_id under [data.columns]"
            )

    def visitor_column(self, table: TextTable, users: pa.ChunkedArray) -> str | None:
        """The column that says who the rows without a user belong to."""
        is_open = self._is_open("visitor_id") and not self.reading.schema
        for name in _named(PERSON_ID, self.free) if is_open else ():
            cells = table.column(name).cells
            unsigned = cells.filter(pc.is_null(users))
            # A till or a tenant has many users.
            is_shared = _single_share(cells[:SAMPLE_ROWS], users[:SAMPLE_ROWS], 1) < 0.7
            if 2 * unsigned.null_count < len(unsigned) and not is_shared:
                self.found["visitor_id"] = Found(name, "it is filled where the user is not")
                break
        return self.names.get("visitor_id")

    def _check_title(self) -> None:
        """In a log of reviews, `title` is the review's."""
        if self._is_guessed("title") and self._fixed_share(self.names["title"], "item_id") < 0.6:
            del self.found["title"]

    def _title_by_evidence(self) -> None:
        for name in self.free if self._is_open("title") else ():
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

    def _reconsider_label(self, threshold: float | None) -> None:
        """Tools call the rating a `value` or a `label`, and a count of plays a `rating`."""
        if self._is_guessed("value") and self._is_open("rating") and "clicked" not in self.found:
            name, types = self.names["value"], self.names.get("type")
            valued = self._texts(types).filter(pc.is_valid(self._texts(name))) if types else None
            if valued and pc.all(pc.match_substring_regex(valued, "(?i)^rat(ing|ed?)$")).as_py():
                self._take("rating", self.found.pop("value").name, "only ratings have a value")
            elif (
                not types and squashed(name) == "value" and self._outcome_role(name) in ("rating", "clicked")
            ):
                del self.found["value"]
        is_label = self._is_guessed("clicked") and squashed(self.names["clicked"]) == "label"
        if is_label and self._is_open("rating") and self._numbers(self.names["clicked"]).max(initial=0) > 1:
            self.found["rating"] = Found(
                self.found.pop("clicked").name, "its values are no clicks but a scale"
            )
        for role in (role for role in ("rating", "clicked") if self._is_guessed(role) and threshold is None):
            if are_counts(self._numbers(self.names[role]), self.names[role]) and self._is_open("value"):
                self._take(
                    "value", self.found.pop(role).name, "its values are counts, and one play is a like"
                )

    def _label_by_evidence(self) -> None:
        self.suspects = {name: role for name in self.free if (role := self._outcome_role(name))}
        ratings = [name for name, role in self.suspects.items() if role == "rating" and names_a_rating(name)]
        if len(ratings) == 1 and self._is_open("rating"):
            self._take("rating", ratings[0], "its name and values are a rating's")
        for name, role in self.suspects.items():
            if role != "value" and self._is_open(role) and not self.found.keys() & OUTCOME_ROLES:
                as_feature = setting("data.context", name, "categorical" if role == "clicked" else "numeric")
                raise DataError(
                    f"{self.table.column(name)} looks like the outcome of the row. Say in the config that "
                    f"it is:{setting('data.columns', role, name)}\n\n"
                    f'or that it is known before the user acts ("ignore" leaves it out):{as_feature}'
                )
