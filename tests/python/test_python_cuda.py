"""Arrays on a GPU, from the libraries that make them."""

import numpy as np
import pytest
from cuda_harness import require_gpu
from python_harness import NEGATE, accumulator, compiled
from test_provider import session_of

import rlxc
import rlxc.provider
from harness import cuda_architecture, normal, parse

CUDA = {"target": "cuda", "cuda_arch": [cuda_architecture()]}
# About a tenth of a second of a GPU's clock.
DELAY_CYCLES = 200_000_000


class OnGpu:
    """Says that it is on a GPU, so as to learn which stream it is asked for."""

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream=None, max_version=None):
        self.stream = stream
        return np.ones(3, np.float32).__dlpack__()


@pytest.fixture
def torch():
    require_gpu()
    return pytest.importorskip("torch")


def test_the_producer_of_an_array_is_told_the_stream():
    array = OnGpu()
    compiled(NEGATE).run({"x": array})
    assert array.stream == 1


def test_tensors_of_pytorch(torch):
    model = compiled(NEGATE, **CUDA)
    for length in (5, 5, 5, 0, 100_000):
        x = normal(length)
        np.testing.assert_array_equal(model.run({"x": torch.from_numpy(x).cuda()})["y"], -x)
    with pytest.raises(rlxc.InputError, match="must be contiguous"):
        model.run({"x": torch.ones(8, device="cuda")[::2]})
    with pytest.raises(rlxc.InputError, match="compiled for the CPU"):
        compiled(NEGATE).run({"x": torch.ones(8, device="cuda")})


@pytest.mark.parametrize("name", ["cupy", "jax.numpy"])
def test_arrays_of_other_libraries(name, monkeypatch):
    require_gpu()
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    x = normal(300)
    array = pytest.importorskip(name).asarray(x)
    np.testing.assert_array_equal(compiled(NEGATE, **CUDA).run({"x": array})["y"], -x)


def test_a_tensor_from_a_side_stream_is_waited_for(torch):
    model = compiled(NEGATE, **CUDA)
    x = torch.zeros(1000, device="cuda")
    model.run({"x": x})
    with torch.cuda.stream(torch.cuda.Stream()):
        for value in (1, 2, 3):
            torch.cuda._sleep(DELAY_CYCLES)
            x.fill_(value)
            assert (model.run({"x": x})["y"] == -value).all()


def test_state(torch):
    model = accumulator(**CUDA)
    x = torch.tensor([1.0, 2.0], device="cuda")
    assert [model.run({"x": x})["y"].tolist() for _ in range(5)][-1] == [5, 10]
    saved = model.save_state()
    model.reset_state()
    assert model.run({"x": x})["y"].tolist() == [1, 2]
    model.restore_state(saved)
    assert model.run({"x": x})["y"].tolist() == [6, 12]


def test_outputs_stay_on_the_device_in_the_order_of_a_named_stream(torch):
    side = torch.cuda.Stream()
    for stream in (side, torch.cuda.default_stream(), None):
        model = compiled(NEGATE, cuda_stream=stream, **CUDA)
        with torch.cuda.stream(side):
            x, y = torch.zeros(2, 1000, device="cuda")
            for value in (1, 2, 3):
                torch.cuda._sleep(DELAY_CYCLES)
                x.fill_(value)
                y.fill_(0)
                assert model.run({"x": x}, into={"y": y})["y"] is y
                assert (y == -value).all()


def test_the_provider():
    require_gpu()
    rlxc.provider.register()
    session = session_of(parse(NEGATE), target="cuda", cuda_arch=cuda_architecture())
    for length in (5, 5, 5, 0, 100_000):
        np.testing.assert_array_equal(session.run(None, {"x": normal(length)})[0], -normal(length))
