import os

import pytest

from harness import BIN, ROOT

PACKAGE = ROOT / "build" / "python"

# A sanitizer's build has no package, since Python couldn't load it.
if (ROOT / "build" / "bin").resolve() != BIN:
    collect_ignore_glob = ["*"]


@pytest.fixture(autouse=True, scope="session")
def own_cache_and_package(tmp_path_factory):
    """For the processes that tests start, too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RLX_PLAN_CACHE", str(tmp_path_factory.mktemp("plans")))
        patch.setenv("PYTHONPATH", str(PACKAGE), prepend=os.pathsep)
        yield
