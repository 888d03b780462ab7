"""Seeded random models: broadcasts, views, shared intermediates, branches, loops, dynamic shapes.

An extent is an int, or a string that stands for a size known only at run time: equal strings are
equal sizes, and only one with a "?" may be 0. The model need not declare those names. Values stay
small and every function is continuous in them, so two correct engines agree within rounding.
random_layers.py draws the values that don't.
"""

import random
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper

MAX_RANK = 4
MAX_ELEMENTS = 20_000
TYPICAL_EXTENT = 6


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple

    @property
    def rank(self):
        return len(self.shape)


def may_be_empty(*extents):
    return any(extent == 0 or "?" in str(extent) for extent in extents)


def typical_size(extent):
    return extent if isinstance(extent, int) else TYPICAL_EXTENT * (1 + extent.count("+"))


def untyped(name, element=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, element, None)


def broadcast(a, b):
    """The shape that two shapes surely broadcast to, or None."""
    rank = max(len(a), len(b))
    pairs = list(zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b, strict=True))
    if any(x != y and 1 not in (x, y) for x, y in pairs):
        return None
    return tuple(y if x == 1 else x for x, y in pairs)


class Scope:
    """A graph being built. It sees the tensors of the graphs around it."""

    def __init__(self, model, visible, depth=0):
        self.model = model
        self.random = model.random
        self.tensors = list(visible)
        self.depth = depth
        self.nodes = []

    def emit(self, operator, *inputs, outputs=1, **attributes):
        names = [self.model.new_name() for _ in range(outputs)]
        given = [getattr(value, "name", value) for value in inputs]
        self.nodes.append(helper.make_node(operator, given, names, **attributes))
        return names[0] if outputs == 1 else names

    def integers(self, values):
        return self.model.constant(np.array(values, np.int64))

    def pick(self, min_rank=0):
        """Any tensor, but more often a recent one."""
        choices = [tensor for tensor in self.tensors if tensor.rank >= min_rank]
        return self.random.choice(choices[-3:] if self.random.random() < 0.6 else choices)

    def pick_axis(self):
        x = self.pick(1)
        return x, self.random.randrange(x.rank)

    def weights(self, shape):
        values = self.model.numbers.standard_normal(shape).astype(np.float32) / 2
        return Tensor(self.model.constant(values), tuple(shape))

    def partner(self, x):
        """A tensor that broadcasts with x."""
        if self.random.random() < 0.25:
            shape = [d if isinstance(d, int) and self.random.random() < 0.7 else 1 for d in x.shape]
            return self.weights(shape[self.random.randint(0, x.rank) :])
        return self.random.choice(
            [t for t in [*self.tensors, x] if broadcast(x.shape, t.shape) is not None]
        )

    def like(self, x):
        """A bounded tensor of the shape of x, made from recent ones if any fits."""
        fitting = [t for t in self.tensors if broadcast(x.shape, t.shape) == x.shape]
        other = self.random.choice(fitting[-4:])
        if other.shape == x.shape and self.random.random() < 0.3:
            return other
        return Tensor(self.emit("Tanh", self.emit("Add", x, other)), x.shape)

    def grow(self, steps):
        makers = [self.unary, self.binary, self.binary, self.where, self.transpose, self.reshape]
        makers += [self.slice, self.concat, self.pad, self.reduce, self.along_axis, self.matmul]
        makers += [self.gather, self.expand]
        if self.depth < 2:
            makers += [self.branch, self.scan, self.loop]
        for _ in range(steps):
            for name, shape in self.random.choice(makers)():
                if len(shape) <= MAX_RANK and np.prod([*map(typical_size, shape)]) < MAX_ELEMENTS:
                    self.tensors.append(Tensor(name, tuple(shape)))

    def unary(self):
        x = self.pick()
        operator = self.random.choice(["Tanh", "Neg", "Relu", "Sigmoid", "Abs", "Identity"])
        yield self.emit(operator, x), x.shape

    def binary(self):
        x = self.pick()
        x, y = self.random.sample([x, self.partner(x)], 2)
        operator = self.random.choice(["Add", "Sub", "Mul", "Max", "Min"])
        result = self.emit(operator, x, y)
        yield (
            self.emit("Tanh", result) if operator == "Mul" else result,
            broadcast(x.shape, y.shape),
        )

    def where(self):
        x = self.pick()
        y = self.partner(x)
        yield self.emit("Where", self.emit("Less", x, y), x, y), broadcast(x.shape, y.shape)

    def transpose(self):
        x = self.pick(1)
        order = self.random.sample(range(x.rank), x.rank)
        yield self.emit("Transpose", x, perm=order), [x.shape[axis] for axis in order]

    def reshape(self):
        x, axis = self.pick_axis()
        before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        if after and isinstance(extent, int) and isinstance(after[0], int):
            parts = [
                self.emit("Shape", x, end=axis),
                self.integers([extent * after[0] if may_be_empty(*x.shape) else -1]),
                self.emit("Shape", x, start=axis + 2),
            ]
            target = self.emit("Concat", *parts, axis=0)
            merged = self.emit("Reshape", x, target, allowzero=int(may_be_empty(*x.shape)))
            yield merged, (*before, extent * after[0], *after[1:])
        elif extent == 1:
            yield self.emit("Squeeze", x, self.integers([axis])), before + after
        else:
            yield self.emit("Unsqueeze", x, self.integers([axis])), (*before, 1, extent, *after)

    def slice(self):
        x, axis = self.pick_axis()
        shape = list(x.shape)
        start, end, step = self.random.choice(
            [(-1, -(2**63), -1), (0, 2**63 - 1, 2), (-1, 2**31, 1), (0, 2, 1)]
        )
        if isinstance(shape[axis], int):
            shape[axis] = len(range(shape[axis])[start:end:step])
        elif step != -1:
            is_one = start == -1 and not may_be_empty(shape[axis])
            shape[axis] = 1 if is_one else f"({shape[axis]})[{start}:{end}:{step}]"
        bounds = [self.integers([value]) for value in (start, end, axis, step)]
        yield self.emit("Slice", x, *bounds), shape

    def concat(self):
        x, axis = self.pick_axis()

        def others(tensor):
            return tensor.rank, tensor.shape[:axis], tensor.shape[axis + 1 :]

        fitting = [tensor for tensor in self.tensors if others(tensor) == others(x)]
        parts = [x, *self.random.choices(fitting, k=self.random.randint(1, 2))]
        extents = [part.shape[axis] for part in parts]
        is_fixed = all(isinstance(extent, int) for extent in extents)
        total = sum(extents) if is_fixed else "+".join(map(str, extents))
        yield self.emit("Concat", *parts, axis=axis), (*x.shape[:axis], total, *x.shape[axis + 1 :])

    def pad(self):
        x, axis = self.pick_axis()
        pads = [0] * (2 * x.rank)
        pads[axis] = before = self.random.randint(0, 2)
        pads[x.rank + axis] = 1
        shape = list(x.shape)
        shape[axis] += before + 1 if isinstance(shape[axis], int) else f"+{before + 1}"
        mode = "constant" if may_be_empty(*x.shape) else self.random.choice(["constant", "edge"])
        yield self.emit("Pad", x, self.integers(pads), mode=mode), shape

    def reduce(self):
        x = self.pick(1)
        axes = self.random.sample(range(x.rank), self.random.randint(1, x.rank))
        keep = self.random.randint(0, 1)
        operator = self.random.choice(["ReduceMean", "ReduceMax", "ReduceMin"])
        if may_be_empty(*(x.shape[axis] for axis in axes)):
            operator = "ReduceSum"
        shape = [
            1 if axis in axes else d for axis, d in enumerate(x.shape) if keep or axis not in axes
        ]
        yield self.emit(operator, x, self.integers(axes), keepdims=keep), shape

    def along_axis(self):
        x, axis = self.pick_axis()
        result = self.emit("Softmax", x, axis=axis)
        if self.random.random() < 0.4:
            result = self.emit(
                "CumSum", result, self.integers(axis), reverse=self.random.randint(0, 1)
            )
        yield result, x.shape

    def matmul(self):
        x = self.pick(1)
        depth = x.shape[-1]
        matrices = [t for t in self.tensors if t.rank == 2 and t.shape[0] == depth]
        if isinstance(depth, int):
            matrices.append(self.weights([depth, self.random.choice([1, 3, 17, depth])]))
        if matrices:
            y = self.random.choice(matrices[-2:])
            product = Tensor(self.emit("MatMul", x, y), (*x.shape[:-1], y.shape[1]))
            yield (
                (product if self.random.random() < 0.3 else self.like_any(product)).name,
                product.shape,
            )

    def like_any(self, x):
        self.tensors.append(x)
        return self.like(x)

    def gather(self):
        x, axis = self.pick_axis()
        choices = [[]] if may_be_empty(x.shape[axis]) else [0, -1, [0, -1, -1], [[-1], [0]], []]
        indices = np.array(self.random.choice(choices))
        shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
        yield self.emit("Gather", x, self.integers(indices), axis=axis), shape

    def expand(self):
        x = self.pick()
        y = self.partner(x)
        yield self.emit("Expand", x, self.emit("Shape", y)), broadcast(x.shape, y.shape)

    def inner(self, parameters):
        scope = Scope(self.model, [*self.tensors, *parameters], self.depth + 1)
        scope.grow(self.random.randint(0, 4))
        return scope

    def graph(self, inputs, results):
        """Each result gets a name of its own and a rank, as exporters write them."""
        outputs = [
            helper.make_tensor_value_info(
                self.emit("Identity", result),
                element,
                [None] * result.rank if isinstance(result, Tensor) else None,
            )
            for result, element in results
        ]
        return helper.make_graph(self.nodes, self.model.new_name(), inputs, outputs)

    def branch(self):
        x = self.pick(1)
        doubles = self.random.random() < 0.3
        bodies = {}
        for side in ("then_branch", "else_branch"):
            scope = self.inner([])
            first = scope.like(x)
            if doubles and side == "then_branch":
                first = scope.emit("Concat", first, x, axis=0)
            bodies[side] = scope.graph(
                [], [(first, TensorProto.FLOAT), (scope.like(x), TensorProto.FLOAT)]
            )
        first, second = self.emit("If", "flag", outputs=2, **bodies)
        yield (
            first,
            (f"{first}+{x.shape[0]}{'?' * may_be_empty(x.shape[0])}", *x.shape[1:])
            if doubles
            else x.shape,
        )
        yield second, x.shape

    def carries(self):
        first = self.pick()
        initial = [first, *([self.like(first)] if self.random.random() < 0.5 else [])]
        return initial, [Tensor(self.model.new_name(), first.shape) for _ in initial]

    def next_carries(self, current):
        """Carries of one shape: new values, or the old ones, which may have changed places."""
        return [
            self.random.choice(current) if self.random.random() < 0.25 else self.like(old)
            for old in current
        ]

    def scan(self):
        x, axis = self.pick_axis()
        row = Tensor(self.model.new_name(), x.shape[:axis] + x.shape[axis + 1 :])
        initial, current = self.carries()
        scope = self.inner([*current, row])
        results = scope.next_carries(current)
        is_idle = may_be_empty(x.shape[axis])
        results.append(results[0] if is_idle or self.random.random() < 0.4 else scope.pick())
        body = scope.graph(
            [untyped(t.name) for t in [*current, row]], [(t, TensorProto.FLOAT) for t in results]
        )
        *finals, stack = self.emit(
            "Scan",
            *initial,
            x,
            outputs=len(results),
            body=body,
            num_scan_inputs=1,
            scan_input_axes=[axis],
            scan_input_directions=[self.random.randint(0, 1)],
            scan_output_directions=[self.random.randint(0, 1)],
        )
        yield from ((name, current[0].shape) for name in finals)
        yield stack, (x.shape[axis], *results[-1].shape)

    def loop(self):
        trip, going = self.model.new_name(), self.model.new_name()
        initial, current = self.carries()
        scope = Scope(self.model, [*self.tensors, *current], self.depth + 1)
        trips, count = self.random.choice(
            [("trips", "trips?"), *((self.integers(count), count) for count in (0, 3, 11))]
        )
        if self.random.random() < 0.5:
            x = self.pick(1)
            trips, count = self.emit("Gather", self.emit("Shape", x), self.integers(0)), x.shape[0]
            scope.tensors.append(Tensor(scope.emit("Gather", x, trip), x.shape[1:]))
        scope.grow(self.random.randint(0, 4))
        results = scope.next_carries(current)
        is_idle = may_be_empty(count)
        row = results[0] if is_idle or self.random.random() < 0.4 else scope.pick()
        again = going
        if self.random.random() < 0.3:
            again, count = (
                scope.emit("Less", trip, self.integers(2)),
                f"min({count}, 3){'?' * is_idle}",
            )
        grown, log = self.model.new_name(), self.weights([1])
        total = "ReduceSum" if may_be_empty(*row.shape) else "ReduceMean"
        logged = scope.emit("Reshape", scope.emit(total, row), self.integers([1]))
        grows = self.random.random() < 0.25
        results += [scope.emit("Concat", grown, logged, axis=0) if grows else grown, row]
        inputs = [
            helper.make_tensor_value_info(trip, TensorProto.INT64, []),
            helper.make_tensor_value_info(going, TensorProto.BOOL, []),
            *(untyped(name) for name in [*(t.name for t in current), grown]),
        ]
        body = scope.graph(
            inputs, [(again, TensorProto.BOOL), *((t, TensorProto.FLOAT) for t in results)]
        )
        start = self.model.constant(np.array(True))
        *finals, logs, stack = self.emit(
            "Loop", trips, start, *initial, log, outputs=len(results), body=body
        )
        yield from ((name, current[0].shape) for name in finals)
        yield logs, (f"{logs}+" if grows else 1,)
        yield stack, (count, *row.shape)


