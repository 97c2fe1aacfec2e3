"""The forms that data takes in Python, as those that the engine reads."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from troupe._errors import Error

if TYPE_CHECKING:
    import pyarrow


class Frame(Protocol):
    """A table that offers Arrow's stream interface, such as a pandas or Polars frame."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


PathLike: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = PathLike | Frame | Iterable[Any]

_LINE_BREAKS = str.maketrans("\r\n", "  ")
_ROWS_IN_GROUP = 1 << 16  # Row groups are prepared in parallel.


def as_paths(data: object) -> list[str] | None:
    """A string is a path only by itself. In a list, it is an example."""
    if isinstance(data, str | os.PathLike):
        return [checked_path(data)]
    if isinstance(data, list | tuple) and data and isinstance(data[0], os.PathLike):
        return [checked_path(path) for path in data]
    return None


def checked_path(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"expected a path, got {type(path).__name__}")
    text = os.fsdecode(path)
    with suppress(UnicodeError):
        if b"\0" not in os.fsencode(text):
            return text
    raise Error(f"no file can have the name {text[:80]!r}")


def is_frame(data: object) -> bool:
    if hasattr(data, "__arrow_c_stream__"):
        return not is_column(data)
    return isinstance(data, Mapping) or _is_of("pandas", "DataFrame", data)


def is_column(data: object) -> bool:
    kinds = [("pandas", "Series"), ("polars", "Series")]
    kinds += [("pyarrow", "Array"), ("pyarrow", "ChunkedArray")]
    return any(_is_of(package, name, data) for package, name in kinds)


def _is_of(package: str, name: str, data: object) -> bool:
    """It imports nothing."""
    return package in sys.modules and isinstance(data, getattr(sys.modules[package], name))


def as_list(data: Any, name: str) -> list[Any]:
    if is_column(data):
        return to_array(data, name).to_pylist()  # type: ignore[no-any-return]
    if isinstance(data, bytes | set | frozenset) or not isinstance(data, Iterable):
        raise Error(f"{name} should be a path, a list or a frame, got {type(data).__name__}")
    return list(data)


def to_array(values: Any, name: str, column: str = "") -> "pyarrow.Array":
    """A column that mixes numbers and strings, as a spreadsheet's often does, becomes text."""
    import pyarrow

    if hasattr(values, "__arrow_c_stream__") and not _is_of("pandas", "Series", values):
        return pyarrow.chunked_array(values)
    with suppress(pyarrow.ArrowException, OverflowError, TypeError, ValueError):
        return pyarrow.array(values, from_pandas=True)
    texts = []
    for number, value in enumerate(values):
        try:
            texts.append(_as_text(value))
        except (pyarrow.ArrowException, OverflowError, TypeError, ValueError) as error:
            place = f"{name}[{number}]" + (f": '{column}'" if column else "")
            raise Error(f"{place}: this {type(value).__name__} cannot be read: {error}") from None
    return pyarrow.array(texts, pyarrow.string())


def _as_text(value: Any) -> str | None:
    import pyarrow

    if type(value) is int:  # It may have more than 64 bits.
        return str(value)
    cell = pyarrow.scalar(value, from_pandas=True)
    if pyarrow.types.is_nested(cell.type):
        raise TypeError("the column also has values of another kind")
    return cell.cast(pyarrow.string()).as_py()  # type: ignore[no-any-return]


def _columns_of_rows(rows: list[Any], name: str, needed: set[str]) -> dict[Any, list[Any]]:
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise Error(f"{name}[{number}]: expected a dict, got {type(row).__name__}")
    columns = {}
    for key in dict.fromkeys(key for row in rows for key in row):
        if str(key).lower() in needed:
            for number in (number for number, row in enumerate(rows) if key not in row):
                raise Error(f"{name}[{number}]: there is no key '{key}'")
        columns[key] = [row.get(key) for row in rows]
    return columns


def to_table(data: Any, name: str, needed: Sequence[str] | None = None) -> "pyarrow.Table":
    """Of a frame, a dict of columns or a list of dicts. Only `needed` columns must be readable."""
    import pyarrow

    # A dot goes into a struct.
    wanted = {one.lower() for column in needed or () for one in (column, column.split(".")[0])}
    if isinstance(data, list):
        data = _columns_of_rows(data, name, wanted)
    try:
        if not isinstance(data, Mapping) and not _is_of("pandas", "DataFrame", data):
            table = pyarrow.RecordBatchReader.from_stream(data).read_all()
            table.validate(full=True)  # The engine trusts its offsets.
            return table
        names, arrays = [], []
        for key, values in data.items():
            if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
                raise Error(f"{name} is a dict, but not of columns; put a single example in a list")
            names.append(str(key))
            is_used = needed is None or str(key).strip().lower() in wanted
            arrays.append(to_array(values, name, str(key)) if is_used else pyarrow.nulls(len(values)))  # type: ignore[arg-type]
        table = pyarrow.table(arrays, names=names)
        table.validate(full=True)
        return table
    except (pyarrow.ArrowException, TypeError, ValueError) as error:
        raise Error(f"{name}: {error}") from None


def to_lines(texts: list[Any], name: str) -> bytes:
    """Each string is one line, whatever it holds. The mark says that they are UTF-8."""
    lines = [b"\xef\xbb\xbf"]
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise Error(f"{name}[{number}]: expected a string, got {type(text).__name__}")
        try:
            lines.append(text.rstrip("\r\n").translate(_LINE_BREAKS).encode() + b"\n")
        except UnicodeEncodeError as error:
            raise Error(f"{name}[{number}]: {error}") from None
    return b"".join(lines)


class Staging:
    """Gives data that is in memory a file, for the ranks of a job to read."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names: dict[str, str] = {}  # What the caller calls each file.
        self.new_files: list[Path] = []

    def files_for(self, data: Any, name: str, needed: Sequence[str] | None = None) -> list[str]:
        if (paths := as_paths(data)) is not None:
            return paths
        if not is_frame(data):
            data = as_list(data, name)
            if not data:
                raise Error(f"{name}: there are no examples")
            # No labelled line is the name of a file.
            if all(isinstance(one, str) and os.path.isfile(one) for one in data):  # noqa: PTH113
                return list(data)
            if not isinstance(data[0], Mapping):
                return [self.write(to_lines(data, name), name, ".txt")]
        return [self.write(to_table(data, name, needed), name, ".parquet")]

    def write(self, content: "bytes | pyarrow.Table", name: str, suffix: str) -> str:
        """The file is named by its content, so it never replaces one that a run still needs."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            draft = Path(scratch, "draft")
            if isinstance(content, bytes):
                draft.write_bytes(content)
            else:
                _write_parquet(content, draft, name)
            with draft.open("rb") as written:
                digest = hashlib.file_digest(written, "sha256").hexdigest()
                os.fsync(written.fileno())
            path = self.folder.absolute() / f"{digest[:20]}{suffix}"
            if not path.exists():
                self.new_files.append(path)
            draft.replace(path)
        self.names[str(path)] = name
        return str(path)


def _write_parquet(table: "pyarrow.Table", path: Path, name: str) -> None:
    import pyarrow.parquet

    try:
        pyarrow.parquet.write_table(table, path, row_group_size=_ROWS_IN_GROUP)
    except pyarrow.ArrowException as error:
        raise Error(f"{name}: {error}") from None
