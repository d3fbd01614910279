"""Fits a classifier."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from edgeelm import precision
from edgeelm.backbone import Backbone
from edgeelm.classify.calibration import MIN_HELD_OUT, calibrate
from edgeelm.classify.network import Calibration, ClassifierHead, PooledFeatures, Strangeness
from edgeelm.classify.views import choose_side, views
from edgeelm.data.photos import Photos
from edgeelm.elm import FOLDS, NEVER_HELD_OUT, HiddenLayer, RidgeRegression, Solution, balancing_weights
from edgeelm.fitted import Fitted, origin
from edgeelm.folds import block_folds, fold_batches, look_alike_groups, rank_by_look
from edgeelm.options import TrainingOptions
from edgeelm.quality import ClassifierQuality
from edgeelm.streaming import Spool, evenly, in_parallel
from edgeelm_export.model_file import FeatureGraph, export
from edgeelm_runtime.arrays import Array, Image
from edgeelm_runtime.images import read_image, resize
from edgeelm_runtime.metadata import ClassifierMetadata
from edgeelm_runtime.progress import progress

_VIEW_BUDGET, _MAX_COPIES = 4500, 12
_SAMPLE_PHOTOS = 128
_BATCH_ROWS = 512
_SKETCH_WIDTH = 128
_MIN_GROUPS = 3  # in a class, for its quality to be reported
_MIN_PHOTOS = 10


@dataclass(frozen=True)
class _Split:
    folds: Array
    measurable: Array
    """Which photos belong to a class with enough distinct photos to judge it."""


def fit_classifier(data: Photos, options: TrainingOptions) -> Fitted:
    count = len(data.paths)
    side = choose_side([min(read_image(data.paths[index]).shape[:2]) for index in evenly(count, 15)])

    def views_of(index: int, copies: int) -> list[Image]:
        return views(read_image(data.paths[index]), side, copies, np.random.default_rng([options.seed, index]))

    sample = list(in_parallel(lambda index: views_of(index, 1), evenly(count, _SAMPLE_PHOTOS)))
    examples = [sample[index][index % 2] for index in evenly(len(sample), 24)]
    module = PooledFeatures(Backbone(options.backbone, options.weights))
    graph = FeatureGraph.of(module, examples[0])
    graphs = precision.candidates(graph, examples, options)
    pairs = torch.stack(list(in_parallel(lambda pair: torch.cat([graph(view) for view in pair]), sample)))
    hidden = module.hidden_layer(pairs.flatten(0, 1), options.seed)
    split, sizes = _split(data, graph, hidden, pairs, side)

    regressions = [RidgeRegression(hidden.width, len(data.classes)) for _ in graphs]
    class_ids = torch.from_numpy(data.class_ids)
    weights = balancing_weights(class_ids.bincount().float())
    copies = int(np.clip(_VIEW_BUDGET // count - 1, 1, _MAX_COPIES))
    with Spool() as kept_features:

        def look(index: int) -> Tensor:
            """Graphs x views x features."""
            pictures = views_of(index, copies)
            features = torch.stack([torch.cat([each(view) for view in pictures]) for each in graphs])
            kept_features[index] = features[:, :2].numpy()
            return features

        for batch in progress(fold_batches(split.folds, _BATCH_ROWS // (copies + 1)), "Fitting"):
            features = torch.cat(list(in_parallel(look, batch.tolist())), dim=1)
            truth = class_ids[batch].repeat_interleave(copies + 1)
            targets = torch.nn.functional.one_hot(truth, len(data.classes))
            for regression, rows in zip(regressions, features, strict=True):
                regression.add(hidden(rows), targets, weights[truth], int(split.folds[batch[0]]))
        solutions = [regression.solve() for regression in regressions]
        chosen, reason = precision.choose(solutions)
        graph, regression, solution = graphs[chosen], regressions[chosen], solutions[chosen]
        calibration, quality = _cross_validate(
            data, split, hidden, regression, solution, module.early_channels, kept_features, chosen
        )

    head = ClassifierHead(hidden, solution.readout, Strangeness(regression, module.early_channels), calibration)
    metadata = ClassifierMetadata(
        classes=data.classes,
        origin=origin(data.folder, sizes, graph.precision, options),
        side_px=side,
        novelty_threshold=calibration.novelty_threshold,
    )
    model_file = export(graph, head, ["scores", "novelty"], metadata, examples[::6])
    return Fitted(model_file, metadata, quality, reason, _notes(data, split, calibration))


def _split(
    data: Photos, graph: FeatureGraph, hidden: HiddenLayer, pairs: Tensor, side: int
) -> tuple[_Split, list[tuple[int, ...]]]:
    """Folds that keep near-duplicates together, and each photo's width and height."""
    sketching = hidden.gain[:, None] * hidden.weights[:, :_SKETCH_WIDTH]  # a random projection keeps distances

    def sketch(index: int) -> tuple[Array, tuple[int, ...]]:
        photo = read_image(data.paths[index])
        return ((graph(resize(photo, side, side))[0] - hidden.mean) @ sketching).numpy(), photo.shape[1::-1]

    count = len(data.paths)
    sketches, sizes = zip(*progress(in_parallel(sketch, range(count)), "Reading photos", count), strict=True)
    variation = float(((pairs[:, 0] - pairs[:, 1]) @ sketching).norm(dim=1).median())
    folds, measurable = np.full(count, NEVER_HELD_OUT), np.zeros(count, bool)
    for class_id in range(len(data.classes)):
        members = np.flatnonzero(data.class_ids == class_id)
        if len(members) > 1:
            points = np.array([sketches[index] for index in members])
            groups = look_alike_groups(points, variation)
            measurable[members] = enough = groups.max() + 1 >= _MIN_GROUPS
            # Photos that are all alike still serve to calibrate. Classes start at different folds.
            ranks = rank_by_look(points, groups if enough else np.arange(len(members)))
            folds[members] = (block_folds(ranks) + class_id) % FOLDS
    return _Split(folds, measurable), list(sizes)


