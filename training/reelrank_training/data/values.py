"""Read numbers and times as files spell them. A time without an offset is UTC."""

import re
from dataclasses import replace

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank.features.kinds import KINDS
from reelrank.features.times import LARGEST_SECONDS, SECONDS_AT_1900, SECONDS_TO_1973
from reelrank_training.data.dataset import Reading
from reelrank_training.data.sources import setting
from reelrank_training.data.sql import computed
from reelrank_training.data.table import Column, TextTable, as_text, counted, sample

_TYPES: dict[object, pa.DataType] = {
    str: pa.string(),
    float: pa.float64(),
    list[str]: pa.list_(pa.string()),
    list[float]: pa.list_(pa.float64()),
}
ARROW_TYPES = {name: _TYPES[kind.value_type] for name, kind in KINDS.items()}

GROUP_MARKS = {".": "[, '\u00a0\u202f]", ",": "[. '\u00a0\u202f]"}
EVIDENCE_ROWS = 1000
WITH_UNIT = (
    r"^(?P<before>[$€£¥₹]?) ?(?P<number>[-+]?[\d.,' \x{a0}\x{202f}]*\d)[ \x{a0}]?"
    r"(?P<after>[$€£¥₹%]|USD|EUR|GBP|kr|k?g|lbs?|oz|[ckm]?m|m?l|[KMGT]B|mins?|minutes|h|pages|)$"
)

PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
SPREADSHEET_DAY_OF_1970 = 25569
SPREADSHEET_DAY_OF_2100 = 73051
SECONDS_A_DAY = 86400.0
SECONDS_A_CENTURY = 36525 * SECONDS_A_DAY
SECONDS_AT_2040 = 2208988800.0

ISO_8601 = r"""CASE WHEN regexp_matches(cell, '^\d{4}([-/]\d|\.\d\d?\.)') THEN epoch(coalesce(
    TRY_CAST(cell AS TIMESTAMPTZ),
    TRY_CAST(regexp_replace(replace(cell, ',', '.'), ' ([+-][\d:]+)( [A-Z]+)?$', '\1') AS TIMESTAMPTZ),
    try_strptime(cell, ['%Y-%m-%d %H', '%Y.%m.%d', '%Y.%m.%d %H:%M', '%Y.%m.%d %H:%M:%S']))) END"""
CLOCKS = (" %H:%M:%S", " %H:%M", "", "T%H:%M:%S", " %H:%M:%S.%f", " %H:%M:%S%z", " %I:%M:%S %p", " %I:%M %p")
PARTIAL_FORMATS = ["%Y", "%Y-%m", "%b %Y", "%B %Y"]
# From 1900 only: Unix time has 18 for its first digits from 2027.
COMPACT_DATE = r"^((?:19|20)\d\d[01]\d[0-3]\d)[T_ -]?(\d\d)?(\d\d)?(\d\d)?\.?(\d{3}|\d{6})?(Z|[+-]\d{4})?$"
COMPACT_FORMATS = [
    f"%Y%m%d{clock}{zone}"
    for clock in ("", " %H", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f")
    for zone in ("", "Z", "%z")
]
# Other dates that runs of digits may spell, by their length. Unix time is as likely, so the fit asks.
DIGIT_FORMATS = {
    6: ["%Y%m", "%y%m%d"],
    8: ["%y%m%d%H", "%d%m%Y", "%m%d%Y"],
    10: ["%y%m%d%H%M"],
    12: ["%y%m%d%H%M%S", "%d%m%Y%H%M", "%m%d%Y%H%M"],
    14: ["%d%m%Y%H%M%S", "%m%d%Y%H%M%S"],
}
LEAST_TIMES_TO_DOUBT = 20
# Two-digit years come first, because %Y would take "24" for the year 24.
DAY_FIRST = ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y")
MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y")
UNAMBIGUOUS = (
    "%d.%m.%y",
    "%d.%m.%Y",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%d %b, %Y",
    "%d %B, %Y",
)
# As C, Twitter and web servers write a moment.
LOGGED = ["%b %d %H:%M:%S %Y", "%b %d %H:%M:%S %z %Y", "%d/%b/%Y:%H:%M:%S %z", "%d %b %Y %H:%M:%S %z"]
# A weekday, the `th` of a day and a zone of no offset say nothing more.
ORNAMENT = r"^(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? |(\d)(?:st|nd|rd|th)\b| (?:GMT|UTC)\b"
DATE_WITH_YEAR_LAST = r"^(\d\d?[/.]\d\d?[/.]\d\d|\d\d?-\d\d?-\d{4}|\d\d?[ /-][A-Za-z]|[A-Za-z]+ +\d)"


def _pattern(decimal: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}({GROUP_MARKS[decimal]}\d{{3}})+)"
    mark = re.escape(decimal)
    return rf"^[+-]?({whole}({mark}\d*)?|{mark}\d+)([eE][+-]?\d+)?$"


def _finite(numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_finite(numbers), numbers, None)


