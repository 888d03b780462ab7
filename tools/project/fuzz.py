"""Runs the libFuzzer targets of tests/fuzz, starting from the test cases."""

from __future__ import annotations

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build-fuzz"
CASES = sorted((ROOT / "tests" / "cases").glob("*/model.onnxtxt"))


def seed_plans(corpus: Path) -> None:
    for model in CASES:
        for level in ("-O0", "-O1"):
            plan = corpus / f"{model.parent.name}{level}.plan"
            command = [ROOT / "build" / "bin" / "rlxc", model, "-o", plan, level]
            subprocess.run([str(part) for part in command], capture_output=True, check=True)


def seed_arrays(corpus: Path) -> None:
    values = np.arange(6, dtype=">f4").reshape(2, 3)
    np.save(corpus / "plain.npy", np.asfortranarray(values))
    np.savez_compressed(corpus / "compressed.npz", x=values, y=values > 2)
    for model in CASES:
        shutil.copy(model.with_name("0.inputs.npz"), corpus / f"{model.parent.name}.npz")


def seed_models(corpus: Path) -> None:
    for model in CASES:
        shutil.copy(model, corpus / f"{model.parent.name}.onnxtxt")
        parsed = onnx.parser.parse_model(model.read_text(encoding="utf-8"))
        onnx.save(parsed, corpus / f"{model.parent.name}.onnx")


def seed_programs(corpus: Path) -> None:
    for program in (ROOT / "tests" / "end_to_end" / "stablehlo" / "programs").glob("*.mlir"):
        shutil.copy(program, corpus)


SEEDERS = {
    "plan": seed_plans,
    "array": seed_arrays,
    "model": seed_models,
    "stablehlo": seed_programs,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev fuzz", description=__doc__)
    parser.add_argument("target", choices=SEEDERS)
    parser.add_argument("--seconds", type=int, default=600)
    options = parser.parse_args()

    program = f"{options.target}_fuzzer"
    if not (BUILD / "build.ninja").exists():
        subprocess.run(["cmake", "--preset", "fuzz"], cwd=ROOT, check=True)
    subprocess.run(["ninja", "-C", str(BUILD), program], check=True)
    corpus = BUILD / "corpus" / options.target
    corpus.mkdir(parents=True, exist_ok=True)
    SEEDERS[options.target](corpus)
    flags = [f"-max_total_time={options.seconds}", f"-artifact_prefix={BUILD}/"]
    return subprocess.call([str(BUILD / "tests" / program), str(corpus), *flags])


if __name__ == "__main__":
    sys.exit(main())
