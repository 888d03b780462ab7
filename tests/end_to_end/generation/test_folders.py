"""What `rlxc FOLDER --generate` reads, refuses and leaves alone."""

import json
import shutil

import numpy as np
import onnx
import pytest
from tiny_decoders import DEPTH, decoder, greedy
from tiny_exports import assert_tokens, cases, change, inputs_of, tokens_of, unpack

QUICK = ("--generate", "--no-native-code")
SETTINGS = "generation_config.json"
PROMPT = [5, 17, 3, 60]


@pytest.fixture
def llama(rlx):
    return unpack("llama", rlx.folder / "llama")


@pytest.fixture
def small(rlx):
    """It compiles more quickly than an export."""
    (folder := rlx.folder / "small").mkdir()
    onnx.save(decoder(), folder / "model.onnx")
    (folder / SETTINGS).write_text("{}")
    return folder


def drawn(plan, *flags, **inputs):
    arrays = {name: np.array(value) for name, value in inputs.items()}
    return plan.run({"input_ids": np.array([PROMPT])} | arrays, *flags)["tokens"][0].tolist()


def built_for_genai(folder, **search):
    """As onnxruntime-genai's builder writes it: the caches' shapes don't give a head's size."""
    model = decoder("grouped")
    for value in model.graph.input:
        if value.name.startswith("past"):
            value.type.tensor_type.shape.dim[3].dim_param = "kv_cache_dim"
    folder.mkdir()
    onnx.save(model, folder / "built.onnx", save_as_external_data=True, location="built.onnx.data")
    settings = {"decoder": {"filename": "built.onnx", "head_size": DEPTH}}
    (folder / "genai_config.json").write_text(json.dumps({"model": settings, "search": search}))
    return folder


def test_a_hubs_snapshot_has_its_graphs_in_onnx_and_links_to_blobs(rlx, llama):
    blobs, snapshot = rlx.folder / "blobs", rlx.folder / "snapshots" / "main"
    (snapshot / "onnx").mkdir(parents=True)
    blobs.mkdir()
    model = onnx.load(llama / "model.onnx")
    onnx.save(model, llama / "model.onnx", save_as_external_data=True, location="model.onnx_data")
    names = ["config.json", SETTINGS, "onnx/model.onnx", "onnx/model.onnx_data"]
    for index, name in enumerate(names):
        blob = (llama / name.removeprefix("onnx/")).rename(blobs / str(index))
        (snapshot / name).symlink_to(blob)
    (snapshot / "onnx" / "model_quantized.onnx").write_text("not the one")
    plan = rlx.compile(snapshot, *QUICK, "--manifest", "list")
    assert_tokens(plan, cases(llama)["batch, greedy"])
    assert sorted(json.loads((rlx.folder / "list").read_text())["data_files_read"]) == names
    for name in names:
        before = (snapshot / name).read_bytes()
        message = rlx.call("rlxc", snapshot, "--generate", "-o", snapshot / name, status=1).stderr
        assert "would overwrite the input" in message
        assert (snapshot / name).read_bytes() == before


def test_a_lone_file_reads_no_configuration(rlx, llama):
    case = cases(llama)["one, greedy"]
    plan = rlx.compile(llama / "model.onnx", *QUICK)
    (row,) = plan.run(inputs_of(case))["tokens"].tolist()
    (ended,) = tokens_of(case)
    assert len(row) > len(ended) and row[: len(ended)] == ended
    assert "max_new_tokens" in plan.run_error({"input_ids": inputs_of(case)["input_ids"]})


@pytest.mark.parametrize("generated", [None, {"_from_model_config": True}])
def test_older_models_keep_their_settings_in_config_json(rlx, generated):
    folder = unpack("bart", rlx.folder / "bart")
    idle = {"top_k": 50, "typical_p": 1.0, "num_beam_groups": 1, "bad_words_ids": None}
    change(folder / "config.json", **json.loads((folder / SETTINGS).read_text()), **idle)
    (folder / SETTINGS).unlink()
    if generated:
        (folder / SETTINGS).write_text(json.dumps(generated))
    assert_tokens(rlx.compile(folder, *QUICK), cases(folder)["batch, defaults"])


