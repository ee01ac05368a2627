"""Tell by a column's name and values whether it says what came of a row, which no request knows yet."""

import re
from collections.abc import Set

import numpy as np

from reelrank.features.kinds.base import Numbers
from reelrank.features.kinds.numeric import CODE_ENDINGS, LABEL_ENDINGS
from reelrank_training.data.sources import Role, name_words, squashed, word_set

# Words that are a verdict under any name.
PRAISE = ["up", "thumbs up", "thumbs_up", "upvote", "positive", "pos", "like", "liked"]
BLAME = ["down", "thumbs down", "thumbs_down", "downvote", "negative", "neg", "dislike", "disliked"]
YES, NO = ["1", "true", "yes", "t", "y", *PRAISE], ["0", "-1", "false", "no", "f", "n", *BLAME]
YES_OR_NO = frozenset([*YES, *NO, "0.0", "1.0"])

RATING_NAME = re.compile(
    r"(^|_)(ratings?|stars?)(_|$)|^(user|my|book|movie|film|item|product|review|star)rating$"
)
# These may be the label, or may describe the occasion.
GRADE_WORDS = word_set("score points overall grade rate rated vote preference relevance satisfaction")
VERDICT_WORDS = word_set(
    "bought buy purchase purchased ordered converted conversion booked booking watched finished completed "
    "like liked click clk clicked recommended voted target y response outcome reward engaged played read "
    "installed accepted interested favorited interacted interaction feedback label relevant value"
)
# How much of an item someone took. That is never the label.
AMOUNT = re.compile(
    r"(^|_)(quantity|qty|units|play(ed|s|time)|dwell|progress|listened|skip(ped)?|reordered|nonclk|revenue"
    r"|(watch|play|listen|view|read)_(ratio|duration|time|seconds|ms|pct))(_|$)|^(count|weight|hours)$"
)
AGGREGATE_WORDS = word_set("avg average mean count num number total prev previous last past")
ORDINAL_WORDS = (CODE_ENDINGS | LABEL_ENDINGS) | word_set(
    "day weekday dow week month hour quarter page rank level size tier step order channel device"
)
MOST_GRADES = 101
# From 0 to 5 is as often six numbered labels.
SCALES = {(0.5, 5), (1, 5), (0, 10), (0.5, 10), (1, 10)}


def names_a_rating(name: str) -> bool:
    return bool(RATING_NAME.search("_".join(name_words(name))) or RATING_NAME.search(squashed(name)))


def are_counts(numbers: Numbers, name: str) -> bool:
    """Counts of plays thin out towards the top, where most ratings lie."""
    known = numbers[numbers != 0]
    if len(known) < 20 or known.min() < 1 or (known % 1).any() or known.max() < 4 + 2 * names_a_rating(name):
        return False
    if (top := np.quantile(known, 0.95)) > 10:
        return bool(np.median(known) < top / 2.5)
    frequencies = np.bincount(known[known <= 10].astype(int), minlength=5)[1:]
    return bool(
        frequencies.argmax() == 0 and frequencies[0] > 3 * frequencies[len(frequencies) // 2 :].mean()
    )


def apparent_role(name: str, texts: Set[str], numbers: Numbers, is_labelled: bool) -> Role | None:
    """Given the distinct cells in lower case, and the cells of a column of numbers."""
    words, grades = set(name_words(name)), np.unique(numbers).tolist()
    if not texts or (AGGREGATE_WORDS & words and words != {"count"}):
        return None
    is_binary = texts <= YES_OR_NO
    is_opinion = len(texts) <= 3 and not texts.isdisjoint(PRAISE) and not texts.isdisjoint(BLAME)
    if is_opinion or (is_binary and VERDICT_WORDS & words):
        return "clicked"
    if (grades or is_binary) and AMOUNT.search("_".join(name_words(name))):
        return "value"
    is_scale = len(grades) > 3 and (grades[0], grades[-1]) in SCALES and not (numbers % 0.5).any()
    if (
        (names_a_rating(name) and (grades or all(text[0].isdecimal() for text in texts)))
        # Beside a label, a score with many values is more likely an earlier ranker's.
        or (GRADE_WORDS & words and grades and (len(grades) <= MOST_GRADES or not is_labelled))
        or (is_scale and not is_labelled and not ORDINAL_WORDS & words)
    ):
        return "value" if are_counts(numbers, name) else "rating"
    return None
