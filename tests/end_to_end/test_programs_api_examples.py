"""The examples of docs/api.md build against the public headers alone, and run."""

import re
import shutil
import subprocess

import pytest

from harness import BIN, ROOT


def configured(variable):
    """A setting of the build that made the programs."""
    cache = (BIN.parent / "CMakeCache.txt").read_text()
    return re.search(rf"^{variable}:\w+=(.*)$", cache, re.MULTILINE).group(1)


@pytest.mark.parametrize(
    ("suffix", "compiler", "standard"),
    [("c", "CMAKE_C_COMPILER", "c99"), ("cpp", "CMAKE_CXX_COMPILER", "c++17")],
)
def test_example(rlx, suffix, compiler, standard):
    page = (ROOT / "docs" / "api.md").read_text()
    source = rlx.new_path(f".{suffix}")
    source.write_text(re.search(rf"```{suffix}\n(.*?)```", page, re.DOTALL).group(1))
    library = BIN.parent / "lib"
    flags = [f"-std={standard}", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    flags += [f"-I{ROOT}/runtime/include", f"-L{library}", "-lrlx", f"-Wl,-rpath,{library}"]
    if configured("RLX_SANITIZE") == "ON":
        flags.append("-fsanitize=address,undefined")
    example = rlx.folder / "example"
    subprocess.run([configured(compiler), source, "-o", example, *flags], check=True)

    without_plan = subprocess.run([example], cwd=rlx.folder, capture_output=True, text=True)
    assert without_plan.returncode == 1
    assert "model.plan" in without_plan.stderr

    plan = rlx.compile("g (float[1, 4] x) => (float[1, 4] y) { y = Relu(x) }")
    shutil.copy(plan.path, rlx.folder / "model.plan")
    assert subprocess.check_output([example], cwd=rlx.folder).split() == [b"1", b"0", b"3", b"0"]
