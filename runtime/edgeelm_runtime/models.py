"""A detector and a classifier, ready for frames as OpenCV gives them; and loading a model of any kind."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

import numpy as np

from edgeelm_runtime.arrays import Array, Image
from edgeelm_runtime.cores import find_items
from edgeelm_runtime.detections import Detections
from edgeelm_runtime.errors import EdgeElmError
from edgeelm_runtime.files import PathLike, read_bytes
from edgeelm_runtime.geometry import Region
from edgeelm_runtime.graph import Graph, open_graph
from edgeelm_runtime.images import check_frame, resize
from edgeelm_runtime.metadata import CHECKSUM_KEY, ClassifierMetadata, DetectorMetadata
from edgeelm_runtime.segmenter import Segmenter
from edgeelm_runtime.sizing import scaled_size, wrong_shape

UNKNOWN = "unknown"
_MAX_STRETCH = 1.15
_LARGE_VIEW_PX = 60_000  # as the graph sees it


def place_items(found: Detections, seen_size: tuple[int, int], view: Region) -> Detections:
    """Move boxes from the graph's pixels to the source's."""
    limit, zoom, origin = _placing(seen_size, view)
    boxes = np.minimum(np.maximum(found.boxes, 0), limit) * zoom + origin
    return Detections(boxes, found.scores, found.class_scores, found.poses)


@lru_cache(maxsize=4)
def _placing(seen_size: tuple[int, int], view: Region) -> tuple[Array, Array, Array]:
    limit = np.array(seen_size * 2, float)
    return limit, np.array([view.width, view.height] * 2) / limit, np.array([view.x, view.y] * 2, float)


class Detector:
    def __init__(self, graph: Graph, metadata: DetectorMetadata) -> None:
        self.metadata = metadata
        self.classes = metadata.classes
        self.provider, self.checksum = graph.provider, graph.properties[CHECKSUM_KEY]
        self._graph = graph
        self._fixed_size = graph.fixed_size

    def shape_mismatch(self, image: Image) -> str | None:
        """A frame is scaled by its longer side, which is right only for the view that was marked."""
        (height, width), made = image.shape[:2], self.metadata.origin
        (short, long), (made_short, made_long) = sorted((width, height)), sorted((made.width, made.height))
        if long == made_long or abs(long / short * made_short / made_long - 1) < _MAX_STRETCH - 1:
            return None
        return (
            f"it learnt from {made.width}x{made.height} frames, and these are {width}x{height}, another shape; "
            "if items take another share of the longer side, they will be miscounted, so mark one of these frames"
        )

    def is_worth_narrowing(self, image: Image, view: Region) -> bool:
        """Whether to look at less of the view would save much."""
        scale = self.metadata.long_side_px / max(image.shape[:2])
        return not self._fixed_size and view.width * view.height * scale**2 > _LARGE_VIEW_PX

    def detect(self, image: Image, region: Region | None = None, *, poses: bool = False) -> Detections:
        check_frame(image)
        height, width = image.shape[:2]
        scale = self.metadata.long_side_px / max(width, height)
        view = Region(0, 0, width, height)
        part = region.crop(image) if region else image
        if self._fixed_size:
            size = self._fixed_size
            if np.abs(np.log(np.divide(scaled_size(width, height, scale), size))).max() > np.log(_MAX_STRETCH):
                raise wrong_shape(width, height, size)
        else:
            view, image = region or view, part
            size = scaled_size(view.width, view.height, scale)
        maps = self._graph(resize(image, *size))[0][0]
        found = find_items(maps, self.metadata, (view.width / size[0], view.height / size[1]) if poses else None)
        found = place_items(found, size, view)
        return found[region.contains(found.centres)] if region and self._fixed_size else found


@dataclass(frozen=True)
class Prediction:
    label: str
    """The best class, or `unknown` if the picture is unlike the training photos."""
    score: float
    """The calibrated chance that the best class is right, if it is one of the classes at all."""
    best_class: str
    novelty: float
    scores: Array
    """One for each class."""


class Classifier:
    def __init__(self, graph: Graph, metadata: ClassifierMetadata) -> None:
        self.metadata = metadata
        self.classes = metadata.classes
        self.provider, self.checksum = graph.provider, graph.properties[CHECKSUM_KEY]
        self._graph = graph

    def classify(self, image: Image) -> Prediction:
        check_frame(image)
        scores, novelty = self._graph(resize(image, self.metadata.side_px, self.metadata.side_px))
        return self._predict(scores[0], novelty.item())

    def vote(self, views: list[Prediction]) -> Prediction:
        """One answer from several views of the same item."""
        scores = np.mean([view.scores for view in views], axis=0)
        return self._predict(scores, sum(view.novelty for view in views) / len(views))

    def _predict(self, scores: Array, novelty: float) -> Prediction:
        best = int(scores.argmax())
        threshold = self.metadata.novelty_threshold
        label = UNKNOWN if threshold is not None and novelty > threshold else self.classes[best]
        return Prediction(label, float(scores[best]), self.classes[best], novelty, scores)


Model = Detector | Classifier | Segmenter
Kind = TypeVar("Kind", Detector, Classifier, Segmenter)


def load(path: PathLike, threads: int = 1, provider: str = "auto") -> Model:
    """Open a model file, check it and run its self-test."""
    return from_bytes(read_bytes(path), str(path), threads, provider)


def from_bytes(model_file: bytes, name: str, threads: int = 1, provider: str = "auto") -> Model:
    graph, metadata = open_graph(model_file, name, threads, provider)
    if isinstance(metadata, DetectorMetadata):
        return Detector(graph, metadata)
    return Classifier(graph, metadata) if isinstance(metadata, ClassifierMetadata) else Segmenter(graph, metadata)


def _load_as(kind: type[Kind], path: PathLike, threads: int, provider: str) -> Kind:
    if not isinstance(model := load(path, threads, provider), kind):
        raise EdgeElmError(f"{path}: is a {type(model).__name__.lower()}, where a {kind.__name__.lower()} is needed")
    return model


def load_detector(path: PathLike, threads: int = 1, provider: str = "auto") -> Detector:
    return _load_as(Detector, path, threads, provider)


def load_classifier(path: PathLike, threads: int = 1, provider: str = "auto") -> Classifier:
    return _load_as(Classifier, path, threads, provider)


def load_segmenter(path: PathLike, threads: int = 1, provider: str = "auto") -> Segmenter:
    return _load_as(Segmenter, path, threads, provider)
