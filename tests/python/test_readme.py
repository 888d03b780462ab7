import os
import re
import subprocess

from python_harness import run_script

from harness import BIN, ROOT


def test_the_first_screen(tmp_path):
    (tmp_path / "models").symlink_to(ROOT / "models")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "README.md").read_text(), re.S))
    environment = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", blocks["sh"]], cwd=tmp_path, env=environment, check=True)
    report = "print(outputs['probabilities'].shape, session.get_inputs()[0].name)"
    assert run_script(blocks["python"] + report, folder=tmp_path) == "(1, 10) images\n"
