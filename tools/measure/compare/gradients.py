"""Checks the gradients of exported models against PyTorch's, and measures checkpoints."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from models.cache import Arrays, save_arrays
from tools.measure.compare.accuracy import MismatchError, require_match
from tools.measure.compare.table import markdown_heading, markdown_row
from tools.project.programs import Plan, ProgramError, call

_CLASSES = 10
_FLAG_SETS = [[], ["-O0"], ["--checkpoints", "4"]]


class Classifier(nn.Module):  # type: ignore[misc]
    """A network and its cross-entropy. A recurrent network's scores are those of its last step."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, x: Any, labels: Any) -> Any:
        for layer in self.layers:
            x = layer(x)[0][:, -1] if isinstance(layer, nn.RNNBase) else layer(x)
        return nn.functional.cross_entropy(x, labels)


def _mlp() -> Classifier:
    layers = [nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 32), nn.LayerNorm(32), nn.GELU()]
    return Classifier(*layers, nn.Linear(32, _CLASSES))


def _cnn() -> Classifier:
    return Classifier(
        *[nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)],
        *[nn.Conv2d(16, 16, 3, stride=2, padding=1, groups=16), nn.SiLU()],
        *[nn.Conv2d(16, 32, 3, padding=2, dilation=2), nn.ReLU6(), nn.AvgPool2d(2)],
        *[nn.Flatten(), nn.Linear(32 * 3 * 3, _CLASSES)],
    )


def _recurrent() -> Classifier:
    lstm = nn.LSTM(12, 24, num_layers=2, batch_first=True, bidirectional=True)
    return Classifier(lstm, nn.Linear(48, _CLASSES))


def _transformer() -> Classifier:
    layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0, batch_first=True)
    return Classifier(layer, nn.Flatten(), nn.Linear(9 * 32, _CLASSES))


_NETWORKS: dict[str, tuple[Callable[[], Classifier], tuple[int, ...]]] = {
    "mlp": (_mlp, (16, 20)),
    "cnn": (_cnn, (8, 3, 24, 24)),
    "lstm": (_recurrent, (4, 30, 12)),
    "transformer": (_transformer, (4, 9, 32)),
}


def _export(name: str, folder: Path) -> Arrays:
    """Writes model.onnx and inputs.npz, and returns PyTorch's loss and gradients."""
    make, shape = _NETWORKS[name]
    torch.manual_seed(0)
    network = make().eval()
    with torch.no_grad():
        # The exporter would merge parameters that are equal, as fresh biases are.
        for parameter in network.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    x, labels = torch.randn(shape), torch.randint(_CLASSES, shape[:1])
    save_arrays(folder / "inputs.npz", {"x": x.numpy(), "labels": labels.numpy()})
    torch.onnx.export(
        network,
        (x, labels),
        str(folder / "model.onnx"),
        input_names=["x", "labels"],
        output_names=["loss"],
        opset_version=17,
        dynamo=False,
        do_constant_folding=False,  # Folding would rename and rearrange the parameters.
    )
    loss = network(x.requires_grad_(), labels)
    loss.backward()
    leaves = {"x": x, **dict(network.named_parameters())}
    gradients = {f"{name}.grad": leaf.grad.numpy() for name, leaf in leaves.items()}
    return {"loss": loss.detach().numpy(), **gradients}


def _largest_error(name: str, folder: Path) -> float:
    expected = _export(name, folder)
    wrt = ",".join(output.removesuffix(".grad") for output in expected if output != "loss")
    plan = Plan(folder / "model.plan")
    errors = []
    for flags in _FLAG_SETS:
        call("rlxc", folder / "model.onnx", "-o", plan.path, "--grad", "loss", "--wrt", wrt, *flags)
        errors.append(require_match(plan.run(folder / "inputs.npz"), expected))
    return max(errors)


def _measure_checkpoints(folder: Path, trips: int = 4096, width: int = 64) -> None:
    model = folder / "scan.onnxtxt"
    model.write_text(f"""<ir_version: 10, opset_import: ["" : 21]>
    g (float[1, {width}] start, float[{trips}, 1, {width}] xs, float[{width}, {width}] u)
    => (loss) {{
        loss = Scan<num_scan_inputs = 1, body = step (h, x) => (next) {{
            p = MatMul(h, u) s = Add(p, x) next = Tanh(s) }}>(start, xs) }}""")
    random = np.random.default_rng(0)
    shapes = {"start": (1, width), "xs": (trips, 1, width), "u": (width, width)}
    inputs = {name: random.standard_normal(shape, np.float32) / 8 for name, shape in shapes.items()}
    save_arrays(folder / "inputs.npz", inputs)
    plans = {}
    for title, flags in [("saved trajectory", []), ("64 checkpoints", ["--checkpoints", "64"])]:
        plans[title] = Plan(folder / f"{title}.plan")
        call("rlxc", model, "-o", plans[title].path, "--grad", "loss", "--wrt", "start,u", *flags)
    # A shared host changes speed, so the plans take turns.
    rounds = [
        {
            title: plan.bench(folder / "inputs.npz", threads=1, seconds=0.2)
            for title, plan in plans.items()
        }
        for _ in range(15)
    ]
    print(markdown_heading(f"Scan of {trips} steps", ["arena bytes", "ms"]))
    for title, report in rounds[0].items():
        median = np.median([reports[title]["median_ms"] for reports in rounds])
        print(markdown_row(title, [str(report["arena_bytes"]), f"{median:.2f}"]))


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev check-gradients", description=__doc__)
    parser.parse_args()
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        print(markdown_heading("model", ["error"]))
        for name in _NETWORKS:
            try:
                cell = f"{_largest_error(name, Path(scratch)):.1e}"
            except (ProgramError, MismatchError) as error:
                cell = f"FAILED: {error}"
                failures += 1
            print(markdown_row(name, [cell]), flush=True)
        print()
        _measure_checkpoints(Path(scratch))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
