"""Optimum's exports of tiny seeded models give the tokens that `transformers` gave."""

import itertools

import numpy as np
import pytest
from tiny_exports import ENCODER_DECODERS, assert_tokens, cases, change, unpack

NAMES = ["llama", *ENCODER_DECODERS]


def unchanged(folder):
    return [case for case in cases(folder).values() if not case["changes"]]


@pytest.mark.parametrize("flags", [(), ("-O0",)])
@pytest.mark.parametrize("name", NAMES)
def test_greedy_and_beam_tokens(rlx, name, flags):
    folder = unpack(name, rlx.folder / name)
    assert len(unchanged(folder)) >= 10
    assert_tokens(rlx.compile(folder, "--generate", *flags), *unchanged(folder))


@pytest.mark.parametrize("name", ENCODER_DECODERS)
def test_two_decoders_stand_for_the_merged_one(rlx, name):
    folder = unpack(name, rlx.folder / name)
    (folder / "decoder_model_merged.onnx").unlink()
    assert_tokens(rlx.compile(folder, "--generate", "--no-native-code"), *unchanged(folder))


@pytest.mark.parametrize("name", NAMES)
def test_each_setting_acts_as_in_transformers(rlx, name):
    folder = unpack(name, rlx.folder / name)
    file = folder / "generation_config.json"
    original = file.read_text()
    changed = [case for case in cases(folder).values() if case["changes"]]
    assert changed
    for changes, group in itertools.groupby(changed, lambda case: case["changes"]):
        file.write_text(original)
        change(file, **changes)
        assert_tokens(rlx.compile(folder, "--generate", "--no-native-code"), *group)


def test_an_encoder_that_counts_positions_takes_padding_on_either_side(rlx):
    plan = rlx.compile(unpack("bart", rlx.folder / "bart"), "--generate", "--no-native-code")
    text = [5, 17, 3, 30, 21, 8]
    ids = np.array([[*text, -1, -1, -1], [-1, -1, -1, *text], [-1, *text, -1, -1]])
    alone = plan.run({"input_ids": np.array([text])})["tokens"].tolist()
    padded = plan.run({"input_ids": ids, "attention_mask": (ids >= 0).astype(np.int64)})
    assert padded["tokens"].tolist() == alone * 3
    message = plan.run_error({"input_ids": np.full((1, 65), 5)})
    assert "it has 65 tokens, and the encoder has 64 positions" in message
