"""A loaded model's files. It holds them itself, so it outlasts any change to its folder."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from troupe import _engine
from troupe._errors import Error

# A larger file is only kept open, so it may be replaced or removed, but not written over.
_MOST_BYTES_TO_COPY = 1 << 30


def _close_all(descriptors: dict[str, int]) -> None:
    for descriptor in descriptors.values():
        os.close(descriptor)


def _hold(path: Path) -> int:
    """The engine maps the weights, and would crash if `cp` cut their file short."""
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size > _MOST_BYTES_TO_COPY:
            return os.dup(file.fileno())
        with os.fdopen(os.memfd_create(path.name), "wb") as copy:
            shutil.copyfileobj(file, copy)
            return os.dup(copy.fileno())


class ModelFiles:
    def __init__(self, folder: Path) -> None:
        self._descriptors: dict[str, int] = {}
        weakref.finalize(self, _close_all, self._descriptors).atexit = False
        try:
            # A link to the current model may change meanwhile.
            for path in _engine.model_files(folder.resolve()):
                self._descriptors[path.name] = _hold(path)
        except (OSError, RuntimeError) as error:
            _engine.LoadedModel(folder, [], "cpu", 1)  # It knows what such a folder lacks.
            raise Error(f"{folder}: {error}") from None

    def _paths(self) -> dict[str, Path]:
        """Opening one anew gives a position that no other thread or process shares."""
        return {name: Path(f"/proc/self/fd/{number}") for name, number in self._descriptors.items()}

    def contents(self) -> dict[str, bytes]:
        return {name: path.read_bytes() for name, path in self._paths().items()}

    def copy_to(self, folder: Path) -> None:
        """The manifest comes last, as it marks a folder as a model."""
        for name, path in reversed(self._paths().items()):
            shutil.copyfile(path, folder / name)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """One that links to them."""
        with tempfile.TemporaryDirectory() as links:
            for name, path in self._paths().items():
                Path(links, name).symlink_to(path)
            yield Path(links)
