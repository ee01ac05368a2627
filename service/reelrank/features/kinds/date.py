"""A day or a moment, such as a release date. The model reads it as an amount: its Unix time.

The canonical value is ISO 8601 in UTC, without the time where that is midnight.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np

from reelrank.features.kinds.base import (
    Cells,
    Column,
    Field,
    Index,
    Kind,
    Mask,
    Range,
    Vocabulary,
    Weighted,
    single,
)
from reelrank.features.kinds.categorical import category
from reelrank.features.kinds.numeric import CODE_ENDINGS, LABEL_ENDINGS, Numeric
from reelrank.features.times import LARGEST_SECONDS, SECONDS_TO_1973, iso_seconds

EPOCH = datetime.fromtimestamp(0, UTC)
LAST_SECOND_OF_A_DAY = 86399
LEAST_DAYS = 10
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DAY = r"\d\d?(st|nd|rd|th)?"
SPELT_OUT = re.compile(
    r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{4}[-/][01]?\d[-/][0-3]?\d|(19|20)\d\d\.[01]\d\.[0-3]\d"
    r"|[0-3]?\d[-/.][0-3]?\d[-/.](18|19|20)\d\d|[0-3]?\d/[0-3]?\d/\d\d"
    rf"|{DAY}[ -]{MONTH},?[ -]\d\d(\d\d)?|{MONTH} +{DAY},? (\d\d:[\d:+ UTC-]+ )?\d{{4}})"
    r"((T|,? | at )\d\d?:\d[\w:.,+ /-]*( \(.*\))?)?",
    re.IGNORECASE,
)
COMPACT_DAY = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
# These are dates only under a name that says so.
DIGITS = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?|\d{9,10}|\d{12,13}|\d\d?\.\d\d?\.\d\d")
SPREADSHEET_DAY = re.compile(r"[1-5]\d{4}(\.\d+)?")
# From 2009 to 2036. Milliseconds of `watch_time` seldom keep to that range.
RECENT_SPREADSHEET_DAY = re.compile(r"4\d{4}([.,]\d+)?")
DAY_WORDS = frozenset(["date", "released", "published", "created", "birthday", "dob"])
TIME_WORDS = DAY_WORDS | {"time", "at", "timestamp", "ts"}
# Catalogues give only the year or the month where the day is not known.
PARTIAL = re.compile(r"\d{4}(-\d\d)?")


def _amounts(column: Column) -> Column:
    coded = column.dictionary_encode()
    seconds = np.array([*map(iso_seconds, coded.dictionary.to_pylist()), np.nan])
    return seconds[np.asarray(coded.indices.fill_null(-1))]


class Date(Kind[str]):
    ranged = True

    def recognise(self, cells: Cells) -> str | None:
        if cells.words[-1] in CODE_ENDINGS:
            return None
        shapes = [SPELT_OUT, DIGITS] if TIME_WORDS.intersection(cells.words) else [SPELT_OUT]
        if cells.words[-1] in DAY_WORDS and cells.side != "context":
            shapes.append(SPREADSHEET_DAY)
        elif cells.side == "context" and TIME_WORDS.intersection(cells.words):
            shapes.append(RECENT_SPREADSHEET_DAY)
        texts = [text for text in cells.texts[:: len(cells.texts) // 1000 + 1] if not PARTIAL.fullmatch(text)]
        dates = sum(any(shape.fullmatch(text) for shape in shapes) for text in texts)
        # A few codes may spell a day by chance.
        if len(set(texts)) >= LEAST_DAYS and all(map(COMPACT_DAY.fullmatch, texts)):
            dates = len(texts) * (cells.words[-1] not in LABEL_ENDINGS)
        return "its values are dates" if 2 * dates > len(texts) else None

    def objection(self, cells: Cells) -> str | None:
        return "it is a second time of the row, which will not recur" if cells.side == "context" else None

    def parse(self, raw: object) -> str:
        try:
            # A smaller number is more likely a year, or 20100101, than a time of 1970.
            if isinstance(raw, int | float) and raw >= SECONDS_TO_1973:
                seconds = raw / 1000 if raw >= LARGEST_SECONDS else raw
            else:
                text = category(single(raw))
                seconds = iso_seconds(f"{text}-01-01"[:10] if PARTIAL.fullmatch(text) else text)
            moment = EPOCH + timedelta(seconds=seconds // 1)
        except (ValueError, OverflowError):
            raise ValueError('must be a date in ISO 8601, such as "2010-01-31"') from None
        return moment.isoformat().replace("+00:00", "Z").removesuffix("T00:00:00Z")

    def read(self, cells: Cells) -> Column:
        return cells.times()

    def amount(self, value: str) -> float:
        return iso_seconds(value)

    def fit(self, field: Field, column: Column, trained: int) -> tuple[Field, list[str]]:
        return Numeric().fit(field, _amounts(column), trained)

    def encode(self, field: Field, value: str, vocabulary: Vocabulary) -> Weighted:
        return Numeric().encode(field, self.amount(value), vocabulary)

    def among(self, index: Index, values: Sequence[str]) -> Mask:
        mask = np.zeros(len(index.amounts()), bool)
        for value in values:
            mask |= self.within(index, Range(value, value))
        return mask

    def within(self, index: Index, wanted: Range) -> Mask:
        low = -np.inf if wanted.min is None else self.amount(self.parse(wanted.min))
        return Numeric().within(index, Range(low, np.inf if wanted.max is None else self._end(wanted.max)))

    def _end(self, bound: float | str) -> float:
        """A day, a month or a year is included to its last second."""
        start, text = self.parse(bound), category(bound)
        if PARTIAL.fullmatch(text):
            return float((np.datetime64(text) + 1).astype("datetime64[s]").astype(np.int64) - 1)
        is_day = "T" not in start and text.replace("-", "") == start.replace("-", "")
        return self.amount(start) + LAST_SECOND_OF_A_DAY * is_day
