"""Flax networks and an optax step, from jax.export through the programs, as the manual has it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

from models.cache import Array, save_arrays
from tools.measure.check_jax.case import normal
from tools.measure.check_jax.flax_models import LENGTH, VOCABULARY, Classifier, Cnn, Transformer
from tools.measure.check_jax.timing import Timing, time_beside_xla
from tools.measure.compare.accuracy import require_match
from tools.project.programs import Plan, call

_CHECKED_BATCHES = [1, 3]
_TIMED_BATCHES = [1, 16]
_STEPS = 20


def _random_weights(module: Any, example: Array) -> Any:
    """Unlike Flax's first values, these have no bias of 0 and no scale of 1 to hide a fault."""

    def draw(path: Any, value: Any) -> Array:
        name = jax.tree_util.keystr(path)
        noise = normal(sum(name.encode()), *value.shape)
        if name.endswith(("['scale']", "['var']")):
            return 1 + np.tanh(noise) / 2
        return noise / np.float32(max(np.prod(value.shape[:-1]) ** 0.5, 5))

    return jax.tree.map_with_path(draw, jax.eval_shape(module.init, jax.random.key(0), example))


def _write(folder: Path, function: Callable[..., Any], *arguments: Any) -> None:
    exported = jax.export.export(jax.jit(function))(*arguments)
    (folder / "model.mlir").write_text(exported.mlir_module(), encoding="utf-8")


def _compile(folder: Path, *flags: str | Path) -> Plan:
    plan = Plan(folder / "model.plan")
    call("rlxc", folder / "model.mlir", "-o", plan.path, *flags)
    return plan


def _saved(path: Path, names: Sequence[str], values: Any) -> Path:
    save_arrays(path, dict(zip(names, map(np.asarray, jax.tree.leaves(values)), strict=True)))
    return path


class Network:
    """It has a symbolic batch, and its weights are frozen by --const."""

    def __init__(self, name: str, module: Any, batch_of: Callable[[int], Array]) -> None:
        self.name, self._apply, self._batch_of = name, module.apply, batch_of
        self._weights = _random_weights(module, batch_of(1))
        self._names = [f"arg{index}" for index in range(len(jax.tree.leaves(self._weights)) + 1)]

    def _frozen(self, folder: Path, *flags: str) -> Plan:
        return _compile(
            folder,
            "--const",
            _saved(folder / "weights.npz", self._names[:-1], self._weights),
            *flags,
        )

    def _inputs(self, folder: Path, batch: int) -> Path:
        return _saved(folder / "inputs.npz", self._names[-1:], self._batch_of(batch))

    def check(self, folder: Path) -> float:
        batch = jax.export.symbolic_args_specs(self._batch_of(1), "batch, ...")
        _write(folder, self._apply, self._weights, batch)
        expected = {
            size: {"result": np.asarray(jax.jit(self._apply)(self._weights, self._batch_of(size)))}
            for size in _CHECKED_BATCHES
        }
        errors = []
        for flags in (["-O0"], []):
            plan = self._frozen(folder, *flags)
            for size, outputs in expected.items():
                errors.append(require_match(plan.run(self._inputs(folder, size)), outputs))
        return max(errors)

    def timings(self, folder: Path) -> Iterator[Timing]:
        """After `check`. XLA has the weights as constants too."""
        plan = self._frozen(folder)
        for size in _TIMED_BATCHES:
            yield time_beside_xla(
                f"batch {size}: ",
                plan,
                self._inputs(folder, size),
                lambda batch: self._apply(self._weights, batch),
                [self._batch_of(size)],
            )


@dataclass
class Training:
    """The weights and the optimizer's state stay in the session, and pass from run to run."""

    name: str
    optimizer: Any

    def _step(self, state: Any, images: Any, labels: Any) -> Any:
        def loss_of(weights: Any) -> Any:
            logits = Classifier().apply(weights, images)
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

        weights, moments = state
        loss, slopes = jax.value_and_grad(loss_of)(weights)
        updates, moments = self.optimizer.update(slopes, moments, weights)
        return (optax.apply_updates(weights, updates), moments), loss

    def check(self, folder: Path) -> float:
        images, labels = normal(0, 16, 8, 8, 1), np.arange(16, dtype=np.int32) % 10
        weights = _random_weights(Classifier(), images)
        state = weights, self.optimizer.init(weights)
        _write(folder, self._step, state, images, labels)
        paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(state)]
        first = _saved(folder / "first.npz", [f"state{path}" for path in paths], state)
        pairs = [f"--state=result[0]{path}=state{path}" for path in paths]
        plan = _compile(folder, "--const", first, *pairs)

        inputs = _saved(folder / "inputs.npz", ["images", "labels"], (images, labels))
        kept, step, errors = folder / "kept.state", jax.jit(self._step), []
        for number in range(_STEPS):
            state, loss = step(state, images, labels)
            flags: list[str | Path] = ["--load-state", kept] if number > 0 else []
            outputs = plan.run(inputs, "--save-state", kept, *flags)
            errors.append(require_match(outputs, {"result[1]": np.asarray(loss)}))
        return max(errors)


def _tokens(batch: int) -> Array:
    return np.random.default_rng(batch).integers(0, VOCABULARY, (batch, LENGTH), np.int32)


def cases() -> Iterator[Network | Training]:
    yield Network("flax cnn", Cnn(), lambda batch: normal(0, batch, 32, 32, 3))
    yield Network("flax transformer", Transformer(), _tokens)
    schedule = optax.warmup_cosine_decay_schedule(1e-3, 1e-2, 5, _STEPS)
    yield Training("optax adamw", optax.chain(optax.clip_by_global_norm(1), optax.adamw(schedule)))


def timings(case: Network | Training, folder: Path) -> Iterator[Timing]:
    if isinstance(case, Network):
        yield from case.timings(folder)
