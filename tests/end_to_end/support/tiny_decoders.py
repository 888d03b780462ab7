"""Seeded two-layer decoders in the forms that Optimum exports, and generation in NumPy."""

import numpy as np
import onnxruntime

from harness import normal, parse

VOCABULARY = 83
POSITIONS = 48
HEADS = 2
DEPTH = 16
WIDTH = HEADS * DEPTH
CACHES = [f"{layer}.{part}" for layer in range(2) for part in ("key", "value")]


def _weights():
    weights = {"table": normal(VOCABULARY, WIDTH) / 2, "places": normal(POSITIONS, WIDTH)}
    # Exporters write a tied matrix again, transposed.
    weights["head"] = weights["table"].T.copy()
    for seed, name in enumerate(f"{part}{layer}" for layer in range(2) for part in "qkvo"):
        weights[name] = normal(WIDTH, WIDTH, seed=seed) * np.float32(0.5)
    angles = np.arange(POSITIONS)[:, None] * 0.5 ** np.arange(DEPTH // 2)
    weights |= {"cosines": np.cos(angles, dtype="f"), "sines": np.sin(angles, dtype="f")}
    integers = {"zero": 0, "one": 1, "first": [0], "second": [1], "third": [2], "middle": [1, 2]}
    integers |= {"split": [0, 0, HEADS, DEPTH], "joined": [0, 0, WIDTH]}
    integers |= {"inner": [1, 2, 3], "everything": [-1]}
    floats = {"scale": DEPTH**-0.5, "lowest": np.finfo("f").min, "none": 0, "gain": np.ones(WIDTH)}
    weights |= {name: np.array(value, np.int64) for name, value in integers.items()}
    return weights | {name: np.array(value, np.float32) for name, value in floats.items()}


def _spelled_attention(n, pasts, presents):
    appended = [
        f"{present} = Concat<axis=2>({past}, {new})" if past else f"{present} = Identity({new})"
        for past, present, new in zip(pasts, presents, (f"kh{n}", f"vh{n}"), strict=True)
    ]
    heads = [
        f"{p}s{n} = Reshape({p}p{n}, split) {p}h{n} = Transpose<perm=[0,2,1,3]>({p}s{n})"
        for p in "qkv"
    ]
    return f"""{" ".join(heads + appended)}
        kt{n} = Transpose<perm=[0,1,3,2]>({presents[0]}) dots{n} = MatMul(qh{n}, kt{n})
        scaled{n} = Mul(dots{n}, scale) masked{n} = Add(scaled{n}, bias)
        shares{n} = Softmax(masked{n}) mixed{n} = MatMul(shares{n}, {presents[1]})
        turned{n} = Transpose<perm=[0,2,1,3]>(mixed{n}) a{n} = Reshape(turned{n}, joined)"""


def _grouped_attention(n, pasts, presents):
    return f"""a{n}, {", ".join(presents)} = com.microsoft.GroupQueryAttention
        <num_heads={HEADS}, kv_num_heads={HEADS}, do_rotary=1>
        (qp{n}, kp{n}, vp{n}, {", ".join(pasts)}, lasts, total32, cosines, sines)"""


# They make the second layer's keys depend on the whole text.
_SPOILERS = {
    "stretched": """ twelve = Constant<value_int=12>() is_long = Greater(total, twelve)
        short = Gather(places, zero) long = Gather(places, one) term = Where(is_long, long, short)
        spoiled = Add(x1, term)""",
    "quantizing": """ codes, step, middle_code = DynamicQuantizeLinear(x1)
        spoiled = DequantizeLinear(codes, step, middle_code)""",
}


def _body(form, outputs, uses_past=True):
    """The nodes that give `outputs`: the logits, then the caches."""
    nodes = """
        ids_shape = Shape(input_ids) count = Gather(ids_shape, one)
        mask_shape = Shape(attention_mask) total = Gather(mask_shape, one)
        start = Sub(total, count) queries = Range(start, total, one) keys = Range(zero, total, one)
        column = Unsqueeze(queries, second) causal = LessOrEqual(keys, column)
        flags = Cast<to=9>(attention_mask)"""
    if form == "indexed":
        nodes += """ batch = Gather(ids_shape, zero) rows = Range(zero, batch, one)
            tall = Unsqueeze(rows, inner) starts = Mul(tall, total) at = Add(keys, starts)
            flat = Reshape(flags, everything) real = Gather(flat, at)"""
    else:
        nodes += " real = Unsqueeze(flags, middle)"
    nodes += """ seen = And(causal, real) bias = Where(seen, none, lowest)
        words = Gather(table, input_ids)"""
    is_grouped = form in ("grouped", "borrowing")
    if is_grouped:
        nodes += """ x0 = Identity(words) total32 = Cast<to=6>(total)
            lengths = ReduceSum<keepdims=0>(attention_mask, second) ends = Sub(lengths, one)
            lasts = Cast<to=6>(ends)"""
    elif form == "counting":
        nodes += """ counts = CumSum(attention_mask, one) so_far = Sub(counts, attention_mask)
            from = Unsqueeze(start, first) to = Unsqueeze(total, first)
            own = Slice(so_far, from, to, second)
            placed = Gather(places, own) x0 = Add(words, placed)"""
    elif form == "sliced":
        nodes += """ from = Unsqueeze(start, first) to = Unsqueeze(total, first)
            placed = Slice(places, from, to) x0 = Add(words, placed)"""
    elif form == "angles":
        nodes += """ steps = Cast<to=1>(column) rates = Gather(places, zero)
            angles = Mul(steps, rates) placed = Sin(angles) x0 = Add(words, placed)"""
    else:
        indices = "queries" if form == "no_positions" else "position_ids"
        nodes += f" placed = Gather(places, {indices}) x0 = Add(words, placed)"
    attention = _grouped_attention if is_grouped else _spelled_attention
    for n in range(2):
        pasts = [f'"past_key_values.{name}"' * uses_past for name in CACHES[2 * n : 2 * n + 2]]
        nodes += _SPOILERS.get(form, "") if n == 1 else ""
        source = "spoiled" if n == 1 and form in _SPOILERS else f"x{n}"
        nodes += f" n{n} = LayerNormalization({source}, gain) "
        nodes += " ".join(f"{p}p{n} = MatMul(n{n}, {p}{n})" for p in "qkv")
        nodes += f""" {attention(n, pasts, outputs[1 + 2 * n : 3 + 2 * n])}
            out{n} = MatMul(a{n}, o{n}) x{n + 1} = Add(x{n}, out{n})"""
    if form == "borrowing":
        nodes += f""" n2 = LayerNormalization(x2, gain) qp2 = MatMul(n2, q0)
            kp2 = Slice(qp2, first, first, second) vp2 = Identity(kp2)
            {_grouped_attention(2, outputs[1:3], ["unused_keys", "unused_values"])}
            x3 = Add(x2, a2)"""
    hidden = "x3" if form == "borrowing" else "x2"
    return f"{nodes} last = LayerNormalization({hidden}, gain) {outputs[0]} = MatMul(last, head)"


def decoder(form="plain", extra_inputs="", is_watched=False):
    """`form` is plain, merged (with use_cache_branch), indexed (which gathers its mask), grouped or
    borrowing (whose last layer reads the first one's cache). These have no position_ids either:
    no_positions, sliced and angles, which count the padding, and counting, which doesn't. The
    keys of stretched and quantizing depend on the whole text. A watched one shows `input_ids` to
    the hook "read".
    """
    inputs = ["int64[batch_size, sequence_length] input_ids"]
    inputs.append("int64[batch_size, total_length] attention_mask")
    if form in ("plain", "merged", "indexed", *_SPOILERS):
        inputs.append("int64[batch_size, sequence_length] position_ids")
    cache = f"float[batch_size, {HEADS}, past_length, {DEPTH}]"
    inputs += [f'{cache} "past_key_values.{name}"' for name in CACHES]
    outputs = ["logits", *(f'"present.{name}"' for name in CACHES)]
    nodes = _body(form, outputs)
    if form == "merged":
        inputs.append("bool[1] use_cache_branch")
        inner = [f"result{index}" for index in range(len(outputs))]
        declared = ", ".join(f"float[] {name}" for name in inner)
        nodes = f"""{", ".join(outputs)} = If(use_cache_branch) <
            then_branch = cached () => ({declared}) {{ {_body(form, inner)} }},
            else_branch = fresh () => ({declared}) {{ {_body(form, inner, uses_past=False)} }}>"""
    if is_watched:
        nodes += ' shown, goes_on = ai.rlx.Hook<name="read">(input_ids)'
    results = ", ".join(f"float[] {name}" for name in outputs)
    text = f"decoder ({', '.join(inputs)}{extra_inputs}) => ({results}) {{ {nodes} }}"
    return parse(text, **_weights())


def next_logits(model):
    """A function from a text to the logits after it, by ONNX Runtime reading the whole text."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    empty = np.zeros((1, HEADS, 0, DEPTH), np.float32)

    def after(tokens):
        offered = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(len(tokens))[None],
            "use_cache_branch": np.array([False]),
        }
        inputs = {entry.name: offered.get(entry.name, empty) for entry in session.get_inputs()}
        return session.run(["logits"], inputs)[0][0, -1]

    return after


def penalize(scores, tokens, penalty):
    seen = scores[tokens]
    scores[tokens] = np.where(seen < 0, seen * penalty, seen / penalty)
    return scores


def greedy(model, prompt, count, penalty=1.0):
    after = next_logits(model)
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(penalize(after(tokens), tokens, penalty).argmax()))
    return tokens[len(prompt) :]


def request(prompts, count, **options):
    """The inputs of a generating plan."""
    width = max(map(len, prompts))
    inputs = {"input_ids": np.array([[-7] * (width - len(row)) + row for row in prompts])}
    if len(prompts) > 1:
        inputs["attention_mask"] = (inputs["input_ids"] >= 0).astype(np.int64)
    for name, value in options.items():
        array = np.array(value)
        inputs[name] = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
    return inputs | {"max_new_tokens": np.array(count)}
