"""A config and its settings, as the command takes them."""

import difflib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from troupe import _command
from troupe._data import PathLike, Staging, checked_path, is_frame
from troupe._errors import Error

Config: TypeAlias = PathLike | Mapping[str, Any]
Settings: TypeAlias = Mapping[str, Any]

# The folders that the shipped configs name, and what they say to download into each.
_HUB_NAMES = {
    "models/all-MiniLM-L6-v2": "sentence-transformers/all-MiniLM-L6-v2",
    "models/bert-base-cased": "google-bert/bert-base-cased",
}
_ENCODER_FILES = ["config.json", "model.safetensors", "tokenizer*.json", "vocab.txt"]


def find_config(config: object) -> Path:
    """A file, or else a shipped config, with or without `configs/` and `.yaml`."""
    text = checked_path(config)
    if Path(text).expanduser().is_file():
        return Path(text).expanduser().absolute()
    shipped = {
        path.relative_to(_command.CONFIGS).with_suffix("").as_posix(): path
        for path in _command.CONFIGS.glob("**/*.yaml")
    }
    name = text.removeprefix("configs/").removesuffix(".yaml")
    if name in shipped:
        return shipped[name]
    near = difflib.get_close_matches(name, shipped, 1)
    hint = f"did you mean '{near[0]}'?" if near else "those are " + ", ".join(sorted(shipped))
    raise Error(f"{text!r} is no file and no shipped config; {hint}")


def config_file(config: Config, staging: Staging) -> Path:
    if not isinstance(config, Mapping):
        return find_config(config)
    document = dict(config)
    if bases := document.get("extends"):
        bases = bases if isinstance(bases, list | tuple) else [bases]
        document["extends"] = [find_config(base) for base in bases]
    return Path(staging.write(_to_json(document, "config", staging).encode(), "config", ".yaml"))


def _to_json(value: Any, name: str, staging: Staging | None) -> str:
    """YAML reads it. A frame in it is written to a file, whose path takes its place."""

    def simplify(other: Any) -> Any:
        if isinstance(other, os.PathLike):
            return checked_path(other)
        if isinstance(other, Mapping):
            return dict(other)
        if is_frame(other) and staging:
            return staging.files_for(other, name)
        if hasattr(other, "tolist"):  # NumPy's numbers and arrays.
            return other.tolist()
        if hasattr(other, "isoformat"):
            return other.isoformat()
        raise TypeError(f"a config cannot hold a {type(other).__name__}")

    try:
        text = json.dumps(value, default=simplify, ensure_ascii=False)
        text.encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise Error(f"{name}: {error}") from None
    return text


def setting_texts(settings: Settings | None, staging: Staging | None = None) -> list[str]:
    """KEY=VALUE for each. None removes a key."""
    if not isinstance(settings, Mapping | None):
        raise Error(f"set should be a dict of keys and values, got {type(settings).__name__}")
    texts = []
    for key, value in (settings or {}).items():
        if not isinstance(key, str) or "=" in key or not key.isprintable():
            raise Error(f"set: {key!r} is no key of a config")
        text = "" if value is None else _to_json(value, key, staging)
        # The command takes all but a list or a mapping as it stands.
        texts.append(key + "=" + (json.loads(text) if text.startswith('"') else text))
        if "\0" in texts[-1]:
            raise Error(f"{key}: a value cannot hold a NUL character")
    return texts


def encoder_folder(source: str) -> str:
    """The folder itself, or else that of the model with this name on Hugging Face's hub."""
    if Path(source).expanduser().is_dir() or source.startswith(("/", ".", "~")):
        return source
    import huggingface_hub

    name = _HUB_NAMES.get(source, source)
    try:
        return str(huggingface_hub.snapshot_download(name, allow_patterns=_ENCODER_FILES))
    except Exception as error:  # Its HTTP library's exceptions have no other base in common.
        raise Error(f"'{source}' is no folder, and the hub did not give it: {error}") from error