def test_a_generation_config_of_its_own_takes_the_place_of_config_json(rlx, small):
    expected = greedy(decoder(), PROMPT, 8)
    (small / "config.json").write_text(json.dumps({"eos_token_id": expected[0], "max_time": 1}))
    assert drawn(rlx.compile(small, *QUICK), max_new_tokens=8) == expected


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ({}, 30 - len(PROMPT)),
        ({"max_length": 20}, 30 - len(PROMPT)),
        ({"max_length": 9}, 9 - len(PROMPT)),
        ({"max_length": 9, "max_new_tokens": 7.0}, 7),
    ],
)
def test_lengths_are_only_defaults(rlx, small, settings, count):
    change(small / SETTINGS, **settings)
    plan = rlx.compile(small, *QUICK, "--max-length", 30)
    expected = greedy(decoder(), PROMPT, 30)
    assert drawn(plan) == expected[:count]
    assert drawn(plan, max_new_tokens=22) == expected[:22]


@pytest.mark.parametrize(
    ("settings", "meant"),
    [
        ({"do_sample": False, "temperature": 9, "top_k": 9, "typical_p": 0.5}, {}),
        ({"do_sample": True, "temperature": 9}, {"temperature": 9.0, "top_k": 50}),
        ({"do_sample": True, "temperature": 9, "top_k": None}, {"temperature": 9.0}),
        (
            {"do_sample": True, "top_k": 20, "top_p": 0.99, "min_p": 0.02},
            {"temperature": 1.0, "top_k": 20, "top_p": 0.99, "min_p": 0.02},
        ),
    ],
)
def test_sampling_defaults(rlx, small, settings, meant):
    change(small / SETTINGS, **settings)
    given = {name: np.float32(one) if type(one) is float else one for name, one in meant.items()}
    alone = rlx.compile(small / "model.onnx", *QUICK)
    expected = drawn(alone, max_new_tokens=40, **given)
    assert (expected == greedy(decoder(), PROMPT, 40)) == (not meant)
    assert drawn(rlx.compile(small, *QUICK), max_new_tokens=40) == expected


def test_bad_words_of_one_token_are_suppressed_unless_they_end_the_text(rlx, small):
    first = greedy(decoder(), PROMPT, 1)
    change(small / SETTINGS, bad_words_ids=[first])
    assert first[0] not in drawn(rlx.compile(small, *QUICK))
    change(small / SETTINGS, eos_token_id=first[0])
    assert drawn(rlx.compile(small, *QUICK)) == first


def test_whispers_language_may_be_given_by_its_name(rlx):
    folder = unpack("whisper", rlx.folder / "whisper")
    change(folder / SETTINGS, language="French", task="translate")
    assert_tokens(rlx.compile(folder, *QUICK), cases(folder)["language and task, beam 1"])


def test_the_builders_folder_needs_no_dim(rlx):
    expected = greedy(decoder("grouped"), PROMPT, 8)
    folder = built_for_genai(rlx.folder / "built", max_length=12, do_sample=False, top_k=50)
    assert drawn(rlx.compile(folder, *QUICK)) == expected
    assert "--dim kv_cache_dim=N" in rlx.compile_error(folder / "built.onnx", "--generate")
    file = folder / "genai_config.json"
    change(file, model=json.loads(file.read_text())["model"] | {"eos_token_id": [expected[0]]})
    assert drawn(rlx.compile(folder, *QUICK)) == expected[:1]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ({}, 'must name the decoder\'s "filename"'),
        ({"decoder": {"filename": "../small/model.onnx"}}, "inside the folder"),
        ({"decoder": {"filename": "other.onnx"}}, "other.onnx is missing"),
        ({"encoder": {}}, '"encoder" is a second graph'),
    ],
)
def test_what_the_builders_folder_lacks(rlx, small, model, cause):
    (small / "genai_config.json").write_text(json.dumps({"model": model}))
    assert cause in rlx.compile_error(small, "--generate")


