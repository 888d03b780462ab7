"""A C project builds the runtime from this repository's last commit, as docs/install.md says.

It has the system's CMake and compilers, and neither FlatBuffers nor Highway. That takes minutes and
the network, so `tools/dev check-packages` runs it and `tools/dev test` does not.
"""

import os
import shutil
import subprocess

from native import ANSWER, EXAMPLES, ROW, SYSTEM_PATH, as_user, dynamic_entries, example

from harness import ROOT

# Each `expect` fails if the runtime's build has reached into its parent's.
CHECKS = """
add_executable(static_app run_plan.c)
target_link_libraries(static_app PRIVATE rlx::runtime_static)

function(expect)
  if(NOT (${ARGV}))
    message(FATAL_ERROR "not true: ${ARGV}")
  endif()
endfunction()
get_directory_property(options COMPILE_OPTIONS)
expect(NOT options AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CXX_STANDARD)
expect(NOT CMAKE_RUNTIME_OUTPUT_DIRECTORY AND NOT CMAKE_POSITION_INDEPENDENT_CODE)
expect(NOT TARGET rlxc AND NOT TARGET rlx_cuda AND NOT TARGET rlx_test_support)
"""


def test_fetch_content(rlx):
    source = shutil.copytree(EXAMPLES, rlx.folder / "app")
    commit = as_user("git", "-C", ROOT, "rev-parse", "HEAD").stdout.strip()
    project = example("install.md", "cmake", 1)
    project = project.replace("<URL>", ROOT.as_uri()).replace("<COMMIT>", commit)
    (source / "CMakeLists.txt").write_text(project + CHECKS)

    # The rest of the environment stays, for the settings of proxies and certificates.
    hidden = {"CC", "CXX", "CMAKE_PREFIX_PATH", "CONDA_PREFIX", "CMAKE_BUILD_TYPE"}
    variables = {name: value for name, value in os.environ.items() if name not in hidden}
    variables["PATH"] = SYSTEM_PATH
    build = rlx.folder / "build"
    jobs = str(len(os.sched_getaffinity(0)))
    subprocess.run(["cmake", "-S", source, "-B", build], env=variables, check=True)
    subprocess.run(["cmake", "--build", build, "-j", jobs], env=variables, check=True)

    plan = rlx.compile(EXAMPLES / "model.onnxtxt").path
    for program, is_shared in ((build / "app", True), (build / "static_app", False)):
        assert ("librlx.so.0" in dynamic_entries(program, "NEEDED")) == is_shared
        assert as_user(program, plan, *ROW).stdout.split() == ANSWER

    as_user("cmake", "--install", build, "--prefix", rlx.folder / "installed")
    assert not (rlx.folder / "installed").exists()
    assert not (build / "compile_commands.json").exists()
    assert not (build / "CPackConfig.cmake").exists()
