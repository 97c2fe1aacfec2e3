"""The engine's messages, in the words of a Python program."""

import operator
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any


class Error(RuntimeError):
    """Bad arguments, config, model or data, or a run that failed."""

    __module__ = "troupe"


class DataWarning(UserWarning):
    """The input was read, but perhaps not as it was meant."""

    __module__ = "troupe"


_ARGUMENTS_FOR_FLAGS = [
    (r"`--set data\.dev=`", "dev=0"),
    (r"--(resume|overwrite|spans)\b", r"\1=True"),
    (r"--top-k (\d+)", r"top_k=\1"),
    (r"--(workers|servers|threads|out|hosts) (?=\S)", r"\1="),
    (r"--device (\w+)", r"device='\1'"),
    (r"--out\b", "`out`"),
    (r"--user\b", "`users`"),
    (r"--set (?=[\w.]+=)", "the setting "),
]


def reworded(message: str, names: Mapping[str, str]) -> str:
    """`names` has what the caller calls each file that stood in for its data."""
    for file, name in names.items():

        def name_place(found: re.Match[str], name: str = name) -> str:
            if found[1] is None or name == "config":
                return name
            return f"{name}[{int(found[1]) - 1}]"  # The engine counts from 1.

        message = re.sub(re.escape(file) + r"(?::(?: row )?(\d+))?", name_place, message)
    # What is in quotes is the user's own text.
    pieces = re.split(r"((?<!\w)'.*?'(?!\w))", message)
    for flag, argument in _ARGUMENTS_FOR_FLAGS:
        pieces[::2] = [re.sub(flag, argument, piece) for piece in pieces[::2]]
    return "".join(pieces)


def warn(messages: Iterable[str], names: Mapping[str, str]) -> None:
    """At the line that called the caller of this."""
    for message in messages:
        warnings.warn(reworded(message, names), DataWarning, stacklevel=3)


def checked_count(name: str, count: Any, most: int) -> int | None:
    if count is None:
        return None
    if hasattr(count, "__index__") and 1 <= operator.index(count) <= most:
        return operator.index(count)
    raise Error(f"{name} should be a whole number from 1 to {most}, got {count!r}")