@pytest.mark.parametrize(
    "settings",
    [
        {"bad_words_ids": [[3, 4]]},
        {"bad_words_ids": [[3]], "forced_bos_token_id": 3},
        {"encoder_no_repeat_ngram_size": 3},
        {"exponential_decay_length_penalty": [5, 1.1]},
        {"forced_decoder_ids": [[1, 4]]},
        {"num_beam_groups": 2},
        {"num_return_sequences": 2},
        {"penalty_alpha": 0.6},
        {"return_timestamps": True},
        {"sequence_bias": [[[3], -1.0]]},
        {"stop_strings": ["\n"]},
        {"typical_p": 0.5, "do_sample": True},
        {"do_sample": True, "num_beams": 2},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_a_setting_that_no_plan_follows_is_refused(rlx, small, settings):
    change(small / SETTINGS, **settings)
    message = rlx.compile_error(small, "--generate")
    assert f'{SETTINGS}: "{next(iter(settings))}" changes the tokens' in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b'{"eos_token_id": ', "is not valid JSON"),
        (b'{"top_k": 1,\n}', "line 2"),
        (b"[" * 200_000, "is not valid JSON"),
        (b'{"max_time": ' + b"[" * 200_000 + b"]" * 200_000 + b"}", '"max_time"'),
        (b" " * (17 << 20), "more than 16 MiB"),
        (b"[]", "must hold a JSON object"),
        ("{}".encode("utf-16"), "save it as UTF-8"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b'{"eos_token_id": "2"}', '"eos_token_id" must be a token\'s number'),
        (b'{"suppress_tokens": [[1]]}', '"suppress_tokens" must be'),
        (b'{"num_beams": 0}', '"num_beams" must be at least 1, not 0'),
        (b'{"min_length": 2.5}', '"min_length" must be an integer'),
        (b'{"max_length": 1e30}', "too large"),
        (b'{"do_sample": "false"}', '"do_sample" must be true or false'),
        (b'{"do_sample": true, "top_p": 2}', '"top_p" must be at most 1'),
        (b'{"repetition_penalty": 0}', "must be above 0"),
        (b'{"early_stopping": "soon"}', 'true, false or "never"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_configuration_is_named(rlx, small, content, cause):
    (small / SETTINGS).write_bytes(content)
    message = rlx.compile_error(small, "--generate")
    assert SETTINGS in message and cause in message and len(message) < 500


def test_a_configuration_as_windows_saves_it(rlx, small):
    (small / SETTINGS).write_bytes(b'\xef\xbb\xbf{\r\n  "max_new_tokens": 3\r\n}\r\n')
    assert drawn(rlx.compile(small, *QUICK)) == greedy(decoder(), PROMPT, 3)


def test_what_a_folder_lacks(rlx):
    folder = unpack("whisper", rlx.folder / "whisper")
    assert "give --generate" in rlx.compile_error(folder)
    change(folder / SETTINGS, language="Elvish")
    assert '"language" needs "<|elvish|>"' in rlx.compile_error(folder, "--generate")
    for removed, cause in (
        ("encoder_model.onnx", "encoder_model.onnx is missing"),
        ("*.json", "no generation_config.json or config.json"),
        ("decoder_*_*.onnx", "decoder_with_past_model.onnx is missing"),
        ("decoder_model.onnx", "optimum-cli export onnx"),
    ):
        for file in folder.glob(removed):
            file.unlink()
        assert cause in rlx.compile_error(folder, "--generate")


def test_an_error_names_the_graph(rlx):
    folder = unpack("t5", rlx.folder / "t5")
    for name in ("encoder_model.onnx", "decoder_model_merged.onnx"):
        broken = shutil.copytree(folder, rlx.new_path(""))
        (broken / name).write_bytes((folder / name).read_bytes()[:1000])
        assert name in rlx.compile_error(broken, "--generate")
