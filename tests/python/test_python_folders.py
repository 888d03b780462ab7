"""rlxc.compile of a folder, and what its cache key covers."""

import json

import onnx
import pytest
from tiny_decoders import decoder, greedy
from tiny_exports import cases, inputs_of, tokens_of, unpack

import rlxc

PROMPT = [5, 17, 3, 60]


def test_an_encoder_decoder(tmp_path):
    case = cases(unpack("whisper", tmp_path))["batch, beam 5"]
    model = rlxc.compile(tmp_path, generate=True, no_native_code=True)
    assert model.run(inputs_of(case))["tokens"].tolist() == tokens_of(case)


def test_the_key_covers_each_file_that_is_read_or_would_be(tmp_path):
    def compiled():
        return rlxc.compile(tmp_path, generate=True, no_native_code=True)

    def tokens():
        return compiled().run({"input_ids": [PROMPT]})["tokens"][0].tolist()

    (graphs := tmp_path / "onnx").mkdir()
    onnx.save(decoder(), graphs / "model.onnx", save_as_external_data=True, location="data")
    expected = greedy(decoder(), PROMPT, 6)
    (tmp_path / "config.json").write_text(json.dumps({"max_new_tokens": 6}))
    assert tokens() == expected
    first = compiled().path.stat().st_ino
    (tmp_path / "notes.txt").touch()
    assert compiled().path.stat().st_ino == first

    for folder, count in ((tmp_path, 5), (tmp_path, 4), (graphs, 3)):
        (folder / "generation_config.json").write_text(json.dumps({"max_new_tokens": count}))
        assert tokens() == expected[:count]
    (graphs / "data").write_bytes(bytes((graphs / "data").stat().st_size))
    assert tokens() == [0, 0, 0] != expected[:3]
    onnx.save(decoder(), graphs / "decoder_model_merged.onnx")
    assert tokens() == expected[:3]


def test_no_file_of_the_folder_is_replaced(tmp_path):
    onnx.save(decoder(), tmp_path / "model.onnx")
    (tmp_path / "config.json").write_text("{}")
    for name in ("model.onnx", "config.json"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(rlxc.InputError):
            rlxc.compile(tmp_path, tmp_path / name, generate=True, no_native_code=True)
        assert (tmp_path / name).read_bytes() == before


def test_a_folder_needs_generate(tmp_path):
    with pytest.raises(IsADirectoryError, match="generate=True"):
        rlxc.compile(tmp_path)