def _cross_validate(
    data: Photos,
    split: _Split,
    hidden: HiddenLayer,
    regression: RidgeRegression,
    solution: Solution,
    early_channels: int,
    kept_features: Spool,
    graph_index: int,
) -> tuple[Calibration, ClassifierQuality | None]:
    raw_scores = torch.zeros(len(data.paths), len(data.classes))
    strangeness = torch.zeros(len(data.paths), 2, 3)  # of the plain view and of a varied one
    judges = {fold: Strangeness(regression, early_channels, fold) for fold in solution.fold_readouts}
    for batch in fold_batches(split.folds, _BATCH_ROWS):
        if (fold := int(split.folds[batch[0]])) in judges:
            features = torch.from_numpy(np.concatenate([kept_features[index][graph_index] for index in batch]))
            answers = solution.fold_readouts[fold](hidden(features))
            raw_scores[batch] = answers[::2]
            strangeness[batch] = judges[fold](hidden.standardise(features), answers).view(len(batch), 2, 3)
    held_out = np.flatnonzero(np.isin(split.folds, list(judges)))
    truth = torch.from_numpy(data.class_ids[held_out])
    calibration = calibrate(raw_scores[held_out], truth, strangeness[held_out].flatten(0, 1))
    # A figure for a few of the classes would pass for the whole.
    judged = data.class_ids[split.measurable]
    if len(judged) < _MIN_PHOTOS or 2 * len(np.unique(judged)) <= len(data.classes):
        return calibration, None
    quality = ClassifierQuality(data.classes)
    scores, novelty = calibration.scores(raw_scores).numpy(), calibration.novelty(strangeness[:, 0]).numpy()
    for index in np.flatnonzero(split.measurable):
        refused = calibration.novelty_threshold is not None and novelty[index] > calibration.novelty_threshold
        quality.add(data.paths[index], data.class_ids[index], scores[index], bool(refused))
    return calibration, quality


def _notes(data: Photos, split: _Split, calibration: Calibration) -> list[str]:
    notes = []
    if few := [data.classes[class_id] for class_id in np.unique(data.class_ids[~split.measurable])]:
        notes.append(f"Unmeasured, with under {_MIN_GROUPS} photos that are not near-duplicates: {', '.join(few)}.")
    if calibration.novelty_threshold is None:
        notes.append(
            f"With under {MIN_HELD_OUT} photos to hold out, the scores are uncalibrated and it never answers unknown."
        )
    return notes
