"""Read times as files spell them. A time without an offset is UTC."""

import re
import time
from dataclasses import replace
from datetime import UTC, datetime

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from reelrank.errors import DataError
from reelrank.features.kinds.date import DAY_WORDS
from reelrank.features.times import LARGEST_SECONDS, SECONDS_AT_1900, SECONDS_TO_1973
from reelrank_training.data.dataset import Reading
from reelrank_training.data.sources import name_words, setting
from reelrank_training.data.sql import computed
from reelrank_training.data.table import Column, as_text, counted, matching, sample
from reelrank_training.data.values import EVIDENCE_ROWS, numbers, read_numbers

PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
SPREADSHEET_DAY_OF_1970, SPREADSHEET_DAY_OF_2100 = 25569, 73051
SECONDS_A_DAY = 86400.0
SECONDS_AT_2040 = 2208988800.0

# No short name of a zone: DuckDB would take BST for Bangladesh's.
ISO_8601 = r"^\d{4}[-/]\d[-/\d:.T +]*(Z|UTC|utc|[A-Z][a-z][\w/+-]+|\w+\d\wDT)?$"
SPELT_DATE = r"^\d{4}[-/.]\d\d?[-/.]\d|^\d\d?[/.]\d\d?[/.]\d\d|^\d\d?-\d\d?-\d{4}|[A-Za-z]{3}.*\d|:.*[A-Z]"
CLOCK = r"(?i)(?:^|[ T:,])(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?))?(?: ?(?P<half>[ap])\.?m\b\.?)?"
YEAR_LAST = re.compile(r"(?:[A-Za-z]+,? )?(\d\d?)([/.-])\d\d?\2")
# Beside an offset, a zone's name says nothing more.
ZONE_BESIDE_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-])|([+-][\d:]{2,5}) [A-Z]+$| \(.*\)$")
# Hours east of UTC. Names with several meanings, such as BST, IST and CST, are left to the config.
ZONES = {"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3}
ZONES |= {"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8, "HST": -10, "BRT": -3}
ZONES |= {"HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
# From 1900 only: Unix time has 18 for its first digits from 2027.
COMPACT_DATE = r"^((?:19|20)\d\d[01]\d[0-3]\d)[T_ -]?(\d\d)?(\d\d)?(\d\d)?\.?(\d{3}|\d{6})?(Z|[+-]\d{4})?$"
COMPACT_CLOCKS = ("", " %H", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f")
COMPACT_FORMATS = [f"%Y%m%d{clock}{zone}" for clock in COMPACT_CLOCKS for zone in ("", "Z", "%z")]
# Other dates that runs of digits may spell, by their length. Unix time is as likely, so the fit asks.
DIGIT_FORMATS = {
    6: ["%Y%m", "%y%m%d"],
    8: ["%y%m%d%H", "%d%m%Y", "%m%d%Y"],
    10: ["%y%m%d%H%M"],
    12: ["%y%m%d%H%M%S", "%d%m%Y%H%M", "%m%d%Y%H%M"],
    14: ["%d%m%Y%H%M%S", "%m%d%Y%H%M%S"],
}
LEAST_TIMES_TO_DOUBT = 20


def _by_formats(cells: pa.ChunkedArray, formats: list[str]) -> pa.ChunkedArray:
    try:
        return computed("epoch(try_strptime(cell, $formats))", cells, formats=formats)
    except duckdb.Error as error:
        raise DataError(f"date_format under [data] is not valid: {str(error).splitlines()[0]}") from None


def _midnight(column: Column, text: str, day_first: bool) -> float | None:
    def offset(name: str | None, seconds: int | None) -> int:
        hours = {**ZONES, **(column.table.config.zones or {})}.get(name or "UTC")
        if seconds is None and hours is None:
            raise DataError(
                f"{column}, {column.first(pc.match_substring(column.cells, name))}: the time zone {name} is "
                "ambiguous. Give its hours east of UTC in the config, in place of this 1:"
                + setting("data.zones", str(name), 1)
            )
        return round(3600 * (hours or 0)) if seconds is None else seconds

    lead = YEAR_LAST.match(text)
    day_first = bool(lead and (day_first or lead[2] == "."))
    try:
        plain = ZONE_BESIDE_OFFSET.sub(r"\1", text)
        moment = parser.parse(plain, default=datetime.min, dayfirst=day_first, tzinfos=offset)
    except (ValueError, OverflowError):
        return None
    # The parser swaps the day and the month where they do not fit, and makes up a year that is absent.
    if moment.year == 1 or (lead and int(lead[1]) != (moment.day if day_first else moment.month)):
        return None
    return float((moment - datetime.fromtimestamp(0, UTC)).total_seconds())


def _clock_seconds(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    parts = pc.extract_regex(cells, CLOCK)
    h, m, s = (f"coalesce(TRY_CAST(replace(cell.{part}, ',', '.') AS DOUBLE), 0)" for part in "hms")
    hours = f"CASE lower(cell.half) WHEN 'a' THEN {h} % 12 WHEN 'p' THEN {h} % 12 + 12 ELSE {h} END"
    return computed(f"if({h} <= 24 AND {m} < 60, 3600 * {hours} + 60 * {m} + {s}, NULL)", parts)


def _before_2040(seconds: pa.ChunkedArray, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Someone born in '55 was not born in 2055."""
    too_late = pc.and_not(pc.greater(seconds, SECONDS_AT_2040), pc.match_substring_regex(cells, r"\d{4}"))
    return pc.if_else(too_late, pc.subtract(seconds, 36525 * SECONDS_A_DAY), seconds)


def _spelt(column: Column, known: pa.ChunkedArray, pattern: str = SPELT_DATE) -> pa.ChunkedArray:
    """Fill in what is not `known`. dateutil is slow, so it reads each day once, without the clock time."""
    if not known.null_count:
        return known
    cells = matching(pc.if_else(pc.is_null(known), column.cells, None), pattern)
    days = pc.replace_substring_regex(cells, CLOCK, " 00:00:00 ", max_replacements=1)
    distinct = pc.unique(days).drop_null()
    places = pc.index_in(days, distinct)
    day_first, month_first = (
        pa.array([_midnight(column, day, first) for day in distinct.to_pylist()], pa.float64()).take(places)
        for first in (True, False)
    )
    if day_first.null_count == month_first.null_count:
        if order := re.search(r"%-?([dm])", column.table.config.date_format or ""):
            day_first = month_first = day_first if order[1] == "d" else month_first
        column.refuse(
            pc.not_equal(day_first, month_first),
            "is ambiguous: the day or the month may come first; set date_format under [data], "
            'such as "%d/%m/%Y" or "%m/%d/%Y %H:%M"',
        )
    midnights = min(day_first, month_first, key=lambda reading: reading.null_count)
    return pc.coalesce(known, _before_2040(pc.add(midnights, _clock_seconds(cells)), cells))


def _iso(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return computed("epoch(TRY_CAST(cell AS TIMESTAMPTZ))", matching(cells, ISO_8601))


def _by_size(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Unix time in any unit. Value by value, because logs that were joined together may differ in it."""
    for _ in range(len(PER_SECOND) - 1):
        values = pc.if_else(pc.greater(values, LARGEST_SECONDS), pc.divide(values, 1e3), values)
    return values


def _from_spreadsheet(days: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.round(pc.multiply(pc.subtract(days, SPREADSHEET_DAY_OF_1970), SECONDS_A_DAY), 3)


def _from_numbers(column: Column, unit: str | None) -> pa.ChunkedArray:
    values = numbers(column)
    if unit:
        return _from_spreadsheet(values) if unit == "spreadsheet" else pc.divide(values, PER_SECOND[unit])
    low, high = pc.min_max(values).as_py().values()
    if values.null_count or not SPREADSHEET_DAY_OF_1970 < low <= high < SPREADSHEET_DAY_OF_2100:
        return _by_size(values)
    if DAY_WORDS.isdisjoint(name_words(column.name)):
        raise DataError(
            f"{column}, {column.first(pc.is_valid(values))} is ambiguous: it may count a spreadsheet's days "
            'or seconds; set timestamp_unit = "spreadsheet" or "s" under [data]'
        )
    return _from_spreadsheet(values)


def _typed_or_configured(column: Column) -> pa.ChunkedArray | None:
    if pa.types.is_timestamp(column.values.type):
        ticks = column.values.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(ticks, PER_SECOND[column.values.type.unit])
    form = column.table.config.date_format
    return _by_formats(column.cells, [form]) if form and "%Z" not in form else None


def _compact(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    spelt = pc.replace_substring_regex(matching(cells, COMPACT_DATE), COMPACT_DATE, r"\1 \2:\3:\4.\5\6")
    return _by_formats(pc.replace_substring_regex(spelt, r"[ :.]+(Z|[+-]\d{4}|)$", r"\1"), COMPACT_FORMATS)


def _doubt_digits(column: Column, texts: pa.ChunkedArray, reading: Reading) -> None:
    length = pc.max(pc.utf8_length(texts)).as_py()
    # Ten digits are the usual Unix time, a few of which can spell a date by chance.
    if length == 10 and len(pc.unique(texts)) < LEAST_TIMES_TO_DOUBT:
        return
    for form in DIGIT_FORMATS.get(length, []):
        seconds = _by_formats(texts, [form])
        if not seconds.null_count and (form != "%Y%m" or pc.max(seconds).as_py() < SECONDS_AT_2040):
            as_date = setting("data", "date_format", form)
            as_unix = setting("data", "timestamp_unit", "s" if length < 12 else "ms")
            reading.doubt(
                f"{column}, {column.first(pc.is_valid(column.values))} is ambiguous: every value spells "
                f"a date, and may also be Unix time.\nSay which in the config:{as_date}\n\nor:{as_unix}"
            )
            return


def _inferred(column: Column, reading: Reading) -> pa.ChunkedArray:
    texts = as_text(sample(column.values, EVIDENCE_ROWS))
    spelt = texts.filter(pc.is_valid(_compact(texts)))
    if 2 * len(spelt) > len(texts):
        return _compact(column.cells)
    if (pc.max(pc.utf8_length(spelt)).as_py() or 0) in (12, 14) and 20 * len(spelt) > len(texts):
        # Joined logs may spell some times in digits and others as Unix time.
        return pc.coalesce(_compact(column.cells), _iso(column.cells), _by_size(numbers(column)))
    if pc.all(pc.match_substring_regex(texts, r"^\d+(\.\d+)?$")).as_py():
        _doubt_digits(column, texts, reading)
        if not (seconds := _from_numbers(column, None)).null_count:
            return seconds
    seconds = _spelt(column, _iso(column.cells))
    return pc.coalesce(seconds, _from_numbers(column, None)) if seconds.null_count else seconds


def date_seconds(column: Column) -> pa.ChunkedArray:
    """A date feature, which may be old, or give only a year or a month. Null where a cell is no date."""
    given, cells = _typed_or_configured(column), column.cells
    if pa.types.is_timestamp(column.values.type):
        return given
    seconds = pc.coalesce(
        *([] if given is None else [_before_2040(given, cells)]),
        _compact(cells),
        _iso(cells),
        _from_spreadsheet(read_numbers(matching(cells, r"^\d{5}(\.\d+)?$"), ".")),
        _by_size(read_numbers(matching(cells, r"^-?\d{9,}(\.\d+)?$"), ".")),
    )
    return _spelt(column, seconds, rf"{SPELT_DATE}|^\d{{4}}(-\d\d)?$")


def _doubt_zeros(column: Column, seconds: pa.ChunkedArray, reading: Reading) -> None:
    """A database gives 0, or the first day of 1970 or 1900, for a time that nobody set."""
    span = pc.min_max(seconds).as_py()
    if span["max"] < SECONDS_TO_1973:
        reading.notes.append(f"warning: {column}: every time lies before 1974")
    elif span["min"] <= 0 and reading.config.missing_in(column.name) is None:
        unset = pc.equal(seconds, span["min"])
        count, remedy = pc.sum(unset).as_py(), column.as_missing(unset)
        reading.doubt(
            f"{column}, {column.first(unset)} looks like a time that was never set "
            f"({counted(count, 'such row')}).\nSay so in the config, or give [] to keep it:{remedy}",
            share=count / len(seconds),
        )


def without_late_times(column: Column, seconds: pa.ChunkedArray, notes: list[str]) -> pa.ChunkedArray:
    """One row dated years ahead would make all others seem old. Such rows take the others' latest time."""
    times, tomorrow = np.asarray(seconds), time.time() + SECONDS_A_DAY
    first, usual, last = np.quantile(times, [0, 0.95, 0.999], method="lower")
    limit = last + max(last - first, 365 * SECONDS_A_DAY) if len(times) >= LEAST_TIMES_TO_DOUBT else np.inf
    is_late = times > min(limit, tomorrow if usual <= tomorrow else np.inf)
    if not is_late.any():
        return seconds
    notes.append(
        f"warning: {column}, {column.first(pa.array(is_late))} lies in the future or long after the others "
        f"({counted(int(is_late.sum()), 'such row')}), and was given their latest time"
    )
    return pa.chunked_array([np.minimum(times, times[~is_late].max())])


def unix_seconds(column: Column, clock: Column | None, reading: Reading) -> pa.ChunkedArray:
    """`clock` has the time of day, where `column` has only the day."""
    config, seconds = reading.config, _typed_or_configured(column)
    problem = (
        "is not a time like the other rows'; use Unix time or ISO 8601, set date_format under [data], "
        'or set timestamp = "" under [data.columns] if this column is a feature'
    )
    if seconds is None and config.timestamp_unit:
        seconds = _from_numbers(column, config.timestamp_unit)
        problem = "is not a number, which timestamp_unit calls for"
    elif config.date_format:
        problem = f"does not fit the date_format {config.date_format!r}"
    # A date_format that fits no time of the log is meant for a date feature.
    if seconds is None or (config.date_format and seconds.null_count == len(seconds)):
        seconds = _inferred(column, reading)
    column.refuse(pc.is_null(seconds), problem)
    implausible = pc.or_(pc.less(seconds, SECONDS_AT_1900), pc.greater(seconds, LARGEST_SECONDS))
    column.refuse(implausible, "lies before 1900 or thousands of years from now")
    _doubt_zeros(column, seconds, reading)
    if clock:
        dated = replace(clock, values=pc.binary_join_element_wise("1970-01-01", clock.cells, " "))
        since_midnight = _spelt(dated, _iso(dated.cells))
        clock.refuse(clock.unread(since_midnight), "is not a time of day")
        return pc.add(seconds, since_midnight.fill_null(0))
    return seconds
