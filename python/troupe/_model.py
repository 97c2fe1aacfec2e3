"""troupe.load"""

import json
import os
import tempfile
from collections.abc import Iterable, Mapping, Set
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from troupe import _data, _engine
from troupe._config import Settings, setting_texts
from troupe._data import Data, PathLike, Staging
from troupe._errors import Error, checked_count, reworded, warn
from troupe._model_files import ModelFiles

if TYPE_CHECKING:
    from numpy.typing import NDArray

_NAMES = {_engine.name_of_examples: "examples"}
_FORMATS_OF_LINES = ("histories", "libsvm")
_MOST_CHOICES = 99_999
_MOST_THREADS = 1024


def load(
    folder: PathLike,
    *,
    set: Settings | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    threads: int | None = None,
) -> "Model":
    """Opens the `model` folder of a run.

    Args:
        folder: Such as "runs/a/model". It may be replaced or removed afterwards.
        set: Changes to the model's config, such as {"decode.beam": 5}.
        device: "auto" takes a GPU if there is one that works.
        threads: For one large request. The default is the number of cores, up to 8.
    """
    path = Path(_data.checked_path(folder)).expanduser().absolute()
    threads = checked_count("threads", threads, _MOST_THREADS)
    model = Model(path, setting_texts(set), str(device), threads)
    if set:
        warn(model._loaded.idle_keys(), {})
    return model


def _unpickle(files: dict[str, bytes], *options: Any) -> "Model":
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, Path(name).name).write_bytes(content)
        return Model(Path(folder), *options)


