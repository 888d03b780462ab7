"""Inputs for Optimum's decoders, with caches that ONNX Runtime filled."""

from pathlib import Path

import numpy as np
import onnxruntime

from models.cache import Array, Arrays, load_arrays
from models.registry import ensure

_PAST = "past_key_values"


def encoder_states(name: str) -> Array:
    """The first output of the named model on its first inputs."""
    folder = ensure(name)
    session = onnxruntime.InferenceSession(str(folder.model))
    return np.asarray(session.run(None, load_arrays(folder.inputs()))[0])


def decoder_steps(path: Path, prompt: Array, context: Arrays) -> list[Arrays]:
    """The inputs of two greedy steps: the prompt with an empty cache, then one more token."""
    session = onnxruntime.InferenceSession(str(path))
    shapes = {entry.name: entry.shape for entry in session.get_inputs()}

    def step(tokens: Array, start: int, cache: Arrays) -> Arrays:
        end = start + tokens.shape[1]
        offered = {
            "input_ids": tokens,
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(start, end)[None],
            "cache_position": np.arange(start, end),
            "use_cache_branch": np.array([start > 0]),
            **context,
            **cache,
        }
        return {name: offered[name] for name in shapes}

    empty = {
        name: np.zeros((1, shape[1], 0, shape[3]), np.float32)
        for name, shape in shapes.items()
        if name.startswith(_PAST)
    }
    first = step(prompt, 0, empty)
    names = [entry.name for entry in session.get_outputs()]
    outputs = dict(zip(names, session.run(None, first), strict=True))
    filled = {name: outputs[name.replace(_PAST, "present")] for name in empty}
    return [first, step(outputs["logits"][:, -1:].argmax(-1), prompt.shape[1], filled)]
