"""Fits a detector."""

import numpy as np
import torch
from torch import Tensor

from edgeelm import precision
from edgeelm.backbone import Backbone
from edgeelm.data.marks import MarkedFrames
from edgeelm.detect.features import CellFeatures
from edgeelm.detect.lessons import MIN_FRAMES_TO_MEASURE, Lessons, prepare_lessons
from edgeelm.detect.tiles import Tile, TileMaker
from edgeelm.elm import Elm, RidgeRegression, Solution, balancing_weights, read_out, standardising_gain
from edgeelm.fitted import Fitted, origin
from edgeelm.options import TrainingOptions
from edgeelm.quality import DetectorQuality
from edgeelm.streaming import Spool, evenly, in_parallel
from edgeelm_export.model_file import FeatureGraph, export
from edgeelm_runtime.cores import CELL_PX, find_items
from edgeelm_runtime.geometry import Region
from edgeelm_runtime.images import resize
from edgeelm_runtime.metadata import DetectorMetadata
from edgeelm_runtime.models import place_items, scaled_size
from edgeelm_runtime.progress import progress

_HIDDEN_UNITS = 256
_SAMPLE_TILES = 48
_CORE_THRESHOLD, _SCORE_THRESHOLD = 0.4, 0.55
_FRAGMENT_SHARE = 0.5


class _Regressions:
    """Where the cores are is learnt from every cell; depth and class only from cells that hold one."""

    def __init__(self, elm: Elm, class_weights: Tensor) -> None:
        self._elm, self._class_weights = elm, class_weights
        self._core = RidgeRegression(elm.width, 4)
        self._detail = RidgeRegression(elm.width, 4 + len(class_weights))

    def add(self, tile: Tile, features: Tensor) -> None:
        hidden = self._elm.hidden(features.flatten(0, 2))
        self._core.add(hidden, torch.from_numpy(tile.core), torch.from_numpy(tile.core_weights), tile.fold)
        inside = torch.from_numpy(tile.class_ids >= 0)
        class_ids = torch.from_numpy(tile.class_ids)[inside]
        classes = torch.nn.functional.one_hot(class_ids, len(self._class_weights))
        targets = torch.cat([torch.from_numpy(tile.depth_px)[inside] / CELL_PX, classes], dim=1)
        self._detail.add(hidden[inside], targets, self._class_weights[class_ids], tile.fold)

    def solve(self) -> Solution:
        core, detail = self._core.solve(), self._detail.solve()

        def join(core: Tensor, detail: Tensor) -> Tensor:
            return torch.cat([core, detail[:, :4] * CELL_PX, detail[:, 4:]], dim=1)

        folds = core.fold_readouts.keys() & detail.fold_readouts.keys()
        fold_readouts = {fold: join(core.fold_readouts[fold], detail.fold_readouts[fold]) for fold in folds}
        return Solution(join(core.readout, detail.readout), fold_readouts, core.ridge, core.held_out_error)


def fit_detector(data: MarkedFrames, options: TrainingOptions) -> Fitted:
    with Spool() as images:
        lessons = prepare_lessons(data, images)
        make_tile = TileMaker(lessons, options.seed)
        sample = [make_tile(number) for number in evenly(make_tile.count, _SAMPLE_TILES)]
        sample_images = [tile.image for tile in sample]
        backbone = Backbone(options.backbone, options.weights, max_stride=CELL_PX)
        module = CellFeatures(backbone, torch.from_numpy(np.stack(sample_images)))
        graph = FeatureGraph.of(module, sample_images[0], any_size=True)
        graphs = precision.candidates(graph, sample_images[::3], options)

        rows = torch.cat([graph(image) for image in sample_images]).flatten(0, 2)
        elm = Elm(rows.mean(dim=0), standardising_gain(rows, damping=0.01), rows, _HIDDEN_UNITS, options.seed)
        cells = np.concatenate([tile.class_ids for tile in sample])
        # A class that the sample happens to miss gets the weight of a rare one, not an infinite one.
        counts = torch.from_numpy(np.bincount(cells[cells >= 0], minlength=len(data.classes))).float()
        class_weights = balancing_weights(counts + 0.05 * counts.mean() + 1)
        regressions = [_Regressions(elm, class_weights) for _ in graphs]

        def look(number: int) -> tuple[Tile, list[Tensor]]:
            tile = make_tile(number)
            return tile, [each(tile.image) for each in graphs]

        for tile, features in progress(in_parallel(look, range(make_tile.count)), "Fitting", make_tile.count):
            for regression, computed in zip(regressions, features, strict=True):
                regression.add(tile, computed)
        solutions = [regression.solve() for regression in regressions]
        chosen, reason = precision.choose(solutions)
        graph, solution = graphs[chosen], solutions[chosen]
        elm.set_readout(solution.readout)
        made = origin(data.folder, [frame.source_size for frame in lessons.frames], graph.precision, options)
        metadata = DetectorMetadata(
            classes=data.classes,
            origin=made,
            long_side_px=lessons.long_side_px,
            core_threshold=_CORE_THRESHOLD,
            score_threshold=_SCORE_THRESHOLD,
            fragment_px=[
                round(_FRAGMENT_SHARE * lessons.short_length_px(each), 1) for each in range(len(data.classes))
            ],
        )
        quality = _cross_validate(metadata, lessons, graph, elm, solution)
        size = scaled_size(made.width, made.height, lessons.long_side_px / max(made.width, made.height))
        examples = [resize(images[index], *size) for index in evenly(len(lessons.frames), 3)]
    if options.target == "jetson":
        graph = FeatureGraph.of(module, examples[0])  # TensorRT builds its engine for one shape
    notes = [] if quality else [f"To measure quality, mark at least {MIN_FRAMES_TO_MEASURE} frames of different items."]
    marked = {class_id for frame in data.frames for class_id in frame.class_ids.tolist()}
    if unmarked := [name for class_id, name in enumerate(data.classes) if class_id not in marked]:
        notes.append(f"Never marked, so never found: {', '.join(unmarked)}.")
    return Fitted(export(graph, elm, ["maps"], metadata, examples), metadata, quality, reason, notes)


def _cross_validate(
    metadata: DetectorMetadata, lessons: Lessons, graph: FeatureGraph, elm: Elm, solution: Solution
) -> DetectorQuality | None:
    if lessons.folds is None:
        return None
    quality = DetectorQuality(metadata.classes)
    for index, (frame, fold) in enumerate(zip(lessons.frames, lessons.folds, strict=True)):
        if fold in solution.fold_readouts:
            maps = read_out(elm.hidden(graph(lessons.images[index])[0]), solution.fold_readouts[fold])
            found = find_items(maps.numpy(), metadata)
            found = place_items(found, frame.size, Region(0, 0, *frame.source_size))
            quality.add(frame.marks.path, frame.marks.boxes * (frame.source_size * 2), frame.marks.class_ids, found)
    return quality
