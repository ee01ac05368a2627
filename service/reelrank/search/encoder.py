"""A sentence encoder: a text in, a unit vector out."""

from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
import onnxruntime

from reelrank.errors import ConfigError
from reelrank.search.arrays import Floats
from reelrank.search.vectors import unit

MODEL, TOKENIZER, SETTINGS = FILES = "encoder.onnx", "encoder_tokenizer.json", "encoder.json"
INSTALL = "pip install 'reelrank[text]'"
# About a hundred words. The time grows with it, and a description says early what it is about.
_MOST_TOKENS = 128
_MOST_CHARACTERS = 16 * _MOST_TOKENS
_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
_OUTPUTS = ("sentence_embedding", "last_hidden_state", "token_embeddings")
# A tokenizer cuts what is no word into pieces of a letter or two.
_LETTERS_A_PIECE = 3.5


class Settings(msgspec.Struct, frozen=True):
    name: str
    pooling: Literal["mean", "first", "last"] = "mean"
    # What the model was trained to find before each kind of text.
    query_prompt: str = ""
    item_prompt: str = ""


def read_settings(folder: Path) -> Settings:
    return msgspec.json.decode((folder / SETTINGS).read_bytes(), type=Settings)


class Encoder:
    """From any thread. Texts go one at a time, since a quantised model's result depends on its batch."""

    def __init__(self, folder: Path) -> None:
        self.settings = read_settings(folder)
        try:
            import tokenizers
        except ImportError:
            raise ConfigError(f"the text model {self.settings.name} needs: {INSTALL}") from None
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(max_length=_MOST_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(folder / MODEL, options, ["CPUExecutionProvider"])
        self._inputs = [one.name for one in self._session.get_inputs()]
        outputs = [one.name for one in self._session.get_outputs()]
        self._output = [name for name in _OUTPUTS if name in outputs][:1]
        if unknown := [name for name in self._inputs if name not in _INPUTS]:
            raise ValueError(f"it takes {unknown[0]}, and not tokens alone")
        if not self._output:
            raise ValueError(f"it gives {outputs[0]}, and none of {', '.join(_OUTPUTS)}")

    def _encode(self, text: str) -> Floats:
        ids = np.array([self._tokenizer.encode(text[:_MOST_CHARACTERS]).ids], np.int64)
        given = (ids, np.ones_like(ids), np.zeros_like(ids), np.arange(ids.size, dtype=np.int64)[None])
        feed = {name: given[_INPUTS.index(name)] for name in self._inputs}
        found = self._session.run(self._output, feed)[0][0]
        if found.ndim == 2:
            pooling = self.settings.pooling
            found = found.mean(axis=0) if pooling == "mean" else found[0 if pooling == "first" else -1]
        return unit(found)

    def item(self, text: str) -> Floats:
        return self._encode(self.settings.item_prompt + text)

    def query(self, text: str) -> Floats:
        return self._encode(self.settings.query_prompt + text)

    def knows(self, word: str) -> bool:
        """Whether it looks like a word of a language that the model has read."""
        pieces = self._tokenizer.encode(word, add_special_tokens=False).ids
        # Decoding leaves out the token for "unknown".
        return (
            bool(self._tokenizer.decode(pieces)) and len(word.encode()) >= _LETTERS_A_PIECE * len(pieces) - 1
        )
