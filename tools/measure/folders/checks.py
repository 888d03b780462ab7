"""Which check applies to which folder."""

from collections.abc import Collection
from pathlib import Path

from tools.measure.folders import encoder_decoders, example_runs, later_turn, tokens


def check_folder(
    name: str, parts: Collection[str], scratch: Path, threads: int, rounds: int
) -> bool:
    passed = True
    if "tokens" in parts:
        passed &= tokens.check(name, scratch, threads)
    if "examples" in parts:
        passed &= example_runs.check(name, scratch)
    if "speed" in parts and name in encoder_decoders.NAMES:
        passed &= encoder_decoders.check(name, scratch, rounds)
    elif "speed" in parts:
        passed &= later_turn.check(scratch, threads, rounds)
    return passed
