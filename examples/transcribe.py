"""Writes down the speech in a sound file, with Whisper.

pip install soundfile soxr tokenizers
optimum-cli export onnx --model openai/whisper-tiny whisper-tiny/
python examples/transcribe.py whisper-tiny/ speech.wav
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray
from tokenizers import Tokenizer

import rlxc

# What Whisper hears: 30 seconds at 16 kHz, in frames of 25 ms that start every 10 ms.
RATE = 16000
WINDOW = 30 * RATE
FRAME = 400
HOP = 160


def read_sound(path: Path) -> NDArray[Any]:
    with path.open("rb") as file:
        try:
            channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise ValueError(f"{path}: {error.error_string}") from None
    return np.asarray(soxr.resample(channels.mean(axis=1), rate, RATE))


def windows(sound: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Each ends in the quietest tenth of a second of its last five, so as not to split a word."""
    tenth = RATE // 10
    while len(sound) > WINDOW:
        loudness = np.square(sound[:WINDOW]).reshape(-1, tenth).sum(axis=1)[-50:]
        end = WINDOW - (50 - int(loudness.argmin())) * tenth + tenth // 2
        yield sound[:end]
        sound = sound[end:]
    if len(sound) > 0:
        yield sound


def mel_filters(bands: int) -> NDArray[Any]:
    """Triangles of equal area on Slaney's scale, which turns logarithmic at 1 kHz, or 15 mels."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, bands + 2)
    hertz = 1000 * np.where(mels < 15, mels / 15, np.exp(step * (mels - 15)))
    bins = np.fft.rfftfreq(FRAME, 1 / RATE)
    corners = np.lib.stride_tricks.sliding_window_view(hertz, 3)
    return np.array([np.interp(bins, at, [0, 2 / (at[2] - at[0]), 0]) for at in corners])


def log_mel(sound: NDArray[Any], bands: int) -> NDArray[Any]:
    """[bands, 3000], of up to 30 seconds."""
    padded = np.pad(np.pad(sound, (0, WINDOW - len(sound))), FRAME // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, FRAME)[:WINDOW:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(FRAME + 1)[:-1])) ** 2
    logs = np.log10(np.maximum(mel_filters(bands) @ power.T, 1e-10))
    return np.asarray((np.maximum(logs, logs.max() - 8) + 4) / 4, np.float32)


def transcribe(options: argparse.Namespace) -> None:
    sound = read_sound(options.sound)
    tokenizer = Tokenizer.from_buffer((options.folder / "tokenizer.json").read_bytes())
    bands = json.loads((options.folder / "config.json").read_bytes())["num_mel_bins"]
    request = {"num_beams": options.beams}
    if options.language:
        names = ["startoftranscript", options.language, "transcribe", "notimestamps"]
        prompt = [tokenizer.token_to_id(f"<|{name}|>") for name in names]
        if None in prompt:
            raise ValueError(f'the model has no language "{options.language}"; give a code, as en')
        request["decoder_input_ids"] = [prompt]
    model = rlxc.compile(options.folder, generate=True, weights=options.weights)
    for window in windows(sound):
        tokens = model.run(request | {"input_features": log_mel(window, bands)[None]})["tokens"]
        print(tokenizer.decode(tokens[0].tolist()).strip(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("sound", type=Path, help="WAV, FLAC, Ogg or MP3, of any rate")
    parser.add_argument("--language", help="as en or de; without it the model detects one")
    parser.add_argument("--beams", type=int, default=1, help="1 is greedy")
    parser.add_argument("--weights", default="f32", help="f32, f16, int8 or int4")
    try:
        transcribe(parser.parse_args())
    except (rlxc.Error, OSError, ValueError) as error:
        sys.exit(f"transcribe.py: {error}")