def read_numbers(cells: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    """Null where a cell is no finite number."""
    cells = pc.replace_substring(cells, "\u2212", "-")
    cells = pc.if_else(pc.match_substring_regex(cells, _pattern(decimal)), cells, None)
    cells = pc.replace_substring_regex(cells, GROUP_MARKS[decimal], "")
    return _finite(pc.replace_substring(cells, decimal, ".").cast(pa.float64()))


def without_unit(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """`$5` and `90 min` are numbers where the column has no other unit."""
    parts = pc.extract_regex(cells, WITH_UNIT)
    units = pc.binary_join_element_wise(pc.struct_field(parts, "before"), pc.struct_field(parts, "after"), "")
    if len(set(pc.unique(units).to_pylist()) - {"", None}) != 1:
        return cells
    return pc.coalesce(pc.struct_field(parts, "number"), cells)


def evident_decimal(table: TextTable) -> str | None:
    """The mark that the file's first rows show, in a column that no other mark would fit."""
    shown = set()
    for cells in table.cells.slice(0, EVIDENCE_ROWS).columns:
        fitting = [mark for mark in GROUP_MARKS if read_numbers(cells, mark).null_count == cells.null_count]
        if len(fitting) == 1:
            shown.update(fitting)
    return shown.pop() if len(shown) == 1 else None


def numbers(column: Column) -> pa.ChunkedArray:
    """Read a column by the mark that fits more of it. Null where a cell is no finite number."""
    # A narrower float goes by its text, which is 0.1 and not 0.10000000149.
    if pa.types.is_integer(column.values.type) or column.values.type == pa.float64():
        return _finite(column.values.cast(pa.float64(), safe=False))
    decimal = column.table.decimal
    if decimal != "," or not pc.any(pc.match_substring(column.cells, ".")).as_py():
        try:
            return _finite(column.cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            pass
    point, comma = read_numbers(column.cells, "."), read_numbers(column.cells, ",")
    if point.null_count != comma.null_count:
        return point if point.null_count < comma.null_count else comma
    if decimal is None:
        column.refuse(
            pc.and_(pc.not_equal(point, comma), pc.match_substring(column.cells, ",")),
            'may have a decimal comma or a thousands separator; set decimal = "," or "." under [data]',
        )
    return comma if decimal == "," else point


def _by_formats(cells: pa.ChunkedArray, formats: list[str]) -> pa.ChunkedArray:
    try:
        return computed("epoch(try_strptime(cell, $formats))", cells, formats=formats)
    except duckdb.Error as error:
        raise DataError(f"date_format under [data] is not valid: {str(error).splitlines()[0]}") from None


def _with_clocks(dates: tuple[str, ...]) -> list[str]:
    return [date + clock for clock in CLOCKS for date in dates]


def _year_last(column: Column) -> pa.ChunkedArray:
    cells = pc.replace_substring_regex(column.cells, ORNAMENT, r"\1")
    cells = pc.if_else(pc.match_substring_regex(cells, DATE_WITH_YEAR_LAST), cells, None)
    day_first, month_first = (_by_formats(cells, _with_clocks(dates)) for dates in (DAY_FIRST, MONTH_FIRST))
    if day_first.null_count == month_first.null_count:
        if order := re.search(r"%-?([dm])", column.table.date_format or ""):
            day_first = month_first = day_first if order[1] == "d" else month_first
        column.refuse(
            pc.not_equal(day_first, month_first),
            "is ambiguous: the day or the month may come first; set date_format under [data], "
            'such as "%d/%m/%Y" or "%m/%d/%Y %H:%M"',
        )
    seconds = min(day_first, month_first, key=lambda reading: reading.null_count)
    rest = pc.if_else(pc.is_null(seconds), cells, None)
    return pc.coalesce(seconds, _by_formats(rest, LOGGED + _with_clocks(UNAMBIGUOUS)))


def _by_size(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Unix time in any unit. Value by value, because logs that were joined together may differ in it."""
    for _ in range(len(PER_SECOND) - 1):
        values = pc.if_else(pc.greater(values, LARGEST_SECONDS), pc.divide(values, 1e3), values)
    return values


def _from_spreadsheet(days: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.round(pc.multiply(pc.subtract(days, SPREADSHEET_DAY_OF_1970), SECONDS_A_DAY), 3)


def _from_numbers(column: Column, unit: str | None) -> pa.ChunkedArray:
    values = numbers(column)
    if unit == "spreadsheet":
        return _from_spreadsheet(values)
    if unit:
        return pc.divide(values, PER_SECOND[unit])
    span = pc.min_max(values).as_py()
    if (
        not values.null_count
        and SPREADSHEET_DAY_OF_1970 < span["min"] <= span["max"] < SPREADSHEET_DAY_OF_2100
    ):
        raise DataError(
            f"{column}, {column.first(pc.is_valid(values))} is ambiguous: it may count a spreadsheet's days "
            'or seconds; set timestamp_unit = "spreadsheet" or "s" under [data]'
        )
    return _by_size(values)


def _typed_seconds(column: Column) -> pa.ChunkedArray | None:
    if not pa.types.is_timestamp(column.values.type):
        return None
    ticks = column.values.cast(pa.int64()).cast(pa.float64(), safe=False)
    return pc.divide(ticks, PER_SECOND[column.values.type.unit])


def _compact(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.if_else(pc.match_substring_regex(cells, COMPACT_DATE), cells, None)
    spelt = pc.replace_substring_regex(cells, COMPACT_DATE, r"\1 \2:\3:\4.\5\6")
    return _by_formats(pc.replace_substring_regex(spelt, r"[ :.]+(Z|[+-]\d{4}|)$", r"\1"), COMPACT_FORMATS)


def _doubt_digits(column: Column, texts: pa.ChunkedArray, reading: Reading) -> None:
    length = pc.max(pc.utf8_length(texts)).as_py()
    # Ten digits are the usual Unix time, a few of which can spell a date by chance.
    if length == 10 and len(pc.unique(texts)) < LEAST_TIMES_TO_DOUBT:
        return
    for form in DIGIT_FORMATS.get(length, []):
        seconds = _by_formats(texts, [form])
        if not seconds.null_count and (form != "%Y%m" or pc.max(seconds).as_py() < SECONDS_AT_2040):
            reading.doubt(
                f"{column}, {column.first(pc.is_valid(column.values))} is "
                "ambiguous: every value spells a date, "
                f"and may also be Unix time.\nSay which in the config:{setting('data', 'date_format', form)}"
                f"\n\nor:{setting('data', 'timestamp_unit', 's' if length < 12 else 'ms')}"
            )
            return


def _inferred(column: Column, reading: Reading) -> pa.ChunkedArray:
    texts = as_text(sample(column.values, EVIDENCE_ROWS))
    spelt = texts.filter(pc.is_valid(_compact(texts)))
    if 2 * len(spelt) > len(texts):
        return _compact(column.cells)
    if (pc.max(pc.utf8_length(spelt)).as_py() or 0) in (12, 14) and 20 * len(spelt) > len(texts):
        # Joined logs may spell some times in digits and others as Unix time.
        seconds = _compact(column.cells)
        rest = replace(column, values=pc.if_else(pc.is_null(seconds), column.cells, None))
        return pc.coalesce(seconds, computed(ISO_8601, rest.cells), _by_size(numbers(rest)))
    if pc.all(pc.match_substring_regex(texts, r"^\d+(\.\d+)?$")).as_py():
        _doubt_digits(column, texts, reading)
        if not (seconds := _from_numbers(column, None)).null_count:
            return seconds
    seconds = computed(ISO_8601, column.cells)
    if seconds.null_count:
        seconds = pc.coalesce(seconds, _from_numbers(column, None))
    return pc.coalesce(seconds, _year_last(column)) if seconds.null_count else seconds


def date_seconds(column: Column) -> pa.ChunkedArray:
    """A date feature, which may be old, or give only a year or a month. Null where a cell is no date."""
    if (typed := _typed_seconds(column)) is not None:
        return typed
    cells = column.cells

    def matching(pattern: str) -> pa.ChunkedArray:
        return pc.if_else(pc.match_substring_regex(cells, pattern), cells, None)

    readings = [_by_formats(cells, [column.table.date_format])] if column.table.date_format else []
    seconds = pc.coalesce(
        *readings,
        _by_formats(matching(r"^\d{4}(-\d\d)?$|^[A-Za-z]+ \d{4}$"), PARTIAL_FORMATS),
        _compact(cells),
        computed(ISO_8601, cells),
        _from_spreadsheet(read_numbers(matching(r"^\d{5}(\.\d+)?$"), ".")),
        _by_size(read_numbers(matching(r"^-?\d{9,}(\.\d+)?$"), ".")),
    )
    seconds = pc.coalesce(
        seconds, _year_last(replace(column, values=pc.if_else(pc.is_null(seconds), cells, None)))
    )
    # strptime takes someone born in '55 to be born in 2055.
    too_late = pc.and_(pc.greater(seconds, SECONDS_AT_2040), pc.is_null(matching(r"\d{4}")))
    return pc.if_else(too_late, pc.subtract(seconds, SECONDS_A_CENTURY), seconds)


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


def unix_seconds(column: Column, reading: Reading) -> pa.ChunkedArray:
    config = reading.config
    problem = (
        "is not a time like the other rows'; use Unix time or ISO 8601, set date_format under [data], "
        'or set timestamp = "" under [data.columns] if this column is a feature'
    )
    seconds = _typed_seconds(column)
    if seconds is None and config.timestamp_unit:
        seconds = _from_numbers(column, config.timestamp_unit)
        problem = "is not a number, which timestamp_unit calls for"
    elif seconds is None and config.date_format:
        seconds = _by_formats(column.cells, [config.date_format])
        problem = f"does not fit the date_format {config.date_format!r}"
    # A date_format that fits no time of the log is meant for a date feature.
    if seconds is None or (config.date_format and seconds.null_count == len(seconds)):
        seconds = _inferred(column, reading)
    column.refuse(pc.is_null(seconds), problem)
    implausible = pc.or_(pc.less(seconds, SECONDS_AT_1900), pc.greater(seconds, LARGEST_SECONDS))
    column.refuse(implausible, "lies before 1900 or thousands of years from now")
    _doubt_zeros(column, seconds, reading)
    return seconds
