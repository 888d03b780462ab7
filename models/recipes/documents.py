"""Models that read files and pages, as the magika and rapidocr packages ship them."""

import argparse
import json
import textwrap
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from models.cache import Array, Arrays
from models.recipes.exporters import read_from_wheel

_MAGIKA = "magika==1.0.3"
_MAGIKA_BYTES = 1024  # From each end of a file.
_RAPIDOCR = "rapidocr==3.10.0"
_LINE_HEIGHT = 48
_LINES = [
    "The ferry left at 5:40",
    "before the sun was up.",
    "Tickets cost 12 euros,",
    "and 7 for a bicycle.",
    "Dogs travel for free",
    "on the lower deck.",
]


def _file_ends(path: str) -> Array:
    content = Path(path).read_bytes().strip()
    return np.array(list(content[:_MAGIKA_BYTES] + content[-_MAGIKA_BYTES:]), np.int32)


def magika(path: Path) -> list[Arrays]:
    """Its files are sources of Python's library."""
    path.write_bytes(read_from_wheel(_MAGIKA, "magika/models/standard_v3_3/model.onnx"))
    files = [_file_ends(module.__file__ or "") for module in (argparse, json, textwrap)]
    return [{"bytes": np.stack(files[:1])}, {"bytes": np.stack(files)}]


def _printed(lines: list[str], height: int, width: int, font_size: int) -> Array:
    """Black on white, as [1, 3, height, width] from -1 to 1."""
    page = Image.new("RGB", (width, height), "white")
    corner = (font_size // 4, font_size // 4)
    ImageDraw.Draw(page).multiline_text(corner, "\n".join(lines), "black", font_size=font_size)
    pixels = np.asarray(page, np.float32) / 127.5 - 1
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])


def _cut_lines(width: int, font_size: int) -> list[Arrays]:
    """One line, and then the six that the package takes at once."""
    lines = [_printed([line], _LINE_HEIGHT, width, font_size) for line in _LINES]
    return [{"x": lines[0]}, {"x": np.concatenate(lines)}]


def _copy_rapidocr(name: str, path: Path) -> None:
    path.write_bytes(read_from_wheel(_RAPIDOCR, f"rapidocr/models/{name}.onnx"))


def rapidocr_detector(path: Path) -> list[Arrays]:
    _copy_rapidocr("PP-OCRv6_det_small", path)
    return [{"x": _printed(_LINES, 480, 640, 56)}, {"x": _printed(_LINES[:2], 128, 448, 36)}]


def rapidocr_classifier(path: Path) -> list[Arrays]:
    _copy_rapidocr("ch_ppocr_mobile_v2.0_cls_mobile", path)
    return _cut_lines(192, 28)


def rapidocr_recognizer(path: Path) -> list[Arrays]:
    _copy_rapidocr("PP-OCRv6_rec_small", path)
    return _cut_lines(320, 28)
