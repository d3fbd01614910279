"""Fits a classifier of each design that is worth trying, and exports the one that does best on held-out photos."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from edgeelm.classify.designs import Design, designs
from edgeelm.classify.fitting import Fit, Sight, Split, fit_head, split_photos
from edgeelm.classify.photo_features import PhotoFeatures, PhotoSet
from edgeelm.classify.pooling import PooledMaps, PooledTokens, SideBySide
from edgeelm.data.photos import Photos
from edgeelm.fitted import Fitted, origin, over_budget
from edgeelm.options import TrainingOptions
from edgeelm.streaming import Spool
from edgeelm_export.model_file import FeatureGraph, export
from edgeelm_runtime.images import read_image, resize
from edgeelm_runtime.metadata import ClassifierMetadata
from edgeelm_runtime.timing import time_calls

# Views in all, and copies of one photo. More gain next to nothing.
_VIEW_LIMITS, _SLOW_VIEW_LIMITS = (4500, 15), (1400, 5)
_DESIGNS_TRIED = 3


def fit(data: Photos, options: TrainingOptions) -> Fitted:
    with ExitStack() as stack:
        photos, fits = PhotoSet(data, options), dict[Design, tuple[Sight, Fit]]()
        split: Split | None = None
        for design, sight in list(_affordable(photos, stack))[-_DESIGNS_TRIED:]:
            for part in sight.parts:
                part.compute()
            split = split or split_photos(data, sight, photos.order)
            fits[design] = sight, fit_head(data, sight, split, photos.order, options)
    assert split
    # With nothing held out, the largest comes first.
    for design in sorted(fits, key=lambda each: -fits[each][1].held_out_loss)[::-1]:
        fitted = _export(data, design, *fits[design], options)
        if not (refusal := over_budget(fitted, data.paths[0], options)):
            chosen = [f"Of {len(fits)} designs, cross-validation chose {design}."] * (len(fits) > 1)
            return replace(fitted, notes=[*chosen, *fitted.notes, *split.notes])
    assert refusal
    raise refusal


def _affordable(photos: PhotoSet, stack: ExitStack) -> Iterator[tuple[Design, Sight]]:
    """Up to the first design that is over the budget. The quickest is always given."""
    options, known = photos.options, dict[tuple[str, int], PhotoFeatures]()

    def features(name: str, design: Design) -> PhotoFeatures:
        if (name, design.side_px) not in known:
            is_transformer, (views, most) = (
                name == design.transformer,
                _SLOW_VIEW_LIMITS if design.is_slow else _VIEW_LIMITS,
            )
            module = PooledTokens(name, design.side_px) if is_transformer else PooledMaps(name, options.weights)
            copies, spool = int(np.clip(views // len(photos.paths) - 1, 1, most)), stack.enter_context(Spool())
            exact = name != options.backbone
            known[name, design.side_px] = PhotoFeatures(photos, module, design.side_px, copies, spool, exact=exact)
        return known[name, design.side_px]

    for number, design in enumerate(designs(options, photos.usual_side_px)):
        parts = [features(name, design) for name in (design.backbone, design.transformer) if name]
        if options.budget_ms is not None:
            photo, (first, *others) = read_image(photos.paths[0]), parts
            rest_ms = _ms(resize, photo, design.side_px, design.side_px)
            rest_ms += sum(_ms(part.graphs[0], part.examples[0]) for part in others)
            quick = [graph for graph in first.graphs if rest_ms + _ms(graph, first.examples[0]) <= options.budget_ms]
            if number and not quick:
                return
            first.graphs = quick or first.graphs[-1:]
        yield design, Sight(parts)


def _ms(call: Callable[..., object], *arguments: object) -> float:
    return time_calls(lambda: call(*arguments), seconds=0.05)[0]


def _export(data: Photos, design: Design, sight: Sight, fit: Fit, options: TrainingOptions) -> Fitted:
    first, *others = sight.parts
    graph = first.graphs[fit.graph_index]
    if others:
        graph = FeatureGraph.of(SideBySide([part.module for part in sight.parts]), first.examples[0])
    backbones = " + ".join(filter(None, (design.backbone, design.transformer)))
    metadata = ClassifierMetadata(
        classes=data.classes,
        origin=origin(data.folder, first.sizes, graph.precision, replace(options, backbone=backbones)),
        side_px=design.side_px,
        novelty_threshold=fit.head.calibration.novelty_threshold,
    )
    model_file = export(graph, fit.head, ["scores", "novelty"], metadata, first.examples[::8])
    notes = [f"The features of {first.reused} photos were known from an earlier run."] * bool(first.reused)
    reason = fit.precision_reason or first.why_float
    return Fitted(model_file, metadata, fit.quality, reason, notes + fit.head.calibration.notes)
