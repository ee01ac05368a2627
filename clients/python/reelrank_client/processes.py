"""Keep a process from using what it inherited through a fork."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """A value that each process makes for itself, since sockets, locks and threads do not survive a fork."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        # A child keeps its parent's value, as freeing that could close the parent's connections.
        self._values = {os.getpid(): make()}

    def get(self) -> T:
        process = os.getpid()
        if process not in self._values:
            self._values.setdefault(process, self._make())
        return self._values[process]
