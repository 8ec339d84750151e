"""Holds what has been read until it is known how to store it."""

import os
import pickle
import tempfile
from collections.abc import Hashable, Iterator
from typing import Any, Self

MEMORY_BYTES = 1 << 22


class Spool:
    """Lists of values by key. All but the first few megabytes go to a private temporary file."""

    def __init__(self) -> None:
        self.file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        self.offsets: dict[Hashable, list[int]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.file.close()

    def add(self, key: Hashable, value: object) -> None:
        self.offsets.setdefault(key, []).append(self.file.seek(0, os.SEEK_END))
        pickle.dump(value, self.file, pickle.HIGHEST_PROTOCOL)

    def values(self, key: Hashable) -> Iterator[Any]:
        for offset in self.offsets.get(key, ()):
            self.file.seek(offset)
            yield pickle.load(self.file)
