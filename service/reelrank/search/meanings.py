"""The encoder's vectors of the items: made in a fit, and in the background for items that change."""

import hashlib
import logging
import os
import shutil
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from weakref import WeakMethod

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.search import encoder as encoder_files
from reelrank.search.arrays import Rows
from reelrank.search.encoder import Encoder, read_settings
from reelrank.search.hub import fetch
from reelrank.search.vectors import ARRAYS, Vectors, quantised, vector_arrays

log = logging.getLogger(__name__)

_DIGESTS = "meaning_digests.npy"
_CHUNK = 256
# All of a catalogue's texts have much in common, and cosines about their mean tell them apart better. The
# mean of a few is not worth much: this many items' mean counts half.
_HALF_CENTRED = 50


def _file(array: str) -> str:
    return f"meaning_{array}.npy"


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def has_meanings(folder: Path) -> bool:
    return (folder / _DIGESTS).exists()


def _from_earlier(folder: Path, earlier: Path) -> tuple[Encoder, dict[int, NDArray[np.int8]]]:
    for name in encoder_files.FILES:
        shutil.copyfile(earlier / name, folder / name)
    digests, numbers = (files.read_array(earlier, name) for name in (_DIGESTS, _file("numbers")))
    return Encoder(folder), dict(zip(digests.tolist(), numbers, strict=True))


def write_meanings(
    folder: Path,
    name: str,
    texts: Sequence[str],
    earlier: Path | None,
    on_progress: Callable[[int, int], None],
) -> None:
    """An `earlier` bundle with a model of this name gives the encoder, and the vectors of unchanged texts."""
    if earlier and has_meanings(earlier) and read_settings(earlier).name == name:
        encoder, known = _from_earlier(folder, earlier)
    else:
        encoder, known = fetch(name, folder), {}
    digests = list(map(_digest, texts))
    new = [one for one in dict(zip(digests, texts, strict=True)).items() if one[0] not in known]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for start in range(0, len(new), _CHUNK):
            on_progress(start, len(new))
            known.update(
                pool.map(lambda one: (one[0], quantised(encoder.item(one[1]))), new[start : start + _CHUNK])
            )
    if new:
        on_progress(len(new), len(new))
    write_vectors(folder, np.array([known[one] for one in digests]), digests)


def write_vectors(folder: Path, numbers: NDArray[np.int8], digests: Sequence[int]) -> None:
    arrays = vector_arrays(numbers, centred=len(numbers) / (len(numbers) + _HALF_CENTRED))
    named = {_file(array): values for array, values in arrays.items()}
    files.write_arrays(folder, named | {_DIGESTS: np.array(digests, np.uint64)})


class Meanings:
    """A changed item has no vector until a thread, which lives while there is work, has encoded it."""

    def __init__(self, folder: Path) -> None:
        self.encoder = Encoder(folder)
        self.vectors = Vectors({array: files.read_array(folder, _file(array)) for array in ARRAYS})
        self._digests = Rows(files.read_array(folder, _DIGESTS))
        self._waiting: dict[int, str] = {}
        self._lock, self._is_working = threading.Lock(), False
        self._followers: list[WeakMethod[Callable[[int], None]]] = []

    def tell(self, method: Callable[[int], None]) -> None:
        """Of each item that has got its vector, in the thread that encoded it."""
        self._followers.append(WeakMethod(method))

    def put(self, position: int, text: str) -> None:
        if self._digests.take(np.array([position]))[0] == (digest := _digest(text)):
            return
        self._digests.set(position, np.uint64(digest))
        with self._lock:
            self.vectors.put(position, None)
            self._waiting.pop(position, None)
            self._waiting[position] = text
            if not self._is_working:
                self._is_working = True
                threading.Thread(target=_work, args=[WeakMethod(self._finish_newest)], name="encoder").start()

    def is_waiting(self, position: int) -> bool:
        return position in self._waiting

    def finish(self, position: int) -> None:
        """Encode this item now, if it is still waiting."""
        if (text := self._waiting.get(position)) is None:
            return
        try:
            vector = self.encoder.item(text)
        except Exception:
            log.exception("cannot encode an item's text, so it is found by its words alone")
            vector = None
        with self._lock:
            if self._waiting.get(position) is text:
                self.vectors.put(position, vector)
                del self._waiting[position]
        for follow in filter(None, (follower() for follower in self._followers)):
            follow(position)

    def _finish_newest(self) -> bool:
        """The newest, so that a single item does not wait behind a bulk feed. False if none is left."""
        with self._lock:
            position = next(reversed(self._waiting), None)
            self._is_working = position is not None
        if position is not None:
            self.finish(position)
        return position is not None


def _work(finish_newest: WeakMethod[Callable[[], bool]]) -> None:
    """A backlog must keep neither an old version in memory, nor the process from ending."""
    while threading.main_thread().is_alive() and (step := finish_newest()) and step():
        del step
