"""A loaded model's files. They stay open, so the model outlasts any change to its folder."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from troupe import _engine

_CHUNK = 1 << 24


def _close_all(descriptors: dict[str, int]) -> None:
    for descriptor in descriptors.values():
        os.close(descriptor)


class ModelFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._descriptors: dict[str, int] = {}
        weakref.finalize(self, _close_all, self._descriptors).atexit = False
        for path in _engine.model_files(folder):
            self._descriptors[path.name] = os.open(path, os.O_RDONLY)

    def _chunks(self, name: str) -> Iterator[bytes]:
        """Threads and forked processes share a descriptor's position, so this does not use it."""
        offset = 0
        while chunk := os.pread(self._descriptors[name], _CHUNK, offset):
            offset += len(chunk)
            yield chunk

    def contents(self) -> dict[str, bytes]:
        return {name: b"".join(self._chunks(name)) for name in self._descriptors}

    def copy_to(self, folder: Path) -> None:
        """The manifest comes last, as it marks a folder as a model."""
        for name in reversed(self._descriptors):
            with (folder / name).open("xb") as copy:
                copy.writelines(self._chunks(name))

    def _are_in_place(self) -> bool:
        try:
            return all(
                os.path.samestat(os.fstat(descriptor), (self._folder / name).stat())
                for name, descriptor in self._descriptors.items()
            )
        except OSError:
            return False

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """Their own, or else a copy."""
        if self._are_in_place():
            yield self._folder
            return
        with tempfile.TemporaryDirectory() as copy:
            self.copy_to(Path(copy))
            yield Path(copy)
