"""Tell by a column's name and values whether it says what came of a row, which no request knows yet."""

import re
from collections.abc import Sequence, Set

from reelrank.features.kinds.numeric import CODE_ENDINGS, LABEL_ENDINGS
from reelrank_training.data.sources import Role, name_words, squashed


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words that are a verdict under any name.
PRAISE = ["up", "thumbs up", "thumbs_up", "upvote", "positive", "pos", "like", "liked"]
BLAME = ["down", "thumbs down", "thumbs_down", "downvote", "negative", "neg", "dislike", "disliked"]
YES, NO = ["1", "true", "yes", "t", "y", *PRAISE], ["0", "-1", "false", "no", "f", "n", *BLAME]
YES_OR_NO = frozenset([*YES, *NO, "0.0", "1.0"])

RATING_WORDS = word_set("rating ratings stars star")
RUN_TOGETHER = re.compile("^(user|my|book|movie|film|item|product|review|star)rating$")
# These may be the outcome, or may describe the occasion.
GRADE_WORDS = word_set("score points overall grade rate rated vote preference relevance satisfaction")
VERDICT_WORDS = word_set(
    "bought buy purchase purchased ordered converted conversion booked booking watched finished completed "
    "like liked click clk clicked recommended voted target y response outcome reward engaged played read "
    "installed accepted interested favorited interacted interaction feedback label relevant value"
)
# These come of the row too, but are not its label as they stand.
AFTERMATH_WORDS = word_set(
    "quantity qty played plays playtime watched dwell progress completion listened skipped skip returned "
    "refunded cancelled canceled reordered reviewed nonclk revenue"
)
AMOUNT_NAMES = word_set("count playcount listens listencount weight")
# One of each, as in `watch_ratio`.
USE_WORDS = word_set("watch play listen view read")
EXTENT_WORDS = word_set("ratio duration time seconds ms pct")
AGGREGATE_WORDS = word_set("avg average mean count num number total prev previous last past")
ORDINAL_WORDS = (CODE_ENDINGS | LABEL_ENDINGS) | word_set(
    "day weekday dow week month hour quarter page rank level size tier step order channel device"
)
MOST_GRADES = 101
# From 0 to 5 is as often six numbered labels.
SCALES = {(0.5, 5), (1, 5), (0, 10), (0.5, 10), (1, 10)}


def _is_scale(numbers: Sequence[float]) -> bool:
    is_whole_or_half = not any(number % 0.5 for number in numbers)
    return len(numbers) > 3 and (numbers[0], numbers[-1]) in SCALES and is_whole_or_half


def names_a_rating(name: str) -> bool:
    return bool(RATING_WORDS.intersection(name_words(name))) or bool(RUN_TOGETHER.search(squashed(name)))


def apparent_role(name: str, texts: Set[str], numbers: Sequence[float], is_labelled: bool) -> Role | None:
    """Given the distinct cells in lower case, and in order those of a column of numbers."""
    words = set(name_words(name))
    if numbers and squashed(name) in AMOUNT_NAMES:
        return "value"
    if not texts or AGGREGATE_WORDS & words:
        return None
    is_binary = texts <= YES_OR_NO
    is_opinion = len(texts) <= 3 and not texts.isdisjoint(PRAISE) and not texts.isdisjoint(BLAME)
    if is_opinion or (is_binary and VERDICT_WORDS & words):
        return "clicked"
    if names_a_rating(name) and (numbers or all(text[0].isdecimal() for text in texts)):
        return "rating"
    # Beside a label, a score with many values is more likely an earlier ranker's.
    if GRADE_WORDS & words and numbers and (len(numbers) <= MOST_GRADES or not is_labelled):
        return "rating"
    if (numbers or is_binary) and (AFTERMATH_WORDS & words or (USE_WORDS & words and EXTENT_WORDS & words)):
        return "value"
    return "rating" if not is_labelled and _is_scale(numbers) and not ORDINAL_WORDS & words else None
