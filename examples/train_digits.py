"""Trains the demo's digit classifier from random weights, with gradients from a plan.

The plan computes the loss and all its gradients. This script feeds it batches, and moves the
weights with Adam. It needs onnx, and scikit-learn for the images:

    python examples/train_digits.py
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import rlxc

Arrays = dict[str, NDArray[Any]]

CLASSIFIER = Path(__file__).parents[1] / "models" / "digits" / "model.onnx"
EPOCHS = 20
BATCH = 32
LEARNING_RATE = 3e-3
GOAL = 0.97


class Adam:
    FIRST_DECAY = 0.9
    SECOND_DECAY = 0.999

    def __init__(self, weights: Arrays) -> None:
        self._means = {name: np.zeros_like(weight) for name, weight in weights.items()}
        self._squares = {name: np.zeros_like(weight) for name, weight in weights.items()}
        self._steps = 0

    def step(self, weights: Arrays, outputs: Arrays, rate: float) -> None:
        self._steps += 1
        for name in weights:
            gradient = outputs[f"{name}.grad"]
            self._means[name] += (1 - self.FIRST_DECAY) * (gradient - self._means[name])
            self._squares[name] += (1 - self.SECOND_DECAY) * (gradient**2 - self._squares[name])
            mean = self._means[name] / (1 - self.FIRST_DECAY**self._steps)
            square = self._squares[name] / (1 - self.SECOND_DECAY**self._steps)
            weights[name] -= rate * mean / (np.sqrt(square) + 1e-8)


def classifier_with_loss() -> onnx.ModelProto:
    """The classifier, with an input `labels` and the cross-entropy of its logits as `loss`."""
    model = onnx.load(CLASSIFIER)
    graph = model.graph
    logits = next(node for node in graph.node if node.op_type == "Softmax").input[0]
    graph.input.append(
        onnx.helper.make_tensor_value_info("labels", onnx.TensorProto.INT64, ["batch"])
    )
    graph.node.append(
        onnx.helper.make_node("SoftmaxCrossEntropyLoss", [logits, "labels"], ["loss"])
    )
    return model


def random_weights(model: onnx.ModelProto, random: np.random.Generator) -> Arrays:
    """He's initialization, with biases of 0."""
    weights = {}
    for tensor in model.graph.initializer:
        shape = tuple(tensor.dims)
        deviation = np.sqrt(2 / np.prod(shape[1:])) if len(shape) > 1 else 0
        weights[tensor.name] = random.normal(0, deviation, shape).astype(np.float32)
    return weights


def train(trainer: rlxc.Model, weights: Arrays, data: Arrays, random: np.random.Generator) -> None:
    optimizer = Adam(weights)
    for epoch in range(EPOCHS):
        rate = float(LEARNING_RATE * (1 + np.cos(np.pi * epoch / EPOCHS)) / 2)
        order = random.permutation(len(data["labels"]))
        losses = []
        for rows in np.array_split(order, len(order) // BATCH):
            batch = {name: array[rows] for name, array in data.items()}
            outputs = trainer.run({**batch, **weights})
            optimizer.step(weights, outputs, rate)
            losses.append(outputs["loss"])
        print(f"epoch {epoch + 1:2}: loss {np.mean(losses):.4f}")


def main() -> int:
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    train_images, test_images, train_labels, test_labels = train_test_split(
        images, digits.target.astype(np.int64), test_size=0.2, random_state=0
    )
    random = np.random.default_rng(0)
    model = classifier_with_loss()
    weights = random_weights(model, random)
    # A batch of such small images is too little work to share between threads.
    trainer = rlxc.compile(model, grad="loss", wrt=list(weights), threads=1)
    start = time.perf_counter()
    train(trainer, weights, {"images": train_images, "labels": train_labels}, random)
    print(f"trained in {time.perf_counter() - start:.1f} s")
    held_out = {"images": test_images, "labels": test_labels, **weights}
    probabilities = trainer.run(held_out)["probabilities"]
    right = int((probabilities.argmax(1) == test_labels).sum())
    print(f"{right} of {len(test_labels)} held-out images are right")
    return 0 if right >= GOAL * len(test_labels) else 1


if __name__ == "__main__":
    sys.exit(main())
