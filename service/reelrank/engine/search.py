"""Find items by their titles."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from reelrank.features.kinds.text import fold

# The modifier letter apostrophe counts as a letter.
_SIGNS = re.compile(r"(?:[^\w\s]|[_\u02bc])+")


def _without_signs(text: str, gap: str = "") -> str:
    # Many scripts write their vowels as marks, which `\w` leaves out.
    return _SIGNS.sub(lambda signs: signs[0] if unicodedata.category(signs[0][0])[0] == "M" else gap, text)


def _form(title: str | None) -> str:
    """The folded title on one line, and on another without its punctuation."""
    folded = " ".join(fold(title or "").split())
    return f"{folded}\n{_without_signs(folded)}"


class TitleSearch:
    """It reads the titles when first asked, since many servers never are."""

    def __init__(self) -> None:
        self._known: tuple[list[str | None], list[str]] = [], []

    def _forms(self, titles: list[str | None]) -> list[str]:
        known, forms = self._known
        if known != titles:
            ready, known = dict(zip(known, forms, strict=True)), list(titles)
            forms = [ready.get(title) or _form(title) for title in known]
            self._known = known, forms
        return forms

    def matches(self, titles: list[str | None], query: str) -> Iterator[int]:
        """Positions whose title holds every word: the closer matches first, and otherwise in order."""
        forms, words = self._forms(titles), fold(query).split()
        found: Sequence[int] = range(len(forms))
        for word in dict.fromkeys(words):
            joined, apart = _without_signs(word) or word, _without_signs(word, " ").strip() or word
            found = [at for at in found if joined in forms[at] or apart in forms[at]]
        start = " ".join(words)
        plain_start = f"\n{_without_signs(start)}"

        def distance(at: int) -> tuple[bool, bool]:
            form = forms[at]
            starts = form.startswith(start) or plain_start in form
            return not starts, not all(word in form for word in words)

        return iter(sorted(found, key=distance) if words else found)
