"""Seeded stacks of the layers whose arithmetic the compiler reorders, with extreme numbers.

Each layer maps [BATCH, LENGTH, WIDTH] to the same shape. Constants may be huge or tiny, and inputs
hold NaN, infinities and fill values.
"""

import math
import random

import numpy as np
from onnx import TensorProto, helper, numpy_helper

BATCH, SIDE, WIDTH, HEADS = 3, 8, 32, 2
LENGTH = SIDE * SIDE
DEPTH = WIDTH // HEADS
LOWEST = float(np.finfo(np.float32).min)
OUTLIERS = [math.nan, math.inf, -math.inf, -9999, 1e6, 1e20, -1e30, 9.97e36, LOWEST]
EXTREMES = [1e-30, 1e-20, 1e-8, 1e8, 1e20, 1e30]


class RandomLayers:
    """One seed gives the same numbers in every `dtype`."""

    def __init__(self, seed, dtype=np.float32):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self._dtype = dtype
        self._element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._nodes = []
        self._initializers = []
        self._name_count = 0
        layers = [self.dense, self.convolution, self.norm, self.activation, self.attention]
        layers += [self.recurrence, self.recurrent_cell]
        # Rounding to integers isn't continuous, so only the first layer does it.
        firsts = [*layers, self.quantized]
        x = firsts[seed % len(firsts)]("x")
        if self.random.random() < 0.5:
            x = self.random.choice(layers)(x)
        self._nodes.append(helper.make_node("Identity", [x], ["y"]))
        ends = [self._typed(name, [BATCH, LENGTH, WIDTH]) for name in "xy"]
        graph = helper.make_graph(self._nodes, "layers", ends[:1], ends[1:], self._initializers)
        self.proto = helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]
        )

    def new_input(self):
        """One image is ordinary or scaled as a whole, and the others have outliers."""
        x = self.numbers.standard_normal((BATCH, LENGTH, WIDTH))
        x[0] *= self.magnitude()
        for image in x[1:]:
            outlier = self.random.choice(OUTLIERS)
            for _ in range(self.random.randint(1, 3)):
                channels = self.random.choice([slice(None), self.random.randrange(WIDTH)])
                image[self.random.choice([LENGTH - 1, self.random.randrange(LENGTH)]), channels] = (
                    outlier
                )
        return x.astype(np.float32)

    def _typed(self, name, shape=None):
        return helper.make_tensor_value_info(name, self._element, shape)

    def _new_name(self):
        self._name_count += 1
        return f"t{self._name_count}"

    def exactly(self, array):
        self._initializers.append(numpy_helper.from_array(np.asarray(array), self._new_name()))
        return self._initializers[-1].name

    def emit(self, operator, *inputs, outputs=1, **attributes):
        """An input is a name, a list of integers, or floats."""
        given = []
        for value in inputs:
            if not isinstance(value, str | list):
                value = np.asarray(value, np.float32).astype(self._dtype)
            given.append(value if isinstance(value, str) else self.exactly(value))
        names = [self._new_name() for _ in range(outputs)]
        self._nodes.append(helper.make_node(operator, given, names, **attributes))
        return names[0] if outputs == 1 else names

    def magnitude(self):
        return self.random.choice(EXTREMES) if self.random.random() < 0.3 else 1

    def row(self):
        row = self.numbers.standard_normal(WIDTH)
        row[:: self.random.choice([1, 3])] *= self.magnitude()
        return row

    def matrix(self):
        return self.numbers.standard_normal((WIDTH, WIDTH)) / WIDTH**0.5

    def scales(self, largest):
        row = self.numbers.uniform(0.1, largest, WIDTH)
        row[:: self.random.choice([1, 3])] *= self.magnitude()
        return row

    def epilogue(self, y, x, largest_scale=3):
        steps = [
            lambda y: self.emit("Mul", y, self.scales(largest_scale)),
            lambda y: self.emit("Div", y, 1 / self.scales(largest_scale)),
            lambda y: self.emit(self.random.choice(["Add", "Sub"]), y, self.row()),
            lambda y: self.emit("Add", y, x),
            lambda y: self.emit("Relu", y),
            lambda y: self.emit("Clip", y, -1, 6),
        ]
        for step in self.random.choices(steps, [3, 2, 3, 1, 1, 1], k=self.random.randint(0, 3)):
            y = step(y)
        return y

    def dense(self, x):
        return self.epilogue(self.emit("MatMul", x, self.matrix() * self.magnitude()), x)

    def quantized(self, x):
        single = self.emit("Cast", x, to=TensorProto.FLOAT)
        step = self.exactly(np.float32(0.03))
        integers = self.emit("QuantizeLinear", single, step, self.exactly(np.int8(0)))
        codes = self.exactly(self.numbers.integers(-127, 127, (WIDTH, WIDTH), np.int8))
        factors = []
        for source in (integers, codes):
            scale = self.exactly(np.float32(0.02 * self.magnitude()))
            factors.append(
                self.emit("Cast", self.emit("DequantizeLinear", source, scale), to=self._element)
            )
        return self.epilogue(self.emit("MatMul", *factors), x)

    def convolution(self, x):
        pixels = self.emit("Reshape", x, [BATCH, SIDE, SIDE, WIDTH])
        image = self.emit("Transpose", pixels, perm=[0, 3, 1, 2])
        weights = self.numbers.standard_normal((WIDTH, WIDTH, 3, 3)) / 16 * self.magnitude()
        if self.random.random() < 0.3:
            weights[:, :, self.random.randrange(3)] = 0
        if self.random.random() < 0.5:
            y = self.emit("Conv", image, weights, pads=[1] * 4)
        else:
            y = self.emit("Conv", self.emit("Pad", image, [0, 0, 1, 1] * 2), weights)
        # A filter takes in scales above 1 too, which costs that much room below the largest float.
        y = self.epilogue(self.emit("Transpose", y, perm=[0, 2, 3, 1]), pixels, largest_scale=1)
        return self.emit("Reshape", y, [BATCH, LENGTH, WIDTH])

    def norm(self, x):
        if self.random.random() < 0.5:
            x = self.emit("Sub", x, self.emit("ReduceMean", x, [-1]))
        spread = self.emit("Add", self.emit("ReduceMean", self.emit("Pow", x, 2), [-1]), 1e-5)
        y = self.random.choice(
            [
                lambda: self.emit("Div", x, self.emit("Sqrt", spread)),
                lambda: self.emit("Div", x, self.emit("Pow", spread, 0.5)),
                lambda: self.emit("Mul", x, self.emit("Pow", spread, -0.5)),
            ]
        )()
        return self.emit("Add", self.emit("Mul", y, self.row()), self.row())

    def activation(self, x):
        kind = self.random.choice(["silu", "erf", "tanh"])
        if kind == "silu":
            return self.emit("Mul", x, self.emit("Sigmoid", x))
        if kind == "erf":
            curve = self.emit("Erf", self.emit("Div", x, 2**0.5))
        else:
            cubic = self.emit("Add", x, self.emit("Mul", self.emit("Pow", x, 3), 0.044715))
            curve = self.emit("Tanh", self.emit("Mul", cubic, (2 / math.pi) ** 0.5))
        gelu = self.emit("Mul", self.emit("Mul", x, 0.5), self.emit("Add", curve, 1))
        return self.emit("Add", gelu, 1)  # Its error is absolute below zero.

    def rotated(self, x):
        angles = self.numbers.standard_normal((LENGTH, DEPTH))
        first, second = self.emit("Split", x, outputs=2, num_outputs=2, axis=-1)
        turned = self.emit("Concat", self.emit("Neg", second), first, axis=-1)
        return self.emit(
            "Add", self.emit("Mul", x, np.cos(angles)), self.emit("Mul", turned, np.sin(angles))
        )

    def masked(self, scores, queries):
        seen = self.exactly(np.tri(LENGTH, dtype=bool)[:queries])
        hidden = self.random.choice([LOWEST, -math.inf, -1e9])
        steps = [
            lambda s: self.emit("Where", seen, s, hidden),
            lambda s: self.emit("Add", s, self.emit("Where", seen, 0, hidden)),
            lambda s: self.emit("Add", s, self.numbers.standard_normal(LENGTH)),
            lambda s: self.emit("Max", s, LOWEST),
            lambda s: self.emit("Mul", s, 0.5),
        ]
        for step in self.random.sample(steps, self.random.randint(0, 3)):
            scores = step(scores)
        return scores

    def attention(self, x):
        def heads(source):
            split = self.emit("Reshape", source, [BATCH, LENGTH, HEADS, DEPTH])
            return self.emit("Transpose", split, perm=[0, 2, 1, 3])

        # Values that are finite whatever the input show what becomes of a hidden key.
        q, k, v = (heads(self.emit("MatMul", x, self.matrix())) for _ in range(3))
        if self.random.random() < 0.6:
            values = self.numbers.uniform(0.5, 1, (BATCH, LENGTH, WIDTH))
            v = heads(values * self.random.choice([1, 1e38]))
        if self.random.random() < 0.3:
            q, k = self.rotated(q), self.rotated(k)
        queries = self.random.choice([2, LENGTH])
        q = self.emit("Slice", q, [0], [queries], [2])
        scale = self.magnitude()
        scores = self.emit(
            "MatMul", self.emit("Mul", q, scale), self.emit("Transpose", k, perm=[0, 1, 3, 2])
        )
        scores = self.emit(
            "Mul", scores, self.random.choice([0.25, 0.25 / scale, self.magnitude()])
        )
        y = self.emit("MatMul", self.emit("Softmax", self.masked(scores, queries)), v)
        y = self.emit(
            "Reshape", self.emit("Transpose", y, perm=[0, 2, 1, 3]), [BATCH, queries, WIDTH]
        )
        return self.emit("Tile", y, [1, LENGTH // queries, 1])

    def scan(self, x, step):
        outer, self._nodes = self._nodes, []
        state, row = self._new_name(), self._new_name()
        following = step(state, row)
        results = [following, self.emit("Identity", following)]
        body = helper.make_graph(
            self._nodes,
            self._new_name(),
            [*map(self._typed, [state, row])],
            [*map(self._typed, results)],
        )
        self._nodes = outer
        axes = {"scan_input_axes": [1], "scan_output_axes": [1]}
        start = np.zeros((BATCH, WIDTH))
        return self.emit("Scan", start, x, outputs=2, body=body, num_scan_inputs=1, **axes)[1]

    def recurrence(self, x):
        decay = self.numbers.uniform(0, 1, WIDTH)
        return self.scan(
            x, lambda state, row: self.emit("Add", self.emit("Mul", state, decay), row)
        )

    def recurrent_cell(self, x):
        def step(state, row):
            fresh = self.emit("Add", self.emit("MatMul", row, self.matrix()), self.row())
            return self.emit(
                "Tanh", self.emit("Add", fresh, self.emit("MatMul", state, self.matrix() / 2))
            )

        return self.scan(x, step)
