"""Builds C and C++ against the public headers, with the compilers that made the programs."""

import re
import subprocess

import pytest

from harness import BIN, ROOT

LANGUAGES = {"c": ("CMAKE_C_COMPILER", "c99"), "cpp": ("CMAKE_CXX_COMPILER", "c++17")}


def configured(variable):
    """A setting of the build that made the programs."""
    if not (BIN.parent / "CMakeCache.txt").exists():
        pytest.skip("a bundle has no compilers")
    cache = (BIN.parent / "CMakeCache.txt").read_text()
    return re.search(rf"^{variable}:\w+=(.*)$", cache, re.MULTILINE).group(1)


def example(page, language, index=0):
    """A fenced block of that language in a page of the docs."""
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)[index]


def build(rlx, code, language, *extra_flags):
    compiler, standard = LANGUAGES[language]
    source = rlx.new_path(f".{language}")
    source.write_text(code)
    library = BIN.parent / "lib"
    flags = [f"-std={standard}", "-Wall", "-Wextra", "-pedantic", "-Werror", *extra_flags]
    flags += [f"-I{ROOT}/runtime/include", f"-L{library}", "-lrlx", f"-Wl,-rpath,{library}"]
    if configured("RLX_SANITIZE") == "ON":
        flags.append("-fsanitize=address,undefined")
    result = rlx.new_path("")
    subprocess.run([configured(compiler), source, "-o", result, *flags], check=True)
    return result
