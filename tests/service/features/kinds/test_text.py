import pyarrow as pa
import pytest

from reelrank.errors import InputError
from reelrank.features.encoder import Field, encode
from reelrank.features.kinds.text import Text, words
from reelrank.features.schema import Feature, Schema


def test_words_lose_case_accents_and_markup():
    assert words("<p>Les MISÉRABLES&nbsp;(2012)</p>, 3<4 東京") == [
        "les",
        "miserables",
        "2012",
        "3",
        "4",
        "東",
        "京",
    ]


def test_rarer_words_weigh_more_and_useless_ones_nothing():
    texts = pa.array(["a red wool hat", "a red wool sock", "a red cap", "a blue cap"])
    field, known = Text().fit(Field("f", "item", "text", 10), texts, len(texts))
    assert known == ["red", "cap", "wool"]
    vocabulary = {field.token(word): row for row, word in enumerate(known, 11)}
    assert encode([field], ["Wool, red, new"], vocabulary) == (
        [11, 13, 10, 10],
        pytest.approx([1 / 3, 2 / 3, 0, 0]),
        [],
    )
    assert encode([field], ["nothing known"], vocabulary).unknown == ["f"]


def test_only_a_text_may_be_long():
    schema = Schema((Feature("plot", "item", "text"), Feature("brand", "item", "categorical")), "click", True)
    assert schema.parse("item", {"plot": "x" * 10_000}) == {"plot": "x" * 10_000}
    for name, length in (("plot", 10_000), ("brand", 256)):
        with pytest.raises(InputError, match=rf"item\.{name}: must have at most {length} characters"):
            schema.parse("item", {name: "x" * (length + 1)})
