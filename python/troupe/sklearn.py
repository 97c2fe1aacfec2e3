"""Estimators for scikit-learn's pipelines, searches and scorers.

    search = GridSearchCV(TextClassifier(), {"epochs": [3, 10]}).fit(texts, labels)

Each `fit` is a run of `troupe.train` in a temporary folder.
"""

# ruff: noqa: N803, N806 (scikit-learn calls its inputs X)

import math
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import troupe
from troupe import _data
from troupe._config import Config, Settings

__all__ = ["TableClassifier", "TableRegressor", "TextClassifier"]


class _Estimator(BaseEstimator):  # type: ignore[misc]
    epochs: int | None
    batch_size: int | None
    learning_rate: float | None
    validation_fraction: float
    set: Settings | None
    workers: int | None
    threads: int | None
    random_state: Any
    verbose: bool

    def _table(self, X: Any, *, fits: bool) -> pyarrow.Table:
        raise NotImplementedError

    def _train(self, config: Config, table: pyarrow.Table, pretrained: Any = None) -> None:
        seed = self.random_state
        if not isinstance(seed, int | None):
            seed = check_random_state(seed).randint(2**31)
        own = {
            "train.epochs": self.epochs,
            "train.batch_size": self.batch_size,
            "train.optimizer.adam.rate": self.learning_rate,
            "train.seed": seed,
        }
        with tempfile.TemporaryDirectory() as scratch:
            settings = {key: value for key, value in own.items() if value is not None}
            run = troupe.train(
                config,
                train=table,
                dev=self.validation_fraction,
                out=Path(scratch, "run"),
                set=settings | {"data.cache": scratch} | dict(self.set or {}),
                pretrained=pretrained,
                workers=self.workers,
                threads=self.threads,
                verbose=self.verbose,
            )
            self.summary_ = run.summary
            self._model = troupe.load(run.folder / "model", threads=self.threads)

    def _answers(self, X: Any, top_k: int | None = None) -> list[dict[str, Any]]:
        check_is_fitted(self, "summary_")
        return self._model.predict(self._table(X, fits=False), top_k=top_k)


class _Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    def _labelled(self, X: Any, y: Any) -> pyarrow.Table:
        """Classes go by their numbers, so that any label comes back as it was given."""
        table = self._table(X, fits=True)
        y = column_or_1d(y, warn=True)
        check_consistent_length(range(table.num_rows), y)
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        return table.append_column("label", [numbers])

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A row for each example, and a column for each of `classes_`."""
        check_is_fitted(self, "summary_")
        answers = self._answers(X, top_k=len(self.classes_))
        chances = np.zeros((len(answers), len(self.classes_)))
        for row, answer in zip(chances, answers, strict=True):
            row[[int(label) for label in answer["labels"]]] = answer["scores"]
        chances /= chances.sum(axis=1, keepdims=True)  # The scores have seven digits.
        return chances

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each example."""
        numbers = [int(answer["labels"][0]) for answer in self._answers(X)]
        return np.asarray(self.classes_[numbers])


