"""Batch inference with Ray Data. Every worker maps the same plan, so a machine holds it once.

    pip install "ray[data]"
    rlxc model.onnx -o model.plan
    python examples/ray_batch.py model.plan inputs.npz outputs.npz --workers 4

The first axis of each input and output counts the rows. On a cluster, which RAY_ADDRESS names, the
plan must have the same path on every machine.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

import rlxc

Batch = dict[str, NDArray[Any]]

# Batches come back in any order, so each row carries its number.
ROW = "rlxc.row"


class Predictor:
    """Ray pickles the model once for each worker."""

    def __init__(self, model: rlxc.Model) -> None:
        self._model = model

    def __call__(self, batch: Batch) -> Batch:
        inputs = {name: column for name, column in batch.items() if name != ROW}
        return {ROW: batch[ROW], **self._model.run(inputs)}


def predict(model: rlxc.Model, inputs: Batch, workers: int, batch_size: int) -> Batch:
    count = len(next(iter(inputs.values())))
    rows = [{ROW: row, **{name: inputs[name][row] for name in inputs}} for row in range(count)]
    results = ray.data.from_items(rows).map_batches(
        Predictor,
        fn_constructor_args=(model,),
        batch_size=batch_size,
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=1,
    )
    columns = results.take_batch(count)
    order = np.argsort(columns[ROW])
    return {output.name: columns[output.name][order] for output in model.outputs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("plan", type=Path)
    parser.add_argument("inputs", type=Path, help="an .npz file")
    parser.add_argument("outputs", type=Path, help="the .npz file to write")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=64)
    options = parser.parse_args()

    # Ray gives each worker one core.
    model = rlxc.load(options.plan, threads=1)
    with np.load(options.inputs) as inputs:
        outputs = predict(model, dict(inputs), options.workers, options.batch_size)
    np.savez(options.outputs, allow_pickle=False, **outputs)


if __name__ == "__main__":
    main()
