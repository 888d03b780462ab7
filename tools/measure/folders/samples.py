"""What the models read and hear. The Piper voice speaks it, so no recording is downloaded."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from models.cache import Array
from tools.measure.folders.exports import add_packages, by_optimum, cached

SENTENCES = [
    "The ferry left the harbor before dawn, carrying timber, letters and a crate of oranges.",
    "By noon the wind had turned, and the pilot chose the longer channel behind the islands.",
    "Nobody on board minded, because the cook had promised soup and the view was worth an hour.",
]
PASSAGE = " ".join(SENTENCES)
_PHONEMES = [
    "ðə fˈɛɹi lˈɛft ðə hˈɑːɹbɚ bᵻfˌoːɹ dˈɔːn, kˈæɹiɪŋ tˈɪmbɚ,"  # noqa: RUF001
    " lˈɛɾɚz ænd ɐ kɹˈeɪt ʌv ˈɔːɹɪndʒᵻz.",  # noqa: RUF001
    "baɪ nˈuːn ðə wˈɪnd hæd tˈɜːnd, ænd ðə pˈaɪlət tʃˈoʊz"  # noqa: RUF001
    " ðə lˈɔŋɡɚ tʃˈænəl bᵻhˌaɪnd ðɪ ˈaɪləndz.",  # noqa: RUF001
    "nˈoʊbɑːdi ˌɔn bˈoːɹd mˈaɪndᵻd, bɪkˈʌz ðə kˈʊk hæd pɹˈɑːmɪst sˈuːp"  # noqa: RUF001
    " ænd ðə vjˈuː wʌz wˈɜːθ ɐn ˈaʊɚ.",  # noqa: RUF001
]
_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def _speak(path: Path) -> None:
    import onnxruntime
    import soundfile

    from models.recipes.exporters import download

    voice = json.loads(download("rhasspy/piper-voices", f"{_VOICE}.json").read_bytes())
    session = onnxruntime.InferenceSession(download("rhasspy/piper-voices", _VOICE))
    rate, parts = voice["audio"]["sample_rate"], []
    for phonemes in _PHONEMES:
        ids = [voice["phoneme_id_map"][symbol][0] for symbol in "_".join(f"^{phonemes}$")]
        # Without noise the voice is repeatable.
        scales = np.array([0, 1, 0], np.float32)
        inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": scales}
        parts += [session.run(None, inputs)[0].ravel(), np.zeros(rate // 3, np.float32)]
    soundfile.write(path, np.concatenate(parts), rate)


def speech_file() -> Path:
    """PASSAGE, at the voice's own rate."""
    add_packages()
    return cached("passage.wav", _speak)


def features(*seconds: int) -> Array:
    """Whisper's input, with a row for each length of the speech's start."""
    path = speech_file()
    from examples import transcribe

    sound = transcribe.read_sound(path)
    return np.array([transcribe.log_mel(sound[: one * transcribe.RATE], 80) for one in seconds])


def tokenizer(name: str) -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(by_optimum(name) / "tokenizer.json"))


def encoded(name: str, texts: list[str], padding_side: str = "right") -> dict[str, Array]:
    encoder = tokenizer(name)
    encoder.enable_padding(direction=padding_side)
    rows = encoder.encode_batch(texts)
    return {
        "input_ids": np.array([row.ids for row in rows]),
        "attention_mask": np.array([row.attention_mask for row in rows]),
    }


def translations(texts: list[str]) -> dict[str, Array]:
    return encoded("t5-small", [f"translate English to German: {text}" for text in texts])


def questions(texts: list[str]) -> dict[str, Array]:
    turns = [f"<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n" for text in texts]
    return encoded("smollm2", turns, "left")
