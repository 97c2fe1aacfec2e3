"""Trains models over ragged sequences and large embedding tables, and serves them.

    run = troupe.train("classify_lstm", train=frame, dev=0.1, out="runs/a")
    run.model.predict(["a quiet film"])

`troupe.nn` is for models that are written in Python, and `troupe.sklearn` has estimators. The
manual is in this package's folder, at share/troupe/docs/python.md.
"""

import ctypes as _ctypes
from pathlib import Path as _Path

# It must come before the engine: see python/CMakeLists.txt.
_ctypes.CDLL(str(_Path(__file__).with_name("lib_sentencepiece.so")))

from troupe import _engine, nn  # noqa: E402
from troupe._errors import DataWarning, Error  # noqa: E402
from troupe._model import Model, load  # noqa: E402
from troupe._training import Run, train  # noqa: E402

__all__ = ["DataWarning", "Error", "Model", "Run", "load", "nn", "train"]
__version__: str = _engine.version
