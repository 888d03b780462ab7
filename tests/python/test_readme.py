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


def test_the_links_of_the_manual_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)$", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    pages = sorted((ROOT / "docs").glob("*.md"))
    readme = ROOT / "README.md"
    assert [page.name for page in pages if f"docs/{page.name}" not in readme.read_text()] == []
    for page in [readme, *pages]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"
