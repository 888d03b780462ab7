"""Builds C and C++ against the public headers, with the compilers that made the programs."""

import os
import re
import subprocess

import pytest

from harness import BIN, ROOT

LANGUAGES = {"c": ("CMAKE_C_COMPILER", "c99"), "cpp": ("CMAKE_CXX_COMPILER", "c++17")}
BUNDLE_SETTINGS = {"CMAKE_C_COMPILER": "cc", "CMAKE_CXX_COMPILER": "c++", "RLX_SANITIZE": "OFF"}
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
EXAMPLES = ROOT / "examples" / "c"
# A row for the examples' model, and its answer.
ROW = ["1", "-2", "3", "-4"]
ANSWER = ["7.5", "11"]
# The dynamic loader is a part of the C library; thread-local variables name it.
C_LIBRARY = re.compile(r"(libc|libm|libdl|libpthread|librt|ld-linux[\w-]*)\.so")


def configured(variable):
    """A setting of the build that made the programs."""
    if not (BIN.parent / "CMakeCache.txt").exists():
        if variable not in BUNDLE_SETTINGS:
            pytest.skip("a bundle has no build folder")
        return BUNDLE_SETTINGS[variable]
    cache = (BIN.parent / "CMakeCache.txt").read_text()
    return re.search(rf"^{variable}:\w+=(.*)$", cache, re.MULTILINE).group(1)


def binutil(name, *arguments):
    command = [os.environ.get(name.upper(), name), *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def dynamic_entries(binary, tag):
    """What a binary's dynamic section has under the tags that match, such as NEEDED."""
    return re.findall(rf"\((?:{tag})\).*\[(.*)\]", binutil("readelf", "--dynamic", binary))


def as_user(*command, folder=None, status=0, **variables):
    """Runs a command with the system's own tools, and nothing of the build environment."""
    result = subprocess.run(
        [str(word) for word in command],
        cwd=folder,
        env={"PATH": SYSTEM_PATH, **{name: str(value) for name, value in variables.items()}},
        capture_output=True,
        text=True,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def example(page, language, index=0):
    """A fenced block of that language in a page of the docs."""
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)[index]


def example_file(path):
    """The text of a file under examples/."""
    return (ROOT / "examples" / path).read_text()


def build(rlx, code, language, *extra_flags, library=BIN.parent / "lib"):
    compiler, standard = LANGUAGES[language]
    source = rlx.new_path(f".{language}")
    source.write_text(code)
    flags = [f"-std={standard}", "-Wall", "-Wextra", "-pedantic", "-Werror", *extra_flags]
    flags += [f"-I{ROOT}/runtime/include", f"-L{library}", "-lrlx", f"-Wl,-rpath,{library}"]
    if configured("RLX_SANITIZE") == "ON":
        flags.append("-fsanitize=address,undefined")
    result = rlx.new_path("")
    subprocess.run([configured(compiler), source, "-o", result, *flags], check=True)
    return result
