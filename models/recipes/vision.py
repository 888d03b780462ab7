"""Image models, on the two photographs that scikit-learn ships."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

from models.cache import Array, Arrays
from models.recipes.exporters import export_optimum, export_torch

_PHOTOGRAPHS = ["china.jpg", "flower.jpg"]
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32).reshape(1, 3, 1, 1)
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32).reshape(1, 3, 1, 1)


def _photograph(index: int, height: int, width: int) -> Array:
    """[1, 3, height, width], from 0 to 1."""
    image = Image.fromarray(load_sample_image(_PHOTOGRAPHS[index])).resize((width, height))
    pixels = np.asarray(image, np.float32) / 255
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])


def _normalized(index: int, height: int = 224, width: int = 224) -> Array:
    return (_photograph(index, height, width) - _IMAGENET_MEAN) / _IMAGENET_DEVIATION


def _calibrate_batch_norms(module: Any, images: Array) -> None:
    """Gives an untrained network real statistics; without them its activations fade to zero."""
    import torch

    module.eval()
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train()
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.3, 0.7)
            torch.nn.init.uniform_(layer.bias, 0.2, 0.8)
    with torch.no_grad():
        module(torch.from_numpy(images))


def _export_classifier(module: Any, path: Path, dynamo: bool) -> list[Arrays]:
    inputs: list[Arrays] = [{"pixel_values": _normalized(index)} for index in range(2)]
    export_torch(module, path, inputs[0], ["logits"], dynamo=dynamo)
    return inputs


def _export_trained_classifier(name: str, path: Path, dynamo: bool) -> list[Arrays]:
    from transformers import AutoModelForImageClassification

    return _export_classifier(AutoModelForImageClassification.from_pretrained(name), path, dynamo)


def resnet50(path: Path, dynamo: bool = False) -> list[Arrays]:
    return _export_trained_classifier("microsoft/resnet-50", path, dynamo)


def vit_b_16(path: Path, dynamo: bool = False) -> list[Arrays]:
    return _export_trained_classifier("google/vit-base-patch16-224", path, dynamo)


def seeded_classifier(path: Path, name: str, dynamo: bool = False) -> list[Arrays]:
    """One of torchvision's architectures, untrained."""
    import torch
    import torchvision

    torch.manual_seed(0)
    module = torchvision.models.get_model(name)
    # ConvNeXt starts with its residual branches scaled to almost nothing.
    for parameter_name, parameter in module.named_parameters():
        if parameter_name.endswith("layer_scale"):
            torch.nn.init.uniform_(parameter, 0.3, 0.7)
    _calibrate_batch_norms(module, np.concatenate([_normalized(0), _normalized(1)]))
    return _export_classifier(module, path, dynamo)


def dinov2(path: Path) -> list[Arrays]:
    export_optimum("facebook/dinov2-small", "feature-extraction", path)
    return [{"pixel_values": _normalized(0)}, {"pixel_values": _normalized(1, 168, 280)}]


def detr(path: Path) -> list[Arrays]:
    import torch
    from transformers import DetrForObjectDetection

    class Detector(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = DetrForObjectDetection.from_pretrained(
                "facebook/detr-resnet-50", use_pretrained_backbone=False
            )

        def forward(self, pixel_values: Any) -> tuple[Any, Any]:
            result = self.model(pixel_values)
            return result.logits, result.pred_boxes

    inputs: list[Arrays] = [
        {"pixel_values": _normalized(0, 320, 480)},
        {"pixel_values": _normalized(1, 250, 333)},
    ]
    axes = {"pixel_values": {0: "batch", 2: "height", 3: "width"}}
    export_torch(Detector(), path, inputs[0], ["logits", "pred_boxes"], dynamic_axes=axes)
    return inputs


def ssdlite(path: Path) -> list[Arrays]:
    import torch
    import torchvision

    torch.manual_seed(0)
    module = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    # Scores that nearly tie would let rounding decide which boxes are kept.
    for layer in module.head.classification_head.module_list:
        torch.nn.init.normal_(layer[-1].weight, std=0.2)
    crops = [
        _photograph(index, 400, 400)[:, :, offset : offset + 320, offset : offset + 320]
        for index in range(2)
        for offset in (0, 40, 80)
    ]
    _calibrate_batch_norms(module, np.concatenate(crops))
    inputs: list[Arrays] = [
        {"images": _photograph(0, 320, 320)},
        {"images": _photograph(1, 300, 400)},
    ]
    axes = {"images": {2: "height", 3: "width"}}
    export_torch(module, path, inputs[0], ["boxes", "scores", "labels"], dynamic_axes=axes)
    return inputs
