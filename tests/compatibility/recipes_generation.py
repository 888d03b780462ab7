"""What --generate makes of a decoder: a padded batch, a penalty, and rows that end apart."""

import numpy as np
from recipe import Recipe, recipe
from tiny_decoders import decoder, greedy

PROMPTS = [[5, 17, 3, 60, 21, 8, 44], [70, 2, 9]]
COUNT = 20
PENALTY = 1.3


def _generation(form):
    model = decoder(form)
    rows = [greedy(model, prompt, COUNT, PENALTY) for prompt in PROMPTS]
    end = rows[1][8]
    stops = [row.index(end) if end in row else COUNT - 1 for row in rows]
    assert stops[0] != stops[1]
    places = np.minimum(np.arange(max(stops) + 1), np.array(stops)[:, None])
    tokens = np.take_along_axis(np.array(rows), places, axis=1)
    ids = np.array([[0] * (len(PROMPTS[0]) - len(row)) + row for row in PROMPTS])
    inputs = {
        "input_ids": ids,
        "attention_mask": (ids > 0).astype(np.int64),
        "max_new_tokens": np.array(COUNT),
        "repetition_penalty": np.float32(PENALTY),
        "eos_token_ids": np.array([end]),
    }
    return Recipe(model, inputs, lambda _: {"tokens": tokens}, flags=["--generate"])


@recipe
def generation_with_spelled_attention():
    return _generation("plain")


@recipe
def generation_with_grouped_attention():
    return _generation("grouped")
