"""troupe.train"""

import json
import re
import time
from contextlib import suppress
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, Literal

from troupe import _command, _engine
from troupe._config import Config, Settings, config_file, encoder_folder, setting_texts
from troupe._data import Data, PathLike, Staging, checked_path, uses_in
from troupe._errors import Error, reworded, warn
from troupe._launcher import Callback, Launcher
from troupe._model import Model, load
from troupe._progress import Progress

_STOPPED = 75


class Run:
    """A finished run, from `train` or from its folder."""

    __module__ = "troupe"

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(checked_path(folder)).expanduser().absolute()
        try:
            self._summary = (self.folder / "summary.json").read_bytes()
        except OSError as error:
            raise Error(f"{folder}: this is no finished run: {error}") from None
        self.summary: dict[str, Any] = json.loads(self._summary)
        """What summary.json has: the steps, the speed, and the dev metrics of the saved model."""

    @cached_property
    def model(self) -> Model:
        """The best model on the dev set, or the last without one."""
        self._check_folder()
        return load(self.folder / "model")

    @cached_property
    def history(self) -> list[dict[str, Any]]:
        """The lines of metrics.jsonl: one for each logged step, and one for each evaluation."""
        self._check_folder()
        lines = (self.folder / "metrics.jsonl").read_bytes().splitlines()
        return [json.loads(line) for line in lines]

    def _check_folder(self) -> None:
        with suppress(OSError):
            if (self.folder / "summary.json").read_bytes() == self._summary:
                return
        raise Error(f"{self.folder}: this run has since been removed or replaced by another")

    def __repr__(self) -> str:
        return f"troupe.Run({str(self.folder)!r})"


def train(
    config: Config,
    *,
    train: Data | None = None,
    dev: Data | float | None = None,
    out: PathLike | None = None,
    set: Settings | None = None,
    pretrained: PathLike | None = None,
    workers: int | None = None,
    servers: int | None = None,
    threads: int | None = None,
    hosts: str | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    resume: bool = False,
    overwrite: bool = False,
    callback: Callback | None = None,
    verbose: bool = True,
) -> Run:
    """Trains a config's model, as `troupe train` does.

    After Ctrl-C, or an exception in the callback, the run saves a checkpoint before the exception
    is raised here. The same call with `resume=True` goes on from it.

    Args:
        config: The name of a shipped config, such as "classify_lstm", a path, or a dict.
        train: A path, a list of dicts or of lines, or a frame. The default is the config's data.
        dev: The same, or the share of `train` to hold out, or 0 for no dev set.
        out: The run's folder. The default is a new one in `runs`.
        set: Changes to the config, such as {"train.epochs": 3}. None removes a key.
        pretrained: A folder, or a name on Hugging Face's hub, for the config's pretrained encoder.
        workers: The number of processes. The default is one for each GPU, or else one.
        servers: Further processes, which only hold parameters.
        threads: For each worker. The default is its share of the cores, up to 8.
        hosts: Such as "a:4,b:4". They all need this installation, and must see `out`.
        device: "auto" takes GPUs if they work.
        resume: Go on from the last checkpoint in `out`, if it has one.
        overwrite: Replace an earlier run in `out`.
        callback: It is given each evaluation, with the keys "step", "epoch", "dev" and "best",
            while the run waits, so it needs a dev set. If it returns True, the run ends as by
            early stopping.
        verbose: Show progress on standard error. If not, warnings come as DataWarning.

    Raises:
        Error: The config or the data is bad, or the run failed.
    """
    if callback is not None and not callable(callback):
        raise Error(f"callback should be a function, got {type(callback).__name__}")
    if resume and out is None:
        raise Error("resume=True needs `out`, the folder of the run")
    folder = _new_folder() if out is None else Path(checked_path(out)).expanduser()
    folder = folder.absolute()  # The callback may change the working directory.
    was_there = out is not None and folder.exists()
    staging = Staging(folder / "inputs")
    progress = Progress(staging.names, shows=verbose)
    options = {"workers": workers, "servers": servers, "threads": threads, "hosts": hosts}
    words = [f"--{name}={value}" for name, value in options.items() if value is not None]
    words += [f"--out={folder}", f"--device={device}"]
    words += ["--resume"] * bool(resume) + ["--overwrite"] * bool(overwrite)
    status = None
    try:
        file = config_file(config, staging)
        settings = _settings_for(file, staging, train, dev, set, pretrained)
        words += [word for setting in settings for word in ("--set", setting)]
        status = Launcher([*words, "--", str(file)], progress, callback).wait()
    except Error as error:
        raise Error(reworded(str(error), staging.names)) from error.__cause__
    finally:
        _tidy(staging, folder, has_finished=status == 0, keeps_folder=was_there)
    warn(progress.warnings, staging.names)
    if status == _STOPPED:
        raise Error(f"a signal stopped the run in {folder}; resume=True goes on from there")
    if status != 0:
        message = "\n".join(progress.error) or f"the troupe command ended with status {status}"
        raise Error(reworded(message, staging.names))
    return Run(folder)


