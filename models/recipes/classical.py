"""Models that need no download: a recurrent network and a scikit-learn pipeline."""

from pathlib import Path
from typing import Any

import numpy as np

from models.cache import Arrays
from models.recipes.exporters import export_torch


def lstm(path: Path) -> list[Arrays]:
    import torch

    torch.manual_seed(0)
    inputs = {"x": np.random.default_rng(0).standard_normal((200, 1, 128), np.float32)}
    export_torch(torch.nn.LSTM(128, 256, num_layers=2), path, inputs, ["y", "hidden", "cell"])
    return [inputs]


def random_forest(path: Path) -> list[Arrays]:
    from skl2onnx import to_onnx
    from sklearn.datasets import load_wine
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    wines: Any = load_wine()
    features = wines.data.astype(np.float32)
    pipeline = make_pipeline(StandardScaler(), RandomForestClassifier(50, random_state=0))
    pipeline.fit(features[::2], wines.target[::2])
    path.write_bytes(to_onnx(pipeline, features[:1]).SerializeToString())
    return [{"X": features[1::2]}, {"X": features[:1]}]
