import pickle

import numpy as np
import pandas as pd
import polars as pl
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator
from support import CLASSIFIER, PackageTest, tickets
from troupe.sklearn import TableClassifier, TableRegressor, TextClassifier


class Estimators(PackageTest):
    def test_a_search_over_a_pipeline_finds_the_rate_that_learns(self):
        frame = tickets(300).assign(text=lambda rows: rows.text.str.upper())
        pipeline = make_pipeline(
            FunctionTransformer(pd.Series.to_frame), TextClassifier(CLASSIFIER)
        )
        grid = {"textclassifier__learning_rate": [1e-6, 0.05]}
        search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2).fit(frame.text, frame.label)
        self.assertEqual(search.best_params_, {"textclassifier__learning_rate": 0.05})
        again = pickle.loads(pickle.dumps(search.best_estimator_[-1]))
        self.assertEqual(list(again.predict(["MY CARD", "LATE BOX"])), ["billing", "parcel"])
        self.assertEqual(list(again.predict_proba(["LATE BOX"]).argmax(axis=1)), [2])

    def test_a_table_has_ids_and_missing_numbers(self):
        rng = np.random.default_rng(1)
        frame = pd.DataFrame({"label": rng.choice(list("ab"), 600), "x": rng.normal(1e6, 1e4, 600)})
        values = np.where(frame.label == "a", 1, -1) * (frame.x - 1e6) + 5e5
        frame.loc[::50, "x"] = None
        classes = TableClassifier().fit(frame[:400], values[:400] > 5e5)
        self.assertGreater(classes.score(pl.from_pandas(frame[400:]), values[400:] > 5e5), 0.9)
        rows = frame.to_numpy().tolist()
        self.assertGreater(TableClassifier().fit(rows, values > 5e5).score(rows, values > 5e5), 0.9)
        numbers = TableRegressor().fit(frame[:400], values[:400])
        self.assertGreater(numbers.score(frame[400:], values[400:]), 0.9)

    def test_they_pass_the_checks_of_scikit_learn(self):
        for kind in (TableClassifier, TableRegressor):
            estimator = kind(hidden_layer_sizes=(16,), epochs=40, learning_rate=0.03, threads=1)
            results = check_estimator(estimator, on_skip=None, on_fail=None)
            failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
            self.assertEqual(failed, {})
