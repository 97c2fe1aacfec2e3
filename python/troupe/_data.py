"""The forms that data takes in Python, as those that the engine reads."""

import hashlib
import os
import re
import sys
import tempfile
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sized
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from troupe import _engine
from troupe._errors import Error

if TYPE_CHECKING:
    import pyarrow


class Frame(Protocol):
    """A table that offers Arrow's stream interface, such as a pandas or Polars frame."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


PathLike: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = PathLike | Frame | Iterable[Any]
Uses: TypeAlias = Callable[[str], bool]  # Whether the column of this name is read.

_LINE_BREAKS = str.maketrans("\r\n", "  ")
_ROWS_IN_GROUP = 1 << 16  # Row groups are prepared in parallel.


def as_paths(data: object) -> list[str] | None:
    """A string is a path only by itself. In a list, it may be an example."""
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


def is_row(data: Any, columns: list[str]) -> bool:
    """In pandas, a row is a series too."""
    return _is_of("pandas", "Series", data) and all(column in data.index for column in columns)


def _is_of(package: str, name: str, data: object) -> bool:
    """It imports nothing, and another thread may be half way through importing the package."""
    return isinstance(data, getattr(sys.modules.get(package), name, ()))


def as_list(data: Any, name: str) -> list[Any]:
    if is_column(data):
        return to_array(data, name).to_pylist()  # type: ignore[no-any-return]
    if isinstance(data, bytes | set | frozenset) or not isinstance(data, Iterable):
        raise Error(f"{name} should be a path, a list or a frame, got {type(data).__name__}")
    return list(data)


def to_array(values: Any, name: str, column: str = "") -> "pyarrow.Array":
    """A column that mixes numbers, dates and strings, as a spreadsheet's does, becomes text."""
    import pyarrow

    if hasattr(values, "__arrow_c_stream__") and not _is_of("pandas", "Series", values):
        return pyarrow.chunked_array(values)
    if getattr(values, "ndim", 1) > 1:
        values = values.tolist()
    elif not isinstance(values, Sized):
        values = list(values)  # It is gone through more than once.
    with suppress(pyarrow.ArrowException, OverflowError, TypeError, ValueError):
        array = pyarrow.array(values, from_pandas=True)
        # Arrow takes the type of the first date, cuts times off, and reads numbers as dates.
        if not pyarrow.types.is_temporal(array.type) or _is_of_one_type(values, array):
            return array
    values = list(values)
    first = next((value for value in values if value is not None and value == value), None)
    if isinstance(first, Iterable) and not isinstance(first, str | bytes):
        number = bisect_left(range(len(values)), True, key=lambda n: not _fit(values[: n + 1]))
        raise _unreadable(name, number, column, "it is not of the kind of those before it")
    texts = []
    for number, value in enumerate(values):
        try:
            texts.append(_as_text(value))
        except (pyarrow.ArrowException, OverflowError, TypeError, ValueError) as error:
            why = f"this {type(value).__name__} cannot be read: {error}"
            raise _unreadable(name, number, column, why) from None
    return pyarrow.array(texts, pyarrow.string())


def _is_of_one_type(values: Any, array: "pyarrow.Array") -> bool:
    if getattr(getattr(values, "dtype", None), "kind", "O") != "O":
        return True
    given = compress(values, array.is_valid().to_pylist())
    return len({(type(one), getattr(one, "tzinfo", None) is None) for one in given}) < 2


def _fit(values: list[Any]) -> bool:
    import pyarrow

    with suppress(pyarrow.ArrowException, OverflowError, TypeError, ValueError):
        pyarrow.array(values, from_pandas=True)
        return True
    return False


def _unreadable(name: str, number: int, column: str, why: str) -> Error:
    return Error(f"{name}[{number}]: " + (f"'{column}': " if column else "") + why)


def _as_text(value: Any) -> str | None:
    import pyarrow

    if type(value) is int:  # It may have more than 64 bits.
        return str(value)
    cell = pyarrow.scalar(value, from_pandas=True)
    if pyarrow.types.is_nested(cell.type):
        raise TypeError("the column also has values of another kind")
    if cell.is_valid and hasattr(value, "isoformat"):
        return str(value.isoformat())
    return cell.cast(pyarrow.string()).as_py()  # type: ignore[no-any-return]


def _columns_of_rows(rows: list[Any], name: str, needed: Uses) -> dict[Any, list[Any]]:
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise Error(f"{name}[{number}]: expected a dict, got {type(row).__name__}")
    columns = {}
    for key in dict.fromkeys(key for row in rows for key in row):
        if needed(str(key)) and not all(key in row for row in rows):
            number = next(number for number, row in enumerate(rows) if key not in row)
            raise Error(f"{name}[{number}]: there is no key '{key}'")
        columns[key] = [row.get(key) for row in rows]
    return columns


def uses_of(columns: Iterable[str]) -> Uses:
    """Case and outer spaces do not count in a column's name, and a dot goes into a struct."""
    names = {one.strip().lower() for column in columns for one in (column, column.split(".")[0])}
    return lambda column: column.strip().lower() in names


def uses_in(config: "_engine.Config") -> Uses | None:
    """The columns that a config may read. It errs on the side of too many."""
    if not config.names_its_columns():
        return None
    text = f"{config.text()} text label user item timestamp".lower()

    def is_used(column: str) -> bool:
        words = re.findall(r"[a-z0-9]+", column.lower())  # YAML may escape the rest.
        return all(word in text for word in words)

    return is_used


def to_table(
    data: Any, name: str, uses: Uses | None = None, *, needs_keys: bool = False
) -> "pyarrow.Table":
    """Of a frame, a dict of columns or a list of dicts. Unused columns keep only their names."""
    import pyarrow

    is_used = uses or (lambda _: True)
    if isinstance(data, list):
        data = _columns_of_rows(data, name, lambda key: needs_keys and is_used(key))
    try:
        if not isinstance(data, Mapping) and not _is_of("pandas", "DataFrame", data):
            whole = pyarrow.RecordBatchReader.from_stream(data).read_all()
            columns = list(zip(whole.column_names, whole.columns, strict=True))
        else:
            columns = [(str(key), values) for key, values in data.items()]
        arrays = []
        for key, values in columns:
            if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
                raise Error(f"{name} is a dict, but not of columns; put a single example in a list")
            if not is_used(key) and isinstance(values, Sized):
                arrays.append(pyarrow.nulls(len(values)))
            else:
                arrays.append(to_array(values, name, key))
        table = pyarrow.table(arrays, names=[key for key, _ in columns])
        table.validate(full=True)  # The engine trusts its offsets.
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

    def files_for(self, data: Any, name: str, uses: Uses | None = None) -> list[str]:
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
        return [self.write(to_table(data, name, uses), name, ".parquet")]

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
