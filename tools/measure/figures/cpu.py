"""The sections that are measured on this machine."""

import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from models.registry import GROUPS
from tools.measure.array_programs import timing as array_programs
from tools.measure.compare import algebra as linear_algebra
from tools.measure.compare import machine, startup, timing
from tools.measure.compare.table import OURS, Row
from tools.measure.figures.page import Figures, FiguresError, number, table

THREADS = 2
_LANGUAGE_MODEL = "smollm2_with_past"


@dataclass(frozen=True)
class Effort:
    seconds: float  # For each engine and workload.
    rounds: int


def _figures(tables: str, peers: list[str], rounds: int, headline: str | None = None) -> Figures:
    conditions = f"{machine.versions(peers)}; {rounds} rounds"
    return Figures(tables, machine.processor(), conditions, headline)


def _rows(group: str, settings: timing.Settings) -> list[list[Row]]:
    """On one thread, and on several."""
    tables = timing.compare(GROUPS[group], [1, THREADS], settings)
    if failures := sorted({name for results in tables for name in results.failures}):
        raise FiguresError(f"these workloads failed: {', '.join(failures)}")
    return [results.rows for results in tables]


def _ratios(rows: list[Row]) -> list[float]:
    ratios = [ratio for row in rows if (ratio := row.ratio()) is not None]
    if len(ratios) < len(rows):
        raise FiguresError("a workload ran on no other engine")
    return ratios


def _beside_peers(group: str, peers: list[str], effort: Effort, kind: str | None = None) -> Figures:
    """With `kind`, which names the workloads, there is a headline too."""
    settings = timing.Settings(peers, effort.seconds, effort.rounds)
    alone, shared = _rows(group, settings)
    titles = ["Workload", OURS, *(machine.TITLES[peer] for peer in peers), "Ratio", "Of the limit"]
    titles += [f"{OURS}, {THREADS} threads", f"Ratio, {THREADS} threads"]
    rows = [
        [
            f"`{one.name}`",
            *one.times(peers, number),
            number(one.ratio()),
            one.share_of_limit(),
            number(many.milliseconds[OURS]),
            number(many.ratio()),
        ]
        for one, many in zip(alone, shared, strict=True)
    ]
    ratios = _ratios(alone)
    mean, shared_mean = map(statistics.geometric_mean, (ratios, _ratios(shared)))
    summary = (
        f"Geometric mean of the ratios: {mean:.2f} on 1 thread, {shared_mean:.2f} on {THREADS}."
    )
    headline = kind and (
        f"On one core, {len(ratios)} {kind} run {mean:.2f} times as fast"
        f" (geometric mean; from {min(ratios):.2f} to {max(ratios):.2f})."
    )
    return _figures(f"{table(titles, rows)}\n\n{summary}", peers, effort.rounds, headline)


def networks(effort: Effort) -> Figures:
    kind = "vision, text and recurrent models"
    return _beside_peers("models", ["onnxruntime", "openvino"], effort, kind)


def published(effort: Effort) -> Figures:
    return _beside_peers("published", ["onnxruntime", "openvino"], effort)


def loops(effort: Effort) -> Figures:
    kind = "loops and reductions"
    return _beside_peers("loops", ["onnxruntime", "openvino", "jax"], effort, kind)


def programs(effort: Effort) -> Figures:
    settings = array_programs.Settings(
        array_programs.EXAMPLES, False, effort.seconds, effort.rounds
    )
    results = array_programs.measure([], settings)
    rows = [
        [f"`{result.name}`", *map(number, (result.ours, result.theirs, result.ratio))]
        for result in results
    ]
    ratios = [result.ratio for result in results]
    mean = statistics.geometric_mean(ratios)
    headline = (
        f"On one core, {len(ratios)} array programs from JAX run {mean:.2f} times as fast as on XLA"
        f" (geometric mean; from {min(ratios):.2f} to {max(ratios):.2f})."
    )
    tables = table(["Program", OURS, "XLA", "Ratio"], rows)
    summary = f"Geometric mean of the ratios: {mean:.2f}."
    return _figures(f"{tables}\n\n{summary}", ["jax"], effort.rounds, headline)


def start(effort: Effort) -> Figures:
    starts = {name: startup.measure(name, THREADS, effort.rounds) for name in GROUPS["models"]}
    titles = ["Model", "rlx ms", "ONNX Runtime ms", "Ratio", "rlx MiB", "ONNX Runtime MiB"]
    rows = [
        [
            f"`{name}`",
            number(ours.milliseconds),
            number(theirs.milliseconds),
            number(theirs.milliseconds / ours.milliseconds),
            f"{ours.mebibytes:.0f}",
            f"{theirs.mebibytes:.0f}",
        ]
        for name, (ours, theirs) in starts.items()
    ]
    ours, theirs = starts["resnet50"]
    headline = (
        f"On {THREADS} cores, ResNet-50 gives its first answer {ours.milliseconds:.0f} ms after the"
        f" process starts. ONNX Runtime's load and first run take {theirs.milliseconds:.0f} ms."
    )
    return _figures(table(titles, rows), ["onnxruntime"], effort.rounds, headline)


