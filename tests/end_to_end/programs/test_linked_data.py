"""With links resolved, external data must lie under the model's folder, as given or resolved."""

import numpy as np
import onnx
import pytest

from harness import normal, parse

WEIGHTS = normal(4)


@pytest.fixture
def model(rlx):
    """m/model.onnx, whose data is m/sub/data."""
    (rlx.folder / "m" / "sub").mkdir(parents=True)
    path = rlx.folder / "m" / "model.onnx"
    proto = parse("g () => (y) { y = Neg(w) }", w=WEIGHTS)
    onnx.save(proto, path, save_as_external_data=True, location="sub/data", size_threshold=0)
    return path


def move_behind_link(path, place):
    place.parent.mkdir(exist_ok=True)
    path.symlink_to(path.rename(place))


@pytest.mark.parametrize("linked", ["sub/data", "sub"])
@pytest.mark.parametrize("place", ["secret", "m2/secret"])
def test_a_link_that_leads_out_is_refused(rlx, model, linked, place):
    move_behind_link(model.parent / linked, rlx.folder / place)
    assert "outside the model's folder" in rlx.compile_error(model)


@pytest.mark.parametrize(
    "moves",
    [
        {"m/sub/data": "m/other"},
        {"m": "elsewhere"},
        {"m/model.onnx": "blobs/a"},
        {"m/model.onnx": "blobs/a", "m/sub/data": "blobs/b"},
    ],
    ids=["inside", "the folder", "the model", "as Hugging Face does"],
)
def test_links_that_stay_with_the_model(rlx, model, moves):
    for path, place in moves.items():
        move_behind_link(rlx.folder / path, rlx.folder / place)
    np.testing.assert_array_equal(rlx.compile(model).run()["y"], -WEIGHTS)