class RandomModel:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self._initializers = []
        self._name_count = 0
        extents = ["M", "N", 1, 2, 3, 5, 16, *self.random.choice([[], ["E?", "E?"], ["E?", 0]])]
        self._inputs = [
            Tensor(f"x{index}", tuple(self.random.choices(extents, k=self.random.randint(1, 3))))
            for index in range(3)
        ]
        scope = Scope(self, self._inputs)
        scope.grow(self.random.randint(4, 24))
        results = [scope.tensors[-1], *self.random.choices(scope.tensors, k=3)]
        inputs = [
            helper.make_tensor_value_info(
                t.name, TensorProto.FLOAT, [*map(self._declared, t.shape)]
            )
            for t in self._inputs
        ]
        inputs.append(helper.make_tensor_value_info("flag", TensorProto.BOOL, []))
        inputs.append(helper.make_tensor_value_info("trips", TensorProto.INT64, []))
        graph = scope.graph(inputs, [(tensor, TensorProto.FLOAT) for tensor in results])
        graph.initializer.extend(self._initializers)
        self.proto = helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]
        )

    def _declared(self, extent):
        if isinstance(extent, int):
            return extent
        return None if self.random.random() < 0.4 else extent.rstrip("?")

    def new_name(self):
        self._name_count += 1
        return f"t{self._name_count}"

    def constant(self, array):
        self._initializers.append(numpy_helper.from_array(array, self.new_name()))
        return self._initializers[-1].name

    def new_inputs(self):
        sizes = {name: self.random.choice([1, 2, 4, 7, 9]) for name in "MN"}
        sizes["E?"] = self.random.choice([0, 0, 3])
        inputs = {
            t.name: self.numbers.standard_normal([sizes.get(d, d) for d in t.shape], np.float32)
            for t in self._inputs
        }
        inputs["flag"] = np.array(self.random.random() < 0.5)
        inputs["trips"] = np.array(self.random.randint(0, 4))
        return inputs
