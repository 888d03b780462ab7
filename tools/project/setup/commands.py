"""The commands of `tools/dev`. The first line of each one's docstring is its help."""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tools.project.setup import environment
from tools.project.setup.environment import PYTHON, ROOT

# Between them these reach every family of kernels. The whole suite is too slow under qemu.
_EMULATED_TOPICS = (
    "cases",
    "demo_models",
    "attention",
    "control_flow",
    "convolution",
    "elementwise_operators",
    "indexing",
    "integer_kernels",
    "linear_algebra",
    "matmul",
    "ml_operators",
    "ordering",
    "random_graphs",
    "random_kernels",
    "native_functions",
    "random",
    "reduction",
    "signal",
    "weights",
)


def _run(*command: str | Path) -> None:
    subprocess.run(command, cwd=ROOT, check=True)


def _jobs() -> str:
    return str(len(os.sched_getaffinity(0)))


def _build(preset: str, folder: str, targets: list[str]) -> None:
    if not (ROOT / folder / "build.ninja").exists():
        _run("cmake", "--preset", preset, "-G", "Ninja")
    _run("ninja", "-C", folder, "-j", _jobs(), *targets)


def _build_programs() -> None:
    _build("release", "build", ["rlxc", "rlx-run", "rlx-bench", "rlx-inspect", "rlx"])


def _build_python() -> None:
    _build_programs()
    _build("release", "build", ["rlx_python"])


def _test(preset: str, folder: str, pytest_arguments: list[str]) -> None:
    _build(preset, folder, [])
    if not pytest_arguments:
        _run(
            "ctest", "--test-dir", folder, "--output-on-failure", "--no-tests=error", "-j", _jobs()
        )
    os.environ["RLX_BIN"] = str(ROOT / folder / "bin")
    _run(PYTHON, "-m", "pytest", "-n", _jobs(), *pytest_arguments)


def build(arguments: list[str]) -> None:
    """[TARGET...]: build the programs into build/bin and the library into build/lib"""
    _build("release", "build", arguments)


def test(arguments: list[str]) -> None:
    """[PYTEST ARGUMENTS]: build and run the tests; with arguments, only pytest"""
    _test("release", "build", arguments)


def sanitize(arguments: list[str]) -> None:
    """[PYTEST ARGUMENTS]: the same under ASan and UBSan, in build-sanitize/"""
    _test("sanitize", "build-sanitize", arguments)


def sanitize_threads(arguments: list[str]) -> None:
    """the runtime's endurance tests under ThreadSanitizer, in build-thread-sanitize/"""
    folder = "build-thread-sanitize"
    _build("thread-sanitize", folder, ["endurance_tests"])
    selection = ["--no-tests=error", "-R", "endurance_tests", *arguments]
    _run("ctest", "--test-dir", folder, "--output-on-failure", *selection)


def package(arguments: list[str]) -> None:
    """[FOLDER]: make the full and the runtime's archive (default: in build/packages)"""
    if len(arguments) > 1 or any(argument.startswith("-") for argument in arguments):
        raise environment.SetupError("usage: tools/dev package [FOLDER]")
    folder = Path(arguments[0]).absolute() if arguments else ROOT / "build" / "packages"
    _build("package", "build-package", ["rlx_installed"])
    for settings in ("CPackConfig.cmake", "CPackRuntimeConfig.cmake"):
        _run("cpack", "--config", f"build-package/{settings}", "-B", folder)
    shutil.rmtree(folder / "_CPack_Packages")


def check_packages(arguments: list[str]) -> None:
    """[PYTEST ARGUMENTS]: build the runtime by FetchContent, with the system's own tools"""
    _build_programs()
    _run(PYTHON, "-m", "pytest", "tests/end_to_end/programs/check_fetch_content.py", *arguments)


def test_aarch64(arguments: list[str]) -> None:
    """[PYTEST ARGUMENTS]: cross-compile the runtime, and run the tests' plans on it under qemu"""
    if not all(map(shutil.which, ("aarch64-linux-gnu-g++", "qemu-aarch64"))):
        raise environment.SetupError(
            "this needs aarch64-linux-gnu-g++ and qemu-aarch64; Debian and Ubuntu have them in "
            "g++-aarch64-linux-gnu and qemu-user"
        )
    _build_programs()
    _build("aarch64", "build-aarch64", [])
    tests = ROOT / "tests" / "end_to_end"
    files = [str(next(tests.rglob(f"test_{topic}.py"))) for topic in _EMULATED_TOPICS]
    _run(PYTHON, "-m", "pytest", "-p", "on_aarch64", *(arguments or files))