def _new_folder() -> Path:
    Path("runs").mkdir(exist_ok=True)
    stem, count = time.strftime("%Y%m%d-%H%M%S"), 1
    while True:
        folder = Path("runs", stem if count == 1 else f"{stem}-{count}")
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
        count += 1


def _settings_for(
    config: Path, staging: Staging, train: Any, dev: Any, given: Settings | None, pretrained: Any
) -> list[str]:
    settings = setting_texts(given, staging)
    placeholder = [] if train is None else ["data.train=train"]
    parsed = _engine.Config(config, settings + placeholder)
    uses, encoders = uses_in(parsed), parsed.encoders()
    if train is not None:
        settings += setting_texts({"data.train": staging.files_for(train, "train", uses)})
    data: dict[str, Any] = {}
    if isinstance(dev, Real):
        data["data.dev"] = None
        if dev != 0:
            data["data.dev.held_out"] = float(dev)
    elif dev is not None:
        data |= {"data.dev": None, "data.dev.files": staging.files_for(dev, "dev", uses)}
    elif train is not None and not _sets_dev(settings) and _are_shipped(parsed.dev_files()):
        data["data.dev"] = None  # It belongs to other training data.
    settings += setting_texts(data)
    if pretrained is not None:
        if not encoders:
            raise Error("pretrained: the config has no pretrained layer; see finetune_classify")
        encoders = dict.fromkeys(encoders, checked_path(pretrained))
    return settings + [
        f"model.{layer}.pretrained.from={encoder_folder(source)}"
        for layer, source in encoders.items()
    ]


def _sets_dev(settings: list[str]) -> bool:
    return any(re.match(r"data(\.dev\b|=)", setting) for setting in settings)


def _are_shipped(dev_files: list[str]) -> bool:
    return bool(dev_files) and any(
        dev_files[0] in re.findall(r"[\w./-]+", config.read_text(encoding="utf-8"))
        for config in _command.CONFIGS.glob("**/*.yaml")
    )


def _tidy(staging: Staging, folder: Path, *, has_finished: bool, keeps_folder: bool) -> None:
    """Keeps the inputs that the run's config.yaml names, since that repeats or resumes the run."""
    with suppress(OSError):
        record = folder / "config.yaml"
        named = record.read_text(encoding="utf-8", errors="replace") if record.exists() else ""
        # A run that was refused must leave those of the folder's owner alone.
        ours = staging.folder.glob("[0-9a-f]" * 20 + ".*") if has_finished else staging.new_files
        for file in list(ours):
            if file.name not in named:
                file.unlink()
    for empty in [staging.folder] if keeps_folder else [staging.folder, folder]:
        with suppress(OSError):
            empty.rmdir()