def quantized(effort: Effort) -> Figures:
    return _beside_peers("int8", ["onnxruntime", "openvino"], effort)


def algebra(effort: Effort) -> Figures:
    rows = [
        [
            result.name,
            number(result.ours),
            number(result.theirs / result.ours),
            f"{result.least / result.ours:.0%}" if result.least else "",
        ]
        for result in linear_algebra.measure(effort.seconds, effort.rounds)
    ]
    titles = ["Workload", OURS, "Ratio", "Of the limit"]
    return _figures(table(titles, rows), ["numpy", "scipy"], effort.rounds)


def generation(effort: Effort) -> Figures:
    # Only this section and those after it need the Python package.
    from tools.measure.compare import generation as measures
    from tools.measure.compare import language_model, llama_cpp_peer, weight_formats

    with tempfile.TemporaryDirectory() as scratch:
        subject = language_model.Subject(_LANGUAGE_MODEL, Path(scratch), threads=1)
        speeds = measures.measure_speed(subject, measures.FORMATS, effort.rounds)
        formats = weight_formats.measure(subject, measures.FORMATS, effort.rounds)
    times = table(
        ["`--weights`", "Short context", "Share of bandwidth", "1,000 tokens", "Ratio"],
        [
            [
                f"`{name}`",
                number(speed.short),
                f"{speeds.bandwidth_share(name):.0%}",
                number(speed.long),
                number(speeds.peer / speed.long),
            ]
            for name, speed in speeds.ours.items()
        ],
    )
    summary = (
        f"ONNX Runtime, in float32 at 1,000 tokens: {number(speeds.peer)}."
        f" The memory reads {speeds.bytes_per_second / 1e9:.0f} GB/s."
    )
    rates = table(
        ["Weights", "MB", "Perplexity", "Prompt", "One row", f"{weight_formats.BATCH} rows"],
        [
            [
                f"`{name}`" if name in measures.FORMATS else f"llama.cpp's {name}",
                f"{row.weight_bytes / 1e6:.0f}",
                f"{row.perplexity:.2f}",
                *(number(rate) if rate else "" for rate in (row.prompt, row.alone, row.batch)),
            ]
            for name, row in formats.items()
        ],
    )
    caption = (
        f"Tokens a second, for a prompt of {weight_formats.PROMPT_TOKENS} and at a short context,"
        f" beside {llama_cpp_peer.version()}:"
    )
    return _figures("\n\n".join([times, summary, caption, rates]), ["onnxruntime"], effort.rounds)


def folders(effort: Effort) -> Figures:
    from tools.measure.folders import encoder_decoders, later_turn

    with tempfile.TemporaryDirectory() as scratch:
        turn = later_turn.measure(Path(scratch), 1, effort.rounds)
        timings = [
            timing
            for name in encoder_decoders.NAMES
            for timing in encoder_decoders.measure(name, Path(scratch), effort.rounds)
        ]
    rows = [
        [
            f"{one.name}, `{one.weights}`, {one.search}",
            *map(number, (1e3 * one.ours, 1e3 * one.peer, one.peer / one.ours)),
        ]
        for one in timings
    ]
    summary = (
        f"SmolLM2's first token, after {later_turn.HISTORY_TOKENS} tokens of history and"
        f" {later_turn.TURN_TOKENS} new ones: {number(1e3 * turn.ours)}."
        f" onnxruntime-genai: {number(1e3 * turn.peer)}."
        f" A fresh session: {number(1e3 * turn.fresh)}."
    )
    tables = f"{table(['Workload', OURS, 'CTranslate2', 'Ratio'], rows)}\n\n{summary}"
    return _figures(tables, ["ctranslate2", "onnxruntime-genai"], effort.rounds)


def python(_effort: Effort) -> Figures:
    from tools.measure import call_cost

    rows = [[f"`{name}`", number(time)] for name, time in call_cost.measure().items()]
    return _figures(table(["Call", "Microseconds"], rows), ["onnxruntime"], call_cost.ROUNDS)


SECTIONS: dict[str, Callable[[Effort], Figures]] = {
    section.__name__: section
    for section in (
        networks,
        published,
        loops,
        programs,
        start,
        quantized,
        algebra,
        generation,
        folders,
        python,
    )
}
