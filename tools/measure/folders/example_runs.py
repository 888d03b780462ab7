"""Runs the examples on the real models, and looks for what each must say."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from tools.measure.folders import samples
from tools.measure.folders.exports import add_packages, by_optimum
from tools.project.setup.environment import ROOT


def _says(script: str, name: str, arguments: list[str], words: list[str], typed: str = "") -> bool:
    paths = os.pathsep.join([os.environ["PYTHONPATH"], str(add_packages())])
    result = subprocess.run(
        [sys.executable, ROOT / "examples" / script, by_optimum(name), *arguments],
        input=typed,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": paths, "RLX_PLAN_CACHE": "off"},
    )
    passed = result.returncode == 0 and all(word in result.stdout for word in words)
    print(f"  {script}{'' if passed else ' FAILED'}: {' '.join(result.stdout.split())}")
    return passed


def _has_whispers_features() -> bool:
    from transformers import WhisperFeatureExtractor

    from examples import transcribe

    sound = transcribe.read_sound(samples.speech_file())
    errors = []
    for bands in (80, 128):
        extract = WhisperFeatureExtractor(feature_size=bands)
        expected = extract(sound, sampling_rate=transcribe.RATE).input_features[0]
        errors.append(np.abs(transcribe.log_mel(sound, bands) - expected).max())
    print(f"  log-mel features are within {max(errors):.1e} of those of transformers")
    return bool(max(errors) < 1e-3)


def _transcribes(scratch: Path) -> bool:
    """Past one window, in stereo with a silent channel, and at another rate and width."""
    speech = samples.speech_file()
    import soundfile
    import soxr

    sound, rate = soundfile.read(speech)
    sound = soxr.resample(np.concatenate([sound, np.zeros(8 * rate), sound]), rate, 44100)
    path = scratch / "speech.wav"
    soundfile.write(path, np.stack([np.zeros_like(sound), sound], axis=1), 44100, "PCM_24")
    heard = _says("transcribe.py", "whisper-tiny", [str(path)], ["oranges", "islands", "soup"])
    return _has_whispers_features() and heard


def check(name: str, scratch: Path) -> bool:
    if name == "whisper-tiny":
        return _transcribes(scratch)
    if name == "t5-small":
        return _says("translate.py", name, ["The house is wonderful."], ["Das Haus ist wunderbar."])
    typed = "What is the capital of France?\nAnd of Italy?\n"
    return _says("chat.py", name, ["--tokens", "20"], ["Paris", "Rome"], typed)
