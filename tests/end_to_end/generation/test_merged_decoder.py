import numpy as np

from harness import normal


def test_first_step_takes_an_empty_encoder_cache(rlx):
    text = """g (float[encoder_sequence_length] states, bool[1] use_cache_branch,
        float[encoder_sequence_length] "past_key_values.0.encoder.key") => (float[] y) {
        y = If(use_cache_branch) <
            then_branch = cached () => (float[] a) { a = Abs("past_key_values.0.encoder.key") },
            else_branch = first () => (float[] b) { b = Neg(states) }>
    }"""
    steps = [
        {
            "states": normal(5),
            "use_cache_branch": np.array([length > 0]),
            "past_key_values.0.encoder.key": normal(length, seed=1),
        }
        for length in (0, 5)
    ]
    rlx.check(text, *steps)
