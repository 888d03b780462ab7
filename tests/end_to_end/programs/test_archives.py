"""The archives, unpacked and moved, serve a user who has nothing of the build environment."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from native import (
    ANSWER,
    C_LIBRARY,
    EXAMPLES,
    ROW,
    SYSTEM_PATH,
    as_user,
    binutil,
    build,
    configured,
    dynamic_entries,
    example,
    example_file,
)

from harness import BIN, ROOT, assert_outputs, load_arrays, onnx_runtime, parse

BUILD = BIN.parent
DIGITS = ROOT / "models" / "digits"
PROGRAMS = ["rlx-bench", "rlx-inspect", "rlx-run", "rlxc"]

pytestmark = pytest.mark.skipif("sanitize" in BUILD.name, reason="it is not for distribution")


def tool(name, setting):
    """The system's own tool, or the build's on a machine that has none."""
    return shutil.which(name, path=SYSTEM_PATH) or configured(setting)


def unpack(settings, folder):
    # Compressing is all that the real archives' generator adds, and it takes most of their time.
    command = [configured("CMAKE_CPACK_COMMAND"), "--config", BUILD / settings, "-B", folder]
    subprocess.run([*command, "-G", "TAR"], check=True, stdout=subprocess.DEVNULL)
    shutil.rmtree(folder / "_CPack_Packages")
    (archive,) = folder.glob("*.tar")
    subprocess.run(["tar", "xf", archive, "-C", folder], check=True)
    archive.unlink()
    return archive.with_suffix("").rename(folder / "moved")


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return unpack("CPackConfig.cmake", tmp_path_factory.mktemp("full"))


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    return unpack("CPackRuntimeConfig.cmake", tmp_path_factory.mktemp("runtime"))


@pytest.fixture
def plan(rlx):
    return rlx.compile(EXAMPLES / "model.onnxtxt", "--target", "cpu").path


def binaries(prefix):
    paths = [*prefix.glob("bin/*"), *prefix.glob("lib/**/*.so*")]
    return [path for path in paths if not path.is_symlink()]


def build_project(source, folder, prefix, *settings):
    cmake = tool("cmake", "CMAKE_COMMAND")
    generator = ["-G", "Ninja", f"-DCMAKE_MAKE_PROGRAM={configured('CMAKE_MAKE_PROGRAM')}"]
    places = ["-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}"]
    compiler = {"CC": tool("cc", "CMAKE_C_COMPILER"), "CFLAGS": "-Wall -Wextra -Werror"}
    as_user(cmake, *places, *generator, *settings, **compiler)
    as_user(cmake, "--build", folder)


@pytest.mark.parametrize("kernels", ["native", "onednn"])
def test_programs_load_only_the_archive_and_the_c_library(full, tmp_path, kernels):
    if kernels == "onednn" and not (BUILD / "lib" / "librlx_onednn.so").exists():
        pytest.skip("the oneDNN module is not built")
    for name in PROGRAMS:
        (tmp_path / name).symlink_to(full / "bin" / name)
    commands = [
        ["./rlxc", DIGITS / "model.onnx", "-o", "plan", "--kernels", kernels],
        ["./rlx-run", "plan", "-i", DIGITS / "inputs.npz", "-o", "outputs.npz"],
        ["./rlx-bench", "plan", "--seconds", "0.01"],
        ["./rlx-inspect", "plan"],
    ]
    log = "".join(as_user(*line, folder=tmp_path, LD_DEBUG="libs").stderr for line in commands)
    loaded = set(map(Path, re.findall(r"calling init: (/.*)", log)))
    assert ("librlx_onednn.so" in {path.name for path in loaded}) == (kernels == "onednn")
    outside = [path.name for path in loaded if not path.resolve().is_relative_to(full.resolve())]
    assert outside
    assert [name for name in outside if not C_LIBRARY.match(name)] == []
    expected = onnx_runtime(DIGITS / "model.onnx", load_arrays(DIGITS / "inputs.npz"))
    assert_outputs(load_arrays(tmp_path / "outputs.npz"), expected)


def test_binaries_suit_a_bare_glibc_2_28(full):
    shipped = {path.name for path in binaries(full)}
    assert shipped >= {*PROGRAMS, "libstdc++.so.6", "librlx_provider.so"}
    for binary in binaries(full):
        for folder in filter(None, ":".join(dynamic_entries(binary, "RPATH|RUNPATH")).split(":")):
            assert folder.startswith("$ORIGIN"), binary
            place = Path(folder.replace("$ORIGIN", str(binary.parent)))
            assert place.resolve().is_relative_to(full.resolve()), binary
        for name in dynamic_entries(binary, "NEEDED"):
            is_cuda = binary.name == "librlx_cuda.so" and name.startswith("libcu")
            assert name in shipped or C_LIBRARY.match(name) or is_cuda, binary
        versions = re.findall(r"GLIBC_2\.(\d+)", binutil("readelf", "--version-info", binary))
        assert max(map(int, versions), default=0) <= 28, binary


def test_no_file_names_the_build(full):
    texts = [*full.glob("lib/cmake/rlx/*"), *full.glob("lib/pkgconfig/*")]
    assert texts
    for path in texts:
        assert str(ROOT) not in path.read_text()


def test_bundled_libraries_are_plain_files_with_licences(full):
    assert [path for path in (full / "lib" / "rlx").iterdir() if path.is_symlink()] == []
    packages = {path.parent.name for path in full.glob("share/doc/rlxc/licenses/*/NOTICE.txt")}
    assert packages >= {"libonnx", "libprotobuf", "libabseil", "libstdcxx", "libhwy", "cli11"}
    assert packages >= {"libzip", "libzlib", "bzip2", "openssl"}
    assert list(full.glob("lib/rlx/libcrypto*")) == []
    assert (full / "share" / "doc" / "rlxc" / "LICENSE").exists()


def test_both_archives_match_regular_expressions(full, runtime, rlx):
    if not (BUILD / "lib" / "librlx_regex.so").exists():
        pytest.skip("the module of regular expressions is not built")
    model = 'g (string[2] x) => (y) { y = RegexFullMatch<pattern = "1|2">(x) }'
    plan = rlx.compile(model, "--target", "cpu").path
    log = as_user(full / "bin" / "rlx-bench", plan, "--seconds", "0.01", LD_DEBUG="libs").stderr
    (loaded,) = re.findall(r"calling init: (/.*libre2.*)", log)
    assert Path(loaded).resolve().is_relative_to(full.resolve())
    assert (runtime / "lib" / "librlx_regex.so").exists()
    assert (runtime / "lib" / "rlx" / "modules" / Path(loaded).name).exists()


# As NumPy does in Python, or a C++ application, it loads and uses the system's libstdc++ first.
USE_OLDER_LIBRARY = """
#include <dlfcn.h>
#include <stdlib.h>
__attribute__((constructor)) static void useLibrary(void) {
  void (*classicLocale)(void);
  void* library = dlopen(getenv("LIBRARY"), RTLD_NOW | (getenv("GLOBAL") ? RTLD_GLOBAL : 0));
  if (library == NULL) abort();
  *(void**)&classicLocale = dlsym(library, "_ZNSt6locale7classicEv");
  classicLocale();
}
"""


@pytest.mark.parametrize("place", ["build", "archive"])
def test_modules_load_beside_the_systems_cpp_library(request, rlx, place):
    libraries = [
        *Path("/usr").glob("lib*/libstdc++.so.6"),
        *Path("/usr/lib").glob("x86_64*/libstdc++.so.6"),
    ]
    if not libraries or not all(
        (BUILD / "lib" / f"librlx_{name}.so").exists() for name in ("onednn", "regex")
    ):
        pytest.skip("it takes both modules, and a system that has libstdc++")
    text = """g (float[1, 32] x) => (float[1, 32] y) {
      product = MatMul(x, weights)
      whole = Cast<to = 7>(product)
      digits = Cast<to = 8>(whole)
      matches = RegexFullMatch<pattern = "1.">(digits)
      y = Cast<to = 1>(matches)
    }"""
    model = parse(text, weights=np.eye(32, dtype=np.float32) * 2)
    plan = rlx.compile(model, "--target", "cpu", "--kernels", "onednn").path
    prefix = BUILD if place == "build" else request.getfixturevalue("full")
    code = USE_OLDER_LIBRARY + example_file("c/run_plan.c")
    program = build(rlx, code, "c", "-ldl", library=prefix / "lib")
    for scope in ({}, {"GLOBAL": 1}):
        result = as_user(program, plan, *range(32), LIBRARY=libraries[-1], LD_DEBUG="libs", **scope)
        assert result.stdout.split() == ["1" if 5 <= x < 10 else "0" for x in range(32)]
        assert re.search(rf"calling init: {re.escape(str(prefix))}/.*libdnnl", result.stderr)


def test_runtime_archive_has_no_compiler(runtime):
    assert not (runtime / "bin").exists()
    assert not [*runtime.glob("lib/rlx/libonnx*"), *runtime.glob("lib/rlx/libprotobuf*")]
    assert dynamic_entries(runtime / "lib" / "librlx.so", "SONAME") == ["librlx.so.0"]


@pytest.mark.parametrize(
    ("library", "table"), [("librlx.so", "--dyn-syms"), ("librlx.a", "--syms")]
)
def test_library_defines_the_c_api_and_nothing_else(runtime, library, table):
    listing = binutil("readelf", "--wide", table, runtime / "lib" / library)
    defined = re.findall(r" (?:GLOBAL|WEAK|UNIQUE) +\w+ +(?!UND)\w+ (\S+)", listing)
    headers = "".join(path.read_text() for path in runtime.glob("include/rlx/*.h"))
    declared = set(re.findall(r"^RLX_API [^(]*\b(rlx_\w+)\(", headers, re.MULTILINE))
    assert set(defined) == declared - {"rlx_plugin_functions"}


@pytest.mark.parametrize("is_static", [False, True], ids=["shared", "static"])
def test_find_package(runtime, tmp_path, plan, is_static):
    source = shutil.copytree(EXAMPLES, tmp_path / "app")
    (source / "CMakeLists.txt").write_text(example("install.md", "cmake"))
    build_project(source, tmp_path / "build", runtime, f"-DRLX_USE_STATIC_LIBS={is_static}")
    program = tmp_path / "build" / "app"
    assert ("librlx.so.0" in dynamic_entries(program, "NEEDED")) != is_static
    assert as_user(program, plan, *ROW).stdout.split() == ANSWER
    # The library throws and catches inside itself, in a program that has no C++ runtime.
    assert '"x"' in as_user(program, plan, "1", status=1).stderr


def test_examples(full, tmp_path):
    assert len((EXAMPLES / "run_plan.c").read_text().splitlines()) < 40
    build_project(EXAMPLES, tmp_path, full)
    plan = tmp_path / "model.plan"
    assert as_user(tmp_path / "run_plan", plan, *ROW).stdout.split() == ANSWER
    plan.unlink()
    assert as_user(tmp_path / "embedded_plan").stdout.split() == ANSWER
    assert all(map(C_LIBRARY.match, dynamic_entries(tmp_path / "embedded_plan", "NEEDED")))


@pytest.mark.parametrize("index", [0, 1], ids=["shared", "static"])
def test_pkg_config(runtime, tmp_path, plan, index):
    if not all(shutil.which(name, path=SYSTEM_PATH) for name in ("cc", "pkg-config")):
        pytest.skip("the system lacks cc or pkg-config")
    shutil.copy(EXAMPLES / "run_plan.c", tmp_path)
    script = example("install.md", "sh", index)
    as_user("sh", "-ec", script, folder=tmp_path, PKG_CONFIG_PATH=runtime / "lib" / "pkgconfig")
    assert ("librlx.so.0" in dynamic_entries(tmp_path / "app", "NEEDED")) == (index == 0)
    assert as_user(tmp_path / "app", plan, *ROW).stdout.split() == ANSWER


def test_static_library_beside_another_cpp_runtime(runtime, rlx):
    """The application's libstdc++ and the library's own copy both throw, and never meet."""
    source = rlx.new_path(".cc")
    source.write_text(example("api.md", "cpp"))
    program = rlx.new_path("")
    flags = ["-std=c++17", f"-I{runtime}/include", runtime / "lib" / "librlx.a", "-pthread", "-ldl"]
    as_user(tool("c++", "CMAKE_CXX_COMPILER"), source, "-o", program, *flags)
    assert "model.plan" in as_user(program, folder=rlx.folder, status=1).stderr
    plan = rlx.compile("g (float[1, 4] x) => (float[1, 4] y) { y = Relu(x) }", "--target", "cpu")
    plan.path.rename(rlx.folder / "model.plan")
    assert as_user(program, folder=rlx.folder).stdout.split() == ["1", "0", "3", "0"]


def test_install_of_one_component_under_destdir(tmp_path):
    command = [configured("CMAKE_COMMAND"), "--install", BUILD, "--prefix", "/opt/rlxc"]
    as_user(*command, "--component", "runtime", DESTDIR=tmp_path)
    prefix = tmp_path / "opt" / "rlxc"
    assert sorted(path.name for path in prefix.iterdir()) == ["lib", "share"]
    assert dynamic_entries(prefix / "lib" / "librlx.so.0", "RPATH|RUNPATH") == []
    assert (prefix / "share" / "doc" / "rlxc" / "licenses" / "libhwy" / "NOTICE.txt").exists()