class TextClassifier(_Classifier):
    """Classifies strings. X is a list, a series or a table of one column.

    Args:
        config: One that reads `text` and `label`, such as "classify_lstm", "classify_bag" or
            "finetune_classify".
        pretrained: For "finetune_classify", a folder or a name on Hugging Face's hub.
        epochs, batch_size, learning_rate: None keeps the config's.
        validation_fraction: This share is held out, and the best epoch on it is kept.
        set: Any other changes to the config, such as {"model.states.lstm.hidden": 64}.
        workers, threads, verbose: As in `troupe.train`.
        random_state: The seed. None keeps the config's, so a fit always repeats.
    """

    def __init__(
        self,
        config: Config = "classify_lstm",
        *,
        pretrained: str | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        validation_fraction: float = 0.0,
        set: Settings | None = None,
        workers: int | None = None,
        threads: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.config = config
        self.pretrained = pretrained
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_fraction = validation_fraction
        self.set = set
        self.workers = workers
        self.threads = threads
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Trains a new model."""
        self._train(self.config, self._labelled(X, y), self.pretrained)
        return self

    def _table(self, X: Any, *, fits: bool) -> pyarrow.Table:
        if isinstance(X, str):
            raise ValueError("X should be a list of texts, and not one string")
        if _data.is_frame(X):
            X, *others = _data.to_table(X, "X").columns
            if others:
                raise ValueError(f"X should have one column of text, but has {len(others) + 1}")
        elif isinstance(X, np.ndarray):
            X = column_or_1d(X)
        return pyarrow.table({"text": _data.to_array(X, "X")})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags


class _TableEstimator(_Estimator):
    """An embedding for each column of ids, standardized numbers, and a perceptron over both."""

    _FEWEST_STEPS = 500

    def __init__(
        self,
        *,
        hidden_layer_sizes: tuple[int, ...] = (128, 64),
        embedding_dim: int = 16,
        dropout: float = 0.1,
        epochs: int | None = None,
        batch_size: int = 128,
        learning_rate: float = 0.003,
        validation_fraction: float = 0.0,
        set: Settings | None = None,
        workers: int | None = None,
        threads: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.embedding_dim = embedding_dim
        self.dropout = dropout
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_fraction = validation_fraction
        self.set = set
        self.workers = workers
        self.threads = threads
        self.random_state = random_state
        self.verbose = verbose

    def _config(self, head: str, rows: int) -> Config:
        steps_in_epoch = math.ceil(rows / max(self.batch_size or 1, 1))
        numbers = [name for name in self._names if name.startswith("number")]
        features = {
            "select": "*",
            "dim": self.embedding_dim,
            "ids": {"rare_dropout": 0.5},
            "numbers": {"standardize": True, "impute": True},
        }
        sizes = list(self.hidden_layer_sizes)
        return {
            "data": {"format": "table", "column_types": dict.fromkeys(numbers, "number")},
            "model": {
                "features": {"columns": features},
                "hidden": {"mlp": {"input": "features", "sizes": sizes, "dropout": self.dropout}},
                "label": {head: {"input": "hidden", "target": "label"}},
            },
            "train": {
                "epochs": max(5, math.ceil(self._FEWEST_STEPS / steps_in_epoch)),
                "optimizer": {"adam": {}},
                "schedule": "linear",
            },
            "decode": {"batch_size": 512},
        }

    def _table(self, X: Any, *, fits: bool) -> pyarrow.Table:
        """Its columns get names that say their kind, and cannot be taken for the label."""
        if _data.is_frame(X) and not issparse(X):  # One kind of sparse matrix is a dict.
            columns = _data.to_table(X, "X").columns
            X = pyarrow.table(columns, names=list(map(str, X))) if isinstance(X, Mapping) else X
        else:
            if isinstance(X, list) and np.asarray(X).dtype.kind == "U":
                X = np.array(X, dtype=object)  # NumPy would make strings of its numbers too.
            X = check_array(X, dtype=None, ensure_all_finite="allow-nan", estimator=self)
            columns = [_data.to_array(column, "X") for column in X.T]
        validate_data(self, X, skip_check_array=True, reset=fits)
        if fits:
            self._names = [
                f"{'number' if _holds_numbers(column.type) else 'id'}{place}"
                for place, column in enumerate(columns)
            ]
        return pyarrow.table(columns, names=self._names)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _holds_numbers(kind: pyarrow.DataType) -> bool:
    types = pyarrow.types
    tests = (types.is_integer, types.is_floating, types.is_decimal, types.is_temporal)
    return any(test(kind) for test in tests)


class TableClassifier(_Classifier, _TableEstimator):
    """Classifies the rows of a frame or an array.

    Numbers and dates are standardized, and may be missing. Strings, booleans and categories are
    ids, with an embedding each, so give a column of numeric ids the dtype `category`.

    Args:
        hidden_layer_sizes, embedding_dim, dropout: Of the model.
        epochs: None takes 5, or more for a small table.
        batch_size, learning_rate: Of Adam.
        validation_fraction, set, workers, threads, random_state, verbose: As in TextClassifier.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Trains a new model."""
        table = self._labelled(X, y)
        self._train(self._config("softmax", table.num_rows), table)
        return self


class TableRegressor(RegressorMixin, _TableEstimator):  # type: ignore[misc]
    """Predicts a number for each row, with the columns and the arguments of TableClassifier."""

    def fit(self, X: Any, y: Any) -> Self:
        """Trains a new model, on targets that are standardized."""
        table = self._table(X, fits=True)
        y = column_or_1d(y, warn=True)
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y", estimator=self)
        check_consistent_length(range(table.num_rows), y)
        self._mean, self._scale = y.mean(), y.std() or 1.0
        table = table.append_column("label", [(y - self._mean) / self._scale])
        self._train(self._config("regression", table.num_rows), table)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """A number for each row."""
        values = np.array([answer["values"][0] for answer in self._answers(X)])
        return np.asarray(values * self._scale + self._mean)
