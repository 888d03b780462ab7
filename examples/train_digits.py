"""Trains the demo's digit classifier from random weights, with gradients from a plan.

The plan computes the loss and all its gradients. This script feeds it batches through librlx, and
moves the weights with Adam. It needs NumPy and onnx, and scikit-learn for the images:

    python -m examples.train_digits
"""

import ctypes
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import onnx
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from models.cache import Array, Arrays
from tools.programs import BIN, call

CLASSIFIER = Path(__file__).parents[1] / "models" / "digits" / "model.onnx"
EPOCHS = 20
BATCH = 32
LEARNING_RATE = 3e-3
GOAL = 0.97


class Tensor(ctypes.Structure):
    """rlx_tensor."""

    _fields_: ClassVar[Any] = [
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_size_t),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("data", ctypes.c_void_p),
    ]


class SessionOptions(ctypes.Structure):
    """The first fields of rlx_session_options. The others keep their defaults."""

    _fields_: ClassVar[Any] = [("struct_size", ctypes.c_size_t), ("threads", ctypes.c_int)]


class Session:
    """As much of the C API as training needs. Its outputs are float32."""

    def __init__(self, plan: Path) -> None:
        self._library = ctypes.CDLL(str(BIN.parent / "lib" / "librlx.so"))
        self._library.rlx_last_error.restype = ctypes.c_char_p
        self._plan = ctypes.c_void_p()
        self._session = ctypes.c_void_p()
        self._call("rlx_plan_load", bytes(plan), ctypes.byref(self._plan))
        # A batch of such small images is too little work to share between threads.
        options = ctypes.byref(SessionOptions(ctypes.sizeof(SessionOptions), threads=1))
        self._call("rlx_session_create", self._plan, options, ctypes.byref(self._session))

    def close(self) -> None:
        self._library.rlx_session_destroy(self._session)
        self._library.rlx_plan_destroy(self._plan)

    def run(self, inputs: Arrays, outputs: Iterable[str]) -> dict[str, Array]:
        # The run reads the arrays where they lie, so they must live until it ends.
        dense = {name: np.ascontiguousarray(array) for name, array in inputs.items()}
        for name, array in dense.items():
            shape = (ctypes.c_int64 * array.ndim)(*array.shape)
            element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor = Tensor(element, array.ndim, shape, array.ctypes.data)
            index = self._find("input", name)
            self._call("rlx_session_set_input", self._session, index, ctypes.byref(tensor))
        self._call("rlx_session_run", self._session)
        return {name: self._output(name) for name in outputs}

    def _output(self, name: str) -> Array:
        tensor = Tensor()
        index = self._find("output", name)
        self._call("rlx_session_output", self._session, index, ctypes.byref(tensor))
        shape = tensor.shape[: tensor.rank]
        content = ctypes.string_at(tensor.data, 4 * int(np.prod(shape)))
        return np.frombuffer(content, np.float32).reshape(shape)

    def _find(self, kind: str, name: str) -> ctypes.c_size_t:
        index = ctypes.c_size_t()
        self._call(f"rlx_plan_find_{kind}", self._plan, name.encode(), ctypes.byref(index))
        return index

    def _call(self, function: str, *arguments: Any) -> None:
        if getattr(self._library, function)(*arguments) != 0:
            raise RuntimeError(self._library.rlx_last_error().decode())


class Adam:
    FIRST_DECAY = 0.9
    SECOND_DECAY = 0.999

    def __init__(self, weights: Arrays) -> None:
        self._means = {name: np.zeros_like(weight) for name, weight in weights.items()}
        self._squares = {name: np.zeros_like(weight) for name, weight in weights.items()}
        self._steps = 0

    def step(self, weights: dict[str, Array], outputs: Arrays, rate: float) -> None:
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


def random_weights(model: onnx.ModelProto, random: np.random.Generator) -> dict[str, Array]:
    """He's initialization, with biases of 0."""
    weights = {}
    for tensor in model.graph.initializer:
        shape = tuple(tensor.dims)
        deviation = np.sqrt(2 / np.prod(shape[1:])) if len(shape) > 1 else 0
        weights[tensor.name] = random.normal(0, deviation, shape).astype(np.float32)
    return weights


def compile_with_gradients(model: onnx.ModelProto, names: Iterable[str], folder: Path) -> Path:
    source, plan = folder / "training.onnx", folder / "training.plan"
    onnx.save(model, source)
    call("rlxc", source, "-o", plan, "--grad", "loss", "--wrt", ",".join(names))
    return plan


def train(
    session: Session, weights: dict[str, Array], data: Arrays, random: np.random.Generator
) -> None:
    optimizer = Adam(weights)
    wanted = ["loss", *(f"{name}.grad" for name in weights)]
    for epoch in range(EPOCHS):
        rate = float(LEARNING_RATE * (1 + np.cos(np.pi * epoch / EPOCHS)) / 2)
        order = random.permutation(len(data["labels"]))
        losses = []
        for rows in np.array_split(order, len(order) // BATCH):
            batch = {name: array[rows] for name, array in data.items()}
            outputs = session.run({**batch, **weights}, wanted)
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
    with tempfile.TemporaryDirectory() as folder:
        session = Session(compile_with_gradients(model, weights, Path(folder)))
        start = time.perf_counter()
        train(session, weights, {"images": train_images, "labels": train_labels}, random)
        print(f"trained in {time.perf_counter() - start:.1f} s")
        held_out = {"images": test_images, "labels": test_labels, **weights}
        probabilities = session.run(held_out, ["probabilities"])["probabilities"]
        session.close()
    right = int((probabilities.argmax(1) == test_labels).sum())
    print(f"{right} of {len(test_labels)} held-out images are right")
    return 0 if right >= GOAL * len(test_labels) else 1


if __name__ == "__main__":
    sys.exit(main())
