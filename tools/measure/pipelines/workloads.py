"""Pipelines that are trained on seeded data, and exported with their converters' defaults."""

import functools
import string
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[Any]

ROWS = 10_000
_TRAINING_ROWS = 4000
_FEATURES = 28


@dataclass
class Workload:
    model: bytes
    inputs: dict[str, Array]
    # The same rows, as the predictor takes them.
    rows: Any
    predictor: Any
    # The predictor's method that is timed, and whose answer the model's last output gives.
    method: str = "predict_proba"


def _table(rows: int, seed: int) -> tuple[Array, Array]:
    """Features, and a noisy score that depends on their products."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((rows, _FEATURES), np.float32)
    score = x[:, :6].sum(1) / 2 + (x[:, 6:12] * x[:, 12:18]).sum(1) / 2 + np.sin(2 * x[:, 18])
    return x, score + random.standard_normal(rows) / 2


def _words(count: int) -> Array:
    random = np.random.default_rng(count)
    letters = list(string.ascii_lowercase)
    found = {"".join(random.choice(letters, random.integers(3, 10))) for _ in range(2 * count)}
    return random.permutation(sorted(found))[:count].astype(object)


def categories(levels: int = 2000) -> Workload:
    """Three columns of strings and two of numbers, into a classifier with named classes."""
    from skl2onnx import to_onnx
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    def frame(rows: int, seed: int) -> pd.DataFrame:
        random = np.random.default_rng(seed)
        sizes = {"city": levels, "product": 50, "channel": 5}
        columns = {name: random.choice(_words(size), rows) for name, size in sizes.items()}
        numbers = {name: random.standard_normal(rows, np.float32) for name in ("age", "price")}
        return pd.DataFrame(columns, dtype=object).assign(**numbers)

    training, rows = frame(4 * levels, 0), frame(ROWS, 1)
    grade = (training["city"].map(len) + (training["age"] > 0)) % 3
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["city", "product", "channel"]),
        (StandardScaler(), ["age", "price"]),
    )
    pipeline = make_pipeline(encoder, LogisticRegression(max_iter=30))
    pipeline.fit(training, np.array(["low", "médium", "high"])[grade])
    model = to_onnx(pipeline, training[:1]).SerializeToString()
    return Workload(model, {name: rows[[name]].to_numpy() for name in rows}, rows, pipeline)


def tf_idf(vocabulary: int = 20_000) -> Workload:
    """Documents of about 40 words, into a logistic regression."""
    from skl2onnx import to_onnx
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    words = _words(vocabulary)
    random = np.random.default_rng(0)

    def documents(count: int) -> list[str]:
        # Squaring makes the first words common and the last ones rare.
        picks = (random.random((count, 60)) ** 2 * vocabulary).astype(int)
        texts = (" ".join(words[row[: random.integers(20, 60)]]) for row in picks)
        return [text.capitalize() + "." for text in texts]

    training = [*documents(2000), " ".join(words)]
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(max_iter=30))
    pipeline.fit(training, ["short" if len(text) < 280 else "long" for text in training])
    rows = np.array(documents(ROWS), object)
    model = to_onnx(pipeline, rows[:1].astype(str)).SerializeToString()
    return Workload(model, {"X": rows}, rows, pipeline)


def _of_scikit_learn(predictor: Any, method: str) -> Workload:
    from skl2onnx import to_onnx

    rows, _ = _table(ROWS, 1)
    # Its newest default is one that IsolationForest's converter refuses.
    model = to_onnx(predictor, rows[:1], target_opset={"": 21, "ai.onnx.ml": 3})
    return Workload(model.SerializeToString(), {"X": rows}, rows, predictor, method)


def random_forest() -> Workload:
    """100 fully grown trees, and three classes."""
    from sklearn.ensemble import RandomForestClassifier

    x, score = _table(_TRAINING_ROWS, 0)
    forest = RandomForestClassifier(random_state=0).fit(x, np.digitize(score, [-1, 1]))
    return _of_scikit_learn(forest, "predict_proba")


def isolation_forest() -> Workload:
    from sklearn.ensemble import IsolationForest

    x, _ = _table(_TRAINING_ROWS, 0)
    return _of_scikit_learn(IsolationForest(random_state=0).fit(x), "decision_function")


def _of_booster(convert: Callable[..., Any], predictor: Any, rows: Array) -> Workload:
    from onnxmltools.convert.common.data_types import FloatTensorType

    model = convert(predictor, initial_types=[("X", FloatTensorType([None, _FEATURES]))])
    return Workload(model.SerializeToString(), {"X": rows}, rows, predictor)


def xgboost() -> Workload:
    """100 trees of depth 6."""
    from onnxmltools import convert_xgboost
    from xgboost import XGBClassifier

    x, score = _table(_TRAINING_ROWS, 0)
    booster = XGBClassifier(n_jobs=1, random_state=0).fit(x, (score > 0).astype(int))
    return _of_booster(convert_xgboost, booster, _table(ROWS, 1)[0])


def lightgbm() -> Workload:
    """100 trees of 31 leaves, with two columns of categories and a tenth of the values missing."""
    from lightgbm import LGBMClassifier
    from onnxmltools import convert_lightgbm

    def table(rows: int, seed: int) -> tuple[Array, Array]:
        x, score = _table(rows, seed)
        random = np.random.default_rng([seed, 1])
        x[:, -2:] = random.integers(0, [8, 40], (rows, 2))
        score = score + np.sin(x[:, -2:] * 5).sum(1)
        x[random.random(x.shape) < 0.1] = np.nan
        return x, (score > 0).astype(int)

    booster = LGBMClassifier(n_jobs=1, random_state=0, verbose=-1)
    booster.fit(*table(_TRAINING_ROWS, 0), categorical_feature=[_FEATURES - 2, _FEATURES - 1])
    return _of_booster(convert_lightgbm, booster, table(ROWS, 1)[0])


WORKLOADS: dict[str, Callable[[], Workload]] = {
    make.__name__: make
    for make in (categories, tf_idf, random_forest, isolation_forest, xgboost, lightgbm)
}
# Ten times the keys, which must cost little more. They are measured only when they are named.
LARGER: dict[str, Callable[[], Workload]] = {
    "categories_x10": functools.partial(categories, 20_000),
    "tf_idf_x10": functools.partial(tf_idf, 200_000),
}