class Model:
    """A trained model in this process, from `troupe.load` or `Run.model`.

    Any number of threads may use it at once, and it releases the GIL while it works. It can be
    pickled, and goes on working after a fork.

    Examples are a list of strings, a list of dicts, a frame, or a path. A string in a list is the
    value of the model's only input, such as a classifier's text.
    """

    __module__ = "troupe"

    def __init__(self, folder: Path, settings: list[str], device: str, threads: int | None) -> None:
        held = folder
        try:
            self._files = ModelFiles(folder)
            with self._files.folder() as held:
                self._loaded = _engine.LoadedModel(held, settings, device, threads)
        except Error as error:
            raise Error(reworded(str(error).replace(str(held), str(folder)), {})) from None
        self._options = (settings, device, threads)
        self._columns = {"": self._loaded.columns("")}  # By layer.

    @property
    def columns(self) -> list[str]:
        """Those that `predict` reads."""
        return list(self._columns[""])

    @property
    def layers(self) -> list[str]:
        """The names that `outputs` takes."""
        return self._loaded.layers()

    def predict(
        self,
        examples: Data,
        *,
        top_k: int | None = None,
        spans: bool = False,
        candidates: Data | None = None,
        users: Iterable[str | int] | None = None,
    ) -> list[dict[str, Any]]:
        """For each example, the dict that `troupe predict --json` prints.

        A log of events has an example for each user, whose dict also has the key "user".

        Args:
            examples: Unlabelled ones. Any labels are ignored.
            top_k: So many of the best labels, items or sequences.
            spans: For a tagger: take raw strings, and give their spans with offsets.
            candidates: For a recommender: rank only these items, or a table of `user` and `item`.
            users: For a log of events: answer only these.

        Raises:
            Error: An example is bad. The message names it, and the model goes on working.
        """
        top_k = checked_count("top_k", top_k, _MOST_CHOICES)
        names = _NAMES
        try:
            request = self._as_lines(examples) if spans else self._request(examples, "")
            wanted = _user_names(users)
            if request == [] or (users is not None and not wanted):
                return []
            if candidates is None:
                lines, notes = self._loaded.predict(request, top_k, bool(spans), None, wanted)
            else:
                with tempfile.TemporaryDirectory() as scratch:
                    file = _file_of_candidates(candidates, Staging(Path(scratch)))
                    names = names if isinstance(candidates, str) else names | {file: "candidates"}
                    lines, notes = self._loaded.predict(request, top_k, bool(spans), file, wanted)
        except Error as error:
            raise Error(reworded(str(error), names)) from None
        warn(notes, names)
        answers: list[dict[str, Any]] = json.loads(f"[{lines.decode()[:-1]}]".replace("\n", ","))
        return answers

    def outputs(
        self, examples: Data, layer: str, *, users: Iterable[str | int] | None = None
    ) -> "NDArray[Any] | Any":
        """A layer's rows for each example, in the order of `predict`.

        A layer with one row for each example, such as "pooled", gives one array. A layer with a
        row for each token gives a list with an array for each example. Only what the layer needs
        is computed, and a table needs only the columns that it depends on.
        """
        if not isinstance(layer, str) or not layer.isprintable() or not layer:
            raise Error(f"layer should be one of {self.layers}, got {layer!r}")
        try:
            request = self._request(examples, layer)
            wanted = _user_names(users)
            request = [] if users is not None and not wanted else request
            rows, levels, notes = self._loaded.outputs(request, layer, wanted)
        except Error as error:
            raise Error(reworded(str(error), _NAMES)) from None
        warn(notes, _NAMES)
        for lengths in levels:
            rows = [rows[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]
        return rows

    def evaluate(self, examples: Data, *, by_class: bool = False) -> dict[str, Any]:
        """The dict that `troupe eval` prints.

        Args:
            examples: Labelled ones, in any form that `train` takes.
            by_class: Add each class's precision, recall and F1, and the confusion matrix.
        """
        with tempfile.TemporaryDirectory() as scratch, self._files.folder() as folder:
            staging = Staging(Path(scratch))
            try:
                files = staging.files_for(
                    examples, "examples", _data.uses_in(self._loaded.config())
                )
                cache = scratch if staging.names else ""  # No later call could use it.
                text, notes = self._loaded.evaluate(folder, files, cache, bool(by_class))
            except Error as error:
                raise Error(reworded(str(error), staging.names)) from None
        warn((note.removeprefix("warning: ") for note in notes.splitlines()), staging.names)
        metrics: dict[str, Any] = json.loads(text)
        return metrics

    def save(self, folder: PathLike) -> None:
        """Writes the model to a new or empty folder, for `load` or the `troupe` command."""
        path = Path(_data.checked_path(folder)).expanduser()
        try:
            path.mkdir(parents=True, exist_ok=True)
            if any(path.iterdir()):
                raise Error(f"{path}: the folder is not empty")
            self._files.copy_to(path)
        except OSError as error:
            raise Error(f"{path}: {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._files.contents(), *self._options)

    def __repr__(self) -> str:
        return f"<troupe.Model of {', '.join(self.columns) or 'lines'} on {self._loaded.device()}>"

    def _request(self, examples: Any, layer: str) -> Any:
        """The examples in a form that the engine takes."""
        if layer not in self._columns:
            self._columns[layer] = self._loaded.columns(layer)
        columns = self._columns[layer]
        if type(examples) is list and examples and type(examples[0]) is str and len(columns) == 1:
            return columns[0], examples
        if (paths := _paths_in(examples)) is not None:
            return paths
        if _data.is_row(examples, columns):
            raise Error("examples is one row of a frame; give a frame, such as frame.iloc[[0]]")
        if _data.is_column(examples) and len(columns) == 1:
            examples = {columns[0]: examples}
        if not _data.is_frame(examples):
            examples = _data.as_list(examples, "examples")
            if not examples:
                return []
            if not isinstance(examples[0], Mapping):
                return self._request_for_values(examples, columns)
        table = _data.to_table(examples, "examples", _data.uses_of(columns), needs_keys=True)
        return table.__arrow_c_stream__()

    def _request_for_values(self, values: list[Any], columns: list[str]) -> Any:
        if self._loaded.format() in _FORMATS_OF_LINES:
            return _data.to_lines(values, "examples")
        if len(columns) != 1:
            raise Error(f"the model reads {columns}, so give it dicts with these keys, or a frame")
        if isinstance(values[0], str):
            return columns[0], values
        if isinstance(values[0], bytes):
            raise Error("examples[0]: expected a string, got bytes")
        return _data.to_table({columns[0]: values}, "examples").__arrow_c_stream__()

    @staticmethod
    def _as_lines(examples: Any) -> Any:
        if (paths := _paths_in(examples)) is not None:
            return paths
        if _data.is_frame(examples):
            raise Error("spans=True takes strings, such as one column of a frame")
        texts = _data.as_list(examples, "examples")
        return _data.to_lines(texts, "examples") if texts else []


def _paths_in(examples: Any) -> list[str] | None:
    paths = _data.as_paths(examples)
    is_plain = isinstance(examples, str) and not any(sign in examples for sign in "*?[/")
    if is_plain and not os.path.exists(examples):  # noqa: PTH110
        raise Error(f"there is no file {examples[:80]!r}; put a single example in a list")
    return None if paths is None else ["./-" if path == "-" else path for path in paths]


def _user_names(users: Any) -> list[str]:
    if users is None:
        return []
    if isinstance(users, str | int):
        raise Error("users should be a list")
    given = _data.as_list(list(users) if isinstance(users, Set) else users, "users")
    # pandas makes floats of the ids in a column that has a gap.
    names = [str(int(u) if isinstance(u, float) and u.is_integer() else u) for u in given]
    _data.to_lines(names, "users")  # It refuses what is not Unicode.
    return names


def _file_of_candidates(candidates: Any, staging: Staging) -> str:
    if isinstance(candidates, list | tuple | Set | range) or _data.is_column(candidates):
        items = candidates if _data.is_column(candidates) else list(candidates)
        if len(items) == 0 or _data.is_column(items) or not isinstance(items[0], Mapping):
            candidates = {"item": items}
    elif hasattr(candidates, "tolist"):
        candidates = {"item": candidates.tolist()}
    return staging.files_for(candidates, "candidates")[0]
