"""Runs Silero VAD over a stream: silence, speech, silence. Each engine carries its own state."""

from collections.abc import Callable

import numpy as np

from models.cache import Array, Arrays, ModelFolder, save_arrays
from tools.measure.compare.accuracy import MismatchError, require_match
from tools.measure.compare.reference import OnnxRuntime
from tools.project.programs import Plan

_SILENT_CHUNKS = 8


def _probabilities(run: Callable[[Arrays], Arrays], speech: Array, rate: int) -> Array:
    chunk = rate * 32 // 1000
    context = chunk // 8
    audio = np.pad(speech, (_SILENT_CHUNKS * chunk + context, _SILENT_CHUNKS * chunk))
    state = np.zeros((2, 1, 128), np.float32)
    probabilities = []
    for start in range(context, len(audio) - chunk, chunk):
        window = audio[None, start - context : start + chunk]
        outputs = run({"input": window, "state": state, "sr": np.array(rate, np.int64)})
        state = outputs["stateN"]
        probabilities.append(outputs["output"].item())
    return np.array(probabilities)


def check(folder: ModelFolder, plan: Plan, reference: OnnxRuntime) -> float:
    """The largest error at either sample rate. Raises MismatchError."""

    def run_plan(inputs: Arrays) -> Arrays:
        path = plan.path.with_suffix(".inputs.npz")
        save_arrays(path, inputs)
        return plan.run(path)

    errors = []
    for rate in (16000, 8000):
        speech = np.load(folder.path / f"speech_{rate}.npy")
        ours = _probabilities(run_plan, speech, rate)
        theirs = _probabilities(reference.outputs, speech, rate)
        errors.append(require_match({"stream": ours}, {"stream": theirs}))
        spoken = ours[_SILENT_CHUNKS:-_SILENT_CHUNKS]
        if ours[:_SILENT_CHUNKS].max() > 0.5 or np.median(spoken) < 0.5:
            raise MismatchError(f"at {rate} Hz, speech is not told from silence")
    return max(errors)
