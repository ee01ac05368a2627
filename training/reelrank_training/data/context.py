"""Decide which of a log's further columns are context: what a request could send before the user chooses."""

import re
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.features.kinds.list import ELEMENT_MARK
from reelrank_training.data.features import PERSONAL, FileCells, inferred
from reelrank_training.data.roles import OCCASION_ID, LogRoles
from reelrank_training.data.sources import IGNORE, toml_line
from reelrank_training.data.table import TextTable, sample
from reelrank_training.data.values import read_numbers

# Where, when and on what a visit takes place. A name that is not here costs a line of config.
SETTING = re.compile(
    r"((context|geo|utm|traffic|sales|user|is)_)*(device|platform|os|operating_system|browser|app|screen|page"
    r"|placement|surface|channel|source|medium|referrer|country|region|city|locale|language|market|store|shop"
    r"|site|hour|daytime|weekday|weekend|dow|month|season|holiday|weather|(time|hour)_of_day|day_of_week)"
    r"(_(type|category|name|code))?|(sales_)?(store|shop|site|channel|placement)_id"
)
DEVICE = r"(?i)^(mobile|phone|tablet|desktop|tv|web|app|ios|android)$"
LEAK_AUC, MOST_BINS = 0.98, 100
LEAST_PER_CLASS, LEAST_VALUES, COMPARED_ROWS = 8, 20, 200


def _gives_away(cells: pa.ChunkedArray, clicked: pa.ChunkedArray) -> bool:
    """Click rates come from half of the rows and are judged on the rest, so rare values prove nothing."""
    label, numbers = np.asarray(clicked), read_numbers(cells, ".")
    judged = np.random.default_rng(1).random(len(label)) < 0.5
    if min(label[judged].sum(), (~label[judged]).sum()) < LEAST_PER_CLASS:
        return False
    # A group per value, or per range of numbers. Being empty is one too, and often the leak.
    groups = np.asarray(pc.index_in(cells, pc.unique(cells)))
    # Such as the price paid: all other rows have one value, which a fair share of the clicks lack.
    others = groups[~label]
    if not np.ptp(others) and (groups[label] != others[0]).mean() * len(others) > LEAST_VALUES:
        return True
    if numbers.null_count == cells.null_count and groups.max() > MOST_BINS:
        amounts = np.nan_to_num(np.asarray(numbers), nan=-1e300)
        bins = np.linspace(0, 1, min(MOST_BINS, int(len(label) ** 0.5)))
        groups = np.searchsorted(np.quantile(amounts, bins, method="lower"), amounts)
    rates = (np.bincount(groups, label & ~judged) + label.mean()) / (np.bincount(groups, ~judged) + 1)
    # It takes a second to import, and many logs have no click labels.
    from sklearn.metrics import roc_auc_score

    return bool(roc_auc_score(label[judged], rates[groups[judged]]) >= LEAK_AUC)


def _is_one_users(cells: pa.ChunkedArray, users: pa.ChunkedArray) -> bool:
    """Whether most rows have a value that no other user has."""
    pairs = pa.table({"cell": cells, "user": users}).drop_null()
    counts = pairs.group_by("cell").aggregate([("user", "count"), ("user", "count_distinct")])
    own = counts.filter(pc.field("user_count_distinct") == 1)["user_count"]
    return len(own) >= LEAST_VALUES and 2 * pc.sum(own).as_py() > len(pairs) > len(own)


def _objection(cells: FileCells, roles: LogRoles, rows: TextTable, clicked: pa.ChunkedArray | None) -> str:
    name, texts, words = cells.column.name, rows.column(cells.column.name).cells, "_".join(cells.words)
    users, items = (rows.column(roles.names[role]).cells for role in ("user_id", "item_id"))
    is_setting = bool(SETTING.fullmatch(words)) or cells.are(DEVICE)
    # An ad log's hashed codes may each be one user's too, and tell nobody who that is.
    is_legible = cells.are(r"\pL.* |^\S+ \pL") or (is_setting and clicked is None)
    if cells.is_personal() or (is_legible and _is_one_users(texts, users)):
        return PERSONAL
    if clicked is None and roles.describes_item(name):
        return "each item has one value, which belongs in --items"
    if clicked is None:
        return "" if is_setting else "nothing shows that a request could send such a value before the choice"
    early, late = texts[: len(texts) * 4 // 5], texts[len(texts) * 4 // 5 :].drop_null()
    recurs = (pc.mean(pc.is_in(late, early)).as_py() or 0) > 0.1 or cells.are(r"^-?\d*[.,]\d+$")
    if re.fullmatch(OCCASION_ID, words) or (not recurs and _is_one_users(texts, users)):
        return "such values will not recur in later requests"
    if name in roles.suspects or _gives_away(texts, clicked):
        return "such a value is known only after the click, or gives the label away"
    pairs = zip(items[:COMPARED_ROWS].to_pylist(), texts[:COMPARED_ROWS].to_pylist(), strict=True)
    held = [item in re.split(rf"""[\s|,;'"\[\]{{}}{ELEMENT_MARK}]""", text) for item, text in pairs if text]
    return "such a list holds the row's own item" if sum(held) > max(0.9 * len(held), LEAST_VALUES) else ""


def context_names(table: TextTable, roles: LogRoles, clicked: pa.ChunkedArray | None) -> list[str]:
    """`clicked` is given where the log also holds what was shown and not chosen."""
    reading, names = roles.reading, roles.others
    if reading.schema:
        return names
    rows = table.take(sample(pa.chunked_array([np.arange(len(table.cells))])).to_numpy())
    left_out = defaultdict(list)
    for name in roles.free:
        cells = FileCells(rows.column(name), "context", [])
        if reason := _objection(cells, roles, rows, clicked and sample(clicked)):
            names.remove(name)
            left_out[reason].append(name)
            reading.record("context", table.column(name), IGNORE, reason)
    for reason, some in left_out.items():
        example = toml_line(some[0], inferred(FileCells(rows.column(some[0]), "context", []))[0])
        reading.notes.append(
            f"warning: {table.file}: left out {', '.join(map(repr, some))}, as {reason}. "
            f"To take one in, give its kind under [data.context] in the config, such as {example}"
        )
    if own := [repr(name) for name in names if name in roles.free and roles.describes_item(name)]:
        reading.notes.append(
            f"warning: {table.file}: each item has one value of {', '.join(own)}. In the log that is the "
            'context, which is the same for all items of a ranking; put it in --items, or set it to "ignore"'
        )
    return names
