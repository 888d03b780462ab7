"""Each model as Optimum, onnxruntime-genai's builder and CTranslate2 write it, in the cache."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from tools.project.setup.environment import CACHE, ensure_package_folder

REPOSITORIES = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "whisper-tiny": "openai/whisper-tiny",
    "t5-small": "google-t5/t5-small",
}
_HERE = Path(__file__).parent


def add_packages() -> Path:
    """Lets this process import those of requirements.txt."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    folder = ensure_package_folder("generation", _HERE / "requirements.txt")
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    return folder


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """What `write` puts at a path, which appears whole or not at all."""
    path = CACHE / "folders" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
            write(Path(scratch) / name)
            (Path(scratch) / name).rename(path)
    return path


def by_optimum(name: str) -> Path:
    def write(folder: Path) -> None:
        from optimum.exporters.onnx import main_export

        main_export(REPOSITORIES[name], folder, do_validation=False)

    return cached(name, write)


def by_genai(name: str) -> Path:
    def write(folder: Path) -> None:
        from huggingface_hub.constants import HF_HUB_CACHE

        newer = ensure_package_folder("genai-builder", _HERE / "builder_requirements.txt")
        paths = os.pathsep.join(map(str, (newer, add_packages())))
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-c", HF_HUB_CACHE]
        command += ["-m", REPOSITORIES[name], "-o", str(folder), "-p", "fp32", "-e", "cpu"]
        command += ["--extra_options", "hf_token=false"]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, check=True)

    return cached(f"{name}-genai", write)


def by_ctranslate2(name: str) -> Path:
    """In float32. It quantizes as it loads."""

    def write(folder: Path) -> None:
        add_packages()
        from ctranslate2.converters import TransformersConverter

        TransformersConverter(REPOSITORIES[name]).convert(str(folder))

    return cached(f"{name}-ctranslate2", write)
