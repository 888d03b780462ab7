"""Trains the demo's digit classifier on scikit-learn's 8x8 digits, and writes it beside this file.

The images are from the UCI "Optical Recognition of Handwritten Digits" set, by E. Alpaydin and
C. Kaynak (CC BY 4.0).
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

from models.cache import Array, save_arrays
from models.recipes.exporters import export_torch

_EPOCHS = 20
_BATCH = 32


def _train(images: Array, labels: Array) -> Any:
    network = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 48),
        nn.ReLU(),
        nn.Linear(48, 10),
    )
    optimizer = torch.optim.AdamW(network.parameters(), lr=2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _EPOCHS)
    for _ in range(_EPOCHS):
        for batch in torch.randperm(len(images)).split(_BATCH):
            logits = network(torch.from_numpy(images)[batch])
            optimizer.zero_grad()
            nn.functional.cross_entropy(logits, torch.from_numpy(labels)[batch]).backward()
            optimizer.step()
        schedule.step()
    return nn.Sequential(network, nn.Softmax(dim=1)).eval()


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    train_images, test_images, train_labels, test_labels = train_test_split(
        images, digits.target, test_size=0.2, random_state=0
    )
    classifier = _train(train_images, train_labels)
    predictions = classifier(torch.from_numpy(test_images)).argmax(1).numpy()
    print(f"{(predictions == test_labels).sum()} of {len(test_labels)} held-out images are right")

    # The first held-out image of each digit, from 0 to 9.
    samples = {"images": test_images[np.unique(test_labels, return_index=True)[1]]}
    folder = Path(__file__).parent
    save_arrays(folder / "inputs.npz", samples)
    axes = {"images": {0: "batch"}, "probabilities": {0: "batch"}}
    export_torch(classifier, folder / "model.onnx", samples, ["probabilities"], dynamic_axes=axes)


if __name__ == "__main__":
    main()
