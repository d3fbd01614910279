"""The usual ways to make a classifier from a pretrained network.

python -m benchmarks.peers.classifiers fine_tune|logistic_probe TRAIN TEST SEED
"""

import ctypes
import json
import math
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from torch import Tensor

from edgeelm.data import read_data
from edgeelm.data.photos import Photos
from edgeelm.options import DEFAULT_BACKBONE
from edgeelm_runtime.images import read_image, resize

Predictor = Callable[[Sequence[Path]], np.ndarray]
_SIDE_PX, _BATCH, _EPOCHS, _RATE = 224, 32, 20, 5e-4
_LEAST_STEPS = 40  # twenty epochs of a handful of photos would be too few to be fair
_MEAN, _SPREAD = 255 * torch.tensor([0.485, 0.456, 0.406]), 255 * torch.tensor([0.229, 0.224, 0.225])


def _batch(images: Sequence[np.ndarray]) -> Tensor:
    """Channels last, which is the faster on a CPU."""
    return ((torch.from_numpy(np.stack(images)).flip(3) - _MEAN) / _SPREAD).permute(0, 3, 1, 2)


@torch.no_grad()
def _outputs(network: torch.nn.Module, paths: Sequence[Path]) -> np.ndarray:
    parts = (paths[start : start + _BATCH] for start in range(0, len(paths), _BATCH))
    batches = (_batch([resize(read_image(path), _SIDE_PX, _SIDE_PX) for path in part]) for part in parts)
    return torch.cat([network.eval()(batch) for batch in batches]).numpy()


def _varied(photo: np.ndarray, random: np.random.Generator) -> np.ndarray:
    size = np.array(photo.shape[:2])
    kept = (size * math.sqrt(random.uniform(0.5, 1))).astype(int)
    top, left = random.integers(size - kept + 1)
    view = resize(photo[top : top + kept[0], left : left + kept[1]], _SIDE_PX, _SIDE_PX)
    return cv2.convertScaleAbs(cv2.flip(view, 1) if random.random() < 0.5 else view, alpha=random.uniform(0.8, 1.2))


def fine_tune(data: Photos, seed: int) -> Predictor:
    """MobileNetV3-L with AdamW and one cycle. The head starts at zero, and learns ten times as fast."""
    torch.manual_seed(seed)
    random, photos = np.random.default_rng(seed), [read_image(path) for path in data.paths]
    network = timm.create_model("mobilenetv3_large_100.ra_in1k", pretrained=True, num_classes=len(data.classes))
    network = network.to(memory_format=torch.channels_last).train()
    head = [torch.nn.init.zeros_(each) for each in network.get_classifier().parameters()]
    body = [each for name, each in network.named_parameters() if not name.startswith("classifier")]
    optimiser = torch.optim.AdamW([{"params": body}, {"params": head}], fused=True)
    batches = math.ceil(len(photos) / _BATCH)
    epochs = max(_EPOCHS, math.ceil(_LEAST_STEPS / batches))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [_RATE, 10 * _RATE], total_steps=epochs * batches)
    for _ in range(epochs):
        for chosen in np.array_split(random.permutation(len(photos)), batches):
            scores = network(_batch([_varied(photos[index], random) for index in chosen]))
            truth = torch.from_numpy(data.class_ids[chosen])
            torch.nn.functional.cross_entropy(scores, truth, label_smoothing=0.1).backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    return lambda paths: _outputs(network, paths).argmax(axis=1)


def logistic_probe(data: Photos, seed: int) -> Predictor:
    """On the pooled, standardised features of edgeelm's own backbone."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    network = timm.create_model(DEFAULT_BACKBONE, pretrained=True, num_classes=0).to(memory_format=torch.channels_last)
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000, random_state=seed))
    probe.fit(_outputs(network, data.paths), data.class_ids)
    return lambda paths: probe.predict(_outputs(network, paths))


def main(name: str, train: str, test: str, seed: str) -> None:
    # glibc would hand each batch's memory back and fault it in again, which more than doubles a step's time.
    for trim_or_mmap_threshold in (-1, -3):
        ctypes.CDLL(None).mallopt(trim_or_mmap_threshold, 2**31 - 1)
    photos, unseen = read_data(train, "train"), read_data(test, "test")
    predict = {"fine_tune": fine_tune, "logistic_probe": logistic_probe}[name](photos, int(seed))
    trained_s = time.time()
    right = np.array(photos.classes)[predict(unseen.paths)] == np.array(unseen.classes)[unseen.class_ids]
    print(json.dumps({"trained_s": trained_s, "accuracy": right.mean()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
