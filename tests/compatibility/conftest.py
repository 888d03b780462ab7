import pytest

from harness import Programs


@pytest.fixture
def rlx(tmp_path):
    return Programs(tmp_path)
