"""Turn a text into the words, stems and title keys under which it is indexed and looked up."""

import html
import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

# Those for which tantivy has both a stemmer and stop words.
LANGUAGES = (
    *("english", "danish", "dutch", "finnish", "french", "german", "hungarian"),
    *("italian", "norwegian", "portuguese", "russian", "spanish", "swedish"),
)
# Fewer of a language's stop words than this may be accidents, like the German `die`, `man` and `war`.
_LEAST_STOP_WORDS, _LEAST_STOP_SHARE = 8, 0.04
_LONGEST_WORD, _LONGEST_KEY = 40, 100

_HAN = "\u3400-\u9fff"
# Thai, Lao, Burmese, Khmer, kana and Han put no spaces between words. Korean joins endings to them.
_UNSPACED = f"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc{_HAN}\uac00-\ud7a3"
# Indic vowel signs are no letters to `\w`, and the modifier letter apostrophe is one.
_LETTER = rf"(?:[^\W_\u02bc{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])"
_WORD = re.compile(rf"[{_UNSPACED}]+|{_LETTER}+")
_ASCII_WORD = re.compile(r"[a-z0-9]+")
_IS_UNSPACED, _IS_HAN = re.compile(f"[{_UNSPACED}]").match, re.compile(f"[{_HAN}]").match
_SIGN = "[-'*.\u00b7\u2019\u02bc]"
_COMPOUND = re.compile(rf"\b\w++(?:{_SIGN}\w++)+")
_TAG = re.compile(r"</?[A-Za-z][^<>]*>")
# Accents, and the vowel points that Hebrew and Arabic mostly leave out.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
# `i` and `x` are more often a word or a letter.
_NUMERALS = dict(zip(("ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"), "23456789", strict=True))
_LEADING_ARTICLE = re.compile(r"^(the|an?) ")
_TRAILING_ARTICLE = re.compile(r", (the|an?|l[ae]s?|l'|los|el|il|der|die|das)$")
_BRACKETED, _SUBTITLE = re.compile(r"[(\[]([^()\[\]]*)[)\]]"), re.compile(r": | - ")


def plain(text: str) -> str:
    """Without HTML."""
    return html.unescape(_TAG.sub(" ", text))


def fold(text: str) -> str:
    """Without case and accents."""
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


def is_unspaced(word: str) -> bool:
    return bool(_IS_UNSPACED(word))


def _runs(folded: str) -> list[str]:
    return (_ASCII_WORD if folded.isascii() else _WORD).findall(folded)


def split(folded: str) -> list[str]:
    """In order. Without spaces, each pair of characters is a word, and so is each Han character."""
    words: list[str] = []
    for run in _runs(folded):
        if run.isascii() or len(run) == 1 or not _IS_UNSPACED(run):
            words.append(run[:_LONGEST_WORD])
        else:
            words += [*map("".join, pairwise(run)), *filter(_IS_HAN, run)]
    return words


def compounds(folded: str) -> list[str]:
    """Words that hold a sign, as people type them without it: `walle`, `mash`, `tshirt`."""
    return ["".join(_runs(found))[:_LONGEST_WORD] for found in _COMPOUND.findall(folded)]


def exact_key(title: str) -> str:
    """Equal for titles that differ only in case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", title).casefold().split())[: 4 * _LONGEST_KEY]


def title_key(folded: str) -> str:
    """Equal for titles that differ also in signs, in where words are joined, and in Roman numerals."""
    return "".join(_NUMERALS.get(run, run) for run in _runs(folded.replace("&", " and ")))[:_LONGEST_KEY]


def _article_first(name: str) -> str:
    found = _TRAILING_ARTICLE.search(name := name.strip())
    return f"{found[1]} {name[: found.start()]}" if found else name


def title_keys(title: str) -> tuple[set[str], set[str]]:
    """The keys of the whole title, and of the shorter names that it also goes by.

    `Thing, The (1982)` is `the thing`, and goes by `thing`. `Alien: Resurrection` goes by either part.
    """
    folded = fold(title)
    name = _article_first(_BRACKETED.sub(" ", folded))
    parts = [name, *map(_article_first, _SUBTITLE.split(name) + _BRACKETED.findall(folded))]
    whole = {title_key(folded), title_key(name)}
    shorter = {title_key(one) for part in parts for one in (part, _LEADING_ARTICLE.sub("", part))}
    return whole - {""}, {key for key in shorter - whole if key and not key.isdigit()}


def _analyzer(step: Filter) -> TextAnalyzer:
    return TextAnalyzerBuilder(Tokenizer.whitespace()).filter(step).build()


def language_of(texts: Iterable[str]) -> str:
    """The one whose stop words the texts use most."""
    words = [word for text in texts for word in _WORD.findall(text.lower())]
    joined, uses = " ".join(words), {"english": 0}
    for language in LANGUAGES:
        kept = _analyzer(Filter.stopword(language)).analyze(joined)
        stopped, kinds = len(words) - len(kept), len(set(words) - set(kept))
        if kinds >= _LEAST_STOP_WORDS and stopped >= _LEAST_STOP_SHARE * len(words):
            uses[language] = stopped
    return max(uses, key=uses.__getitem__)


class Language:
    def __init__(self, name: str) -> None:
        self._stemmer, self._stopper = _analyzer(Filter.stemmer(name)), _analyzer(Filter.stopword(name))

    def stems(self, words: Iterable[str]) -> list[str]:
        return [_NUMERALS.get(stem, stem) for stem in self._stemmer.analyze(" ".join(words))]

    def telling(self, words: Iterable[str]) -> list[str]:
        """Without stop words."""
        return self._stopper.analyze(" ".join(words))