def wheel(arguments: list[str]) -> None:
    """[PIP ARGUMENTS]: build the Python package's wheel, for Python 3.12 and later, into dist/"""
    _run(PYTHON, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", *arguments, ".")


def check_python(arguments: list[str]) -> None:
    """[--python PATH]: try the wheel, and pip install git+file://, in empty environments"""
    _run(PYTHON, "-m", "tools.project.check_install", *arguments)


def time_python(arguments: list[str]) -> None:
    """time a call from Python beside the same call from C, and ONNX Runtime's"""
    _build_python()
    _run(PYTHON, "-m", "tools.measure.call_cost", *arguments)


def _run_with_provider(module: str, arguments: list[str]) -> None:
    _build("release", "build", ["rlx_python", "rlx_provider"])
    _run(environment.ensure_peers_environment(), "-m", module, *arguments)


def time_provider(arguments: list[str]) -> None:
    """[NAME...]: time models through ONNX Runtime's provider beside their plans"""
    _run_with_provider("tools.measure.provider_cost", arguments)


def check_libraries(arguments: list[str]) -> None:
    """[NAME...]: check published libraries on rlxc.onnxruntime and through the provider"""
    _run_with_provider("tools.measure.check_libraries", arguments)


def fuzz(arguments: list[str]) -> None:
    """plan|array|model|stablehlo [--seconds S]: run a libFuzzer target, in build-fuzz/"""
    _build_programs()
    _run(PYTHON, "-m", "tools.project.fuzz", *arguments)


def demo(arguments: list[str]) -> None:
    """compile, run and time the bundled models"""
    _build_programs()
    _run(PYTHON, "-m", "tools.project.demo", *arguments)


def lint(arguments: list[str]) -> None:
    """[--fix]: clang-format, ruff and mypy"""
    _run(PYTHON, "-m", "tools.project.lint.style", *arguments)


def tidy(arguments: list[str]) -> None:
    """[FILE or FOLDER...]: clang-tidy, on what has not passed before"""
    _run(PYTHON, "-m", "tools.project.lint.tidy", *arguments)


def models(arguments: list[str]) -> None:
    """[NAME...]: export models into the cache (installs PyTorch, downloads weights)"""
    _run(environment.ensure_peers_environment(), "-m", "models", *arguments)


def compare(arguments: list[str]) -> None:
    """[NAME...]: check and time rlx beside ONNX Runtime, OpenVINO and XLA"""
    _build_programs()
    _run(environment.ensure_peers_environment(), "-m", "tools.measure.compare.speed", *arguments)


def compare_programs(arguments: list[str]) -> None:
    """[NAME...]: check and time JAX's array programs beside XLA"""
    _build_programs()
    _run(PYTHON, "-m", "tools.measure.array_programs", *arguments)


def figures(arguments: list[str]) -> None:
    """[SECTION...]: measure and rewrite the tables of docs/performance.md"""
    _build_python()
    _run(environment.ensure_peers_environment(), "-m", "tools.measure.figures", *arguments)


def check_models(arguments: list[str]) -> None:
    """[NAME...]: check real models against ONNX Runtime"""
    _build_programs()
    _run(environment.ensure_peers_environment(), "-m", "tools.measure.compare.check", *arguments)


def check_gradients(arguments: list[str]) -> None:
    """check gradients against PyTorch, and train the digit classifier"""
    _build_python()
    python = environment.ensure_peers_environment()
    _run(python, "-m", "tools.measure.compare.gradients", *arguments)
    _run(python, "-m", "examples.train_digits")


def check_exports(arguments: list[str]) -> None:
    """run and verify the examples of docs/exporting.md"""
    _build_python()
    _run(environment.ensure_peers_environment(), "-m", "tools.measure.compare.exports", *arguments)


def check_generation(arguments: list[str]) -> None:
    """check and time --generate and --weights on real language models"""
    _build_python()
    _run(
        environment.ensure_peers_environment(), "-m", "tools.measure.compare.generation", *arguments
    )


def check_jax(arguments: list[str]) -> None:
    """[--untimed]: check Flax networks, optax, the ai.rlx operators and jax2onnx against JAX"""
    _build_python()
    _run(environment.ensure_jax_environment(), "-m", "tools.measure.check_jax", *arguments)


def check_onnx(arguments: list[str]) -> None:
    """[PYTEST ARGUMENTS]: run the node tests of the newest onnx package"""
    _build("release", "build", ["rlxc", "rlx-run"])
    python = environment.ensure_onnx_environment()
    folder = ROOT / "build" / "newest-onnx-node-tests"
    _run(python, "-m", "tools.project.node_tests", folder)
    os.environ["RLX_NODE_TESTS"] = str(folder)
    tests = ROOT / "tests" / "end_to_end" / "operators"
    files = [tests / "test_onnx_backend.py", tests / "test_recent_opsets.py"]
    _run(python, "-m", "pytest", "-n", _jobs(), *files, *arguments)


def check_pipelines(arguments: list[str]) -> None:
    """[NAME...]: check and time scikit-learn, XGBoost and LightGBM models"""
    _build_python()
    _run(environment.ensure_pipelines_environment(), "-m", "tools.measure.pipelines", *arguments)


def bundle(arguments: list[str]) -> None:
    """[FOLDER]: pack the programs and tests for a machine with a GPU (default: build/bundle)"""
    _build("release", "build", [])
    _run(PYTHON, "-m", "tools.project.bundle", *arguments)


def shell(arguments: list[str]) -> None:
    """[COMMAND...]: run a command, or a shell, in the build environment"""
    subprocess.run(arguments or [os.environ.get("SHELL", "sh")], check=True)


_COMMANDS = {
    command.__name__.replace("_", "-"): command
    for command in (
        demo,
        test,
        build,
        sanitize,
        sanitize_threads,
        test_aarch64,
        package,
        check_packages,
        wheel,
        check_python,
        time_python,
        time_provider,
        check_libraries,
        fuzz,
        lint,
        tidy,
        models,
        compare,
        compare_programs,
        figures,
        check_models,
        check_gradients,
        check_exports,
        check_generation,
        check_jax,
        check_onnx,
        check_pipelines,
        bundle,
        shell,
    )
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="tools/dev",
        description="Every command first sets up the pinned environment in .env/, or in $RLX_ENV.",
        epilog="\n".join(f"  {name:18}{command.__doc__}" for name, command in _COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=_COMMANDS, metavar="COMMAND", help="one of those below")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the command")
    options = parser.parse_args()
    try:
        environment.ensure_build_environment()
        environment.activate()
        _COMMANDS[options.command](options.arguments)
    except subprocess.CalledProcessError as error:
        print(f"tools/dev: failed: {shlex.join(map(str, error.cmd))}", file=sys.stderr)
        return 1
    except (environment.SetupError, OSError) as error:
        print(f"tools/dev: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
