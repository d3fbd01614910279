"""Turns a detector graph's maps into items.

The graph marks each item's core: its inside, less a rim, so that touching items stay apart. It
answers at 2x2 points in every cell. An item is a connected patch of core, and its box encloses a
disc at each of those points, as wide as the graph puts the distance to the item's outline.
"""

from functools import lru_cache

import cv2
import numpy as np

from edgeelm_runtime.arrays import Array
from edgeelm_runtime.detections import Detections
from edgeelm_runtime.metadata import DetectorMetadata

CELL_PX = 8
POINT_SPACING_PX = 4
FIRST_POINT_PX = -1.5  # a cell is centred on its first pixel, and its points lie around that
CORE_COLUMNS, DEPTH_COLUMNS, CLASS_COLUMNS = slice(0, 4), slice(4, 8), slice(8, None)

_MIN_ITEM_POINTS = 2
_MIN_PART_POINTS = 4
_MIN_CONVEX_FILL = 0.84
_SPLIT_LEVELS = np.arange(0.45, 0.81, 0.05)


def find_items(maps: Array, rules: DetectorMetadata) -> Detections:
    """Items in the graph's input pixels, from maps of rows x columns x outputs."""
    rows, columns, outputs = maps.shape
    cell_of, core_index, moments_of = _layout(rows, columns, outputs)
    values = maps.ravel()
    core = values[core_index]
    _, patches = cv2.connectedComponents((core > rules.core_threshold).view(np.uint8))
    points, starts = _points_by_patch(patches)
    if not len(points):
        return Detections(np.empty((0, 4)), np.empty(0), np.empty((0, outputs - CLASS_COLUMNS.start)))
    moments = np.add.reduceat(moments_of[points], starts)
    odd = np.flatnonzero((_fill(moments) < _MIN_CONVEX_FILL) & (moments[:, 0] >= 2 * _MIN_PART_POINTS))
    if len(odd):
        groups = np.split(points, starts[1:])
        for index in odd[::-1]:
            groups[index : index + 1] = _split(groups[index], core, moments_of)
        points = np.concatenate(groups)
        starts = np.cumsum([0, *map(len, groups[:-1])])

    position = moments_of[points, 1:3] * POINT_SPACING_PX + FIRST_POINT_PX
    index = core_index.ravel()[points]
    depth = np.maximum(values[index + DEPTH_COLUMNS.start], POINT_SPACING_PX / 2)[:, None]
    reach = np.concatenate([depth - position, depth + position, values[index][:, None]], axis=1)
    reach = np.maximum.reduceat(reach, starts)
    reach[:, :2] *= -1
    votes = np.add.reduceat(maps.reshape(-1, outputs)[cell_of[points], CLASS_COLUMNS], starts)
    votes = np.maximum(votes, 1e-6)
    sizes = np.append(starts[1:], len(points)) - starts
    found = Detections(reach[:, :4], np.minimum(reach[:, 4], 1), votes / votes.sum(axis=1, keepdims=True))
    real = (found.scores >= rules.score_threshold) & (sizes >= _MIN_ITEM_POINTS)
    short = real & (found.sizes.max(axis=1) < np.array(rules.fragment_px)[found.class_ids])
    if short.any():
        pieces, whole = found.boxes[short, None], found.boxes[real & ~short]
        touching = ((pieces[..., :2] < whole[:, 2:]) & (pieces[..., 2:] > whole[:, :2])).all(axis=2)
        real[short] = ~touching.any(axis=1)
    return found if real.all() else found[real]


@lru_cache(maxsize=4)
def _layout(rows: int, columns: int, outputs: int) -> tuple[Array, Array, Array]:
    """For each point: its cell, where its core value lies in the flat maps, and its terms of the moments."""
    y, x = np.mgrid[: rows * 2, : columns * 2]
    cell = y // 2 * columns + x // 2
    moments = np.stack([np.ones_like(x), x, y, x * x, y * y, x * y], axis=-1).reshape(-1, 6)
    return cell.ravel(), cell * outputs + y % 2 * 2 + x % 2, moments.astype(np.float64)


def _points_by_patch(patches: Array) -> tuple[Array, Array]:
    """Flat indices of the patches' points, patch after patch, and where each patch starts among them."""
    flat = patches.ravel()
    points = np.flatnonzero(flat > 0)
    points = points[flat[points].argsort(kind="stable")]
    return points, np.cumsum(np.bincount(flat[points]))[:-1]


def _fill(moments: Array) -> Array:
    """A patch's area over that of the ellipse with the same spread: near 1 if convex, less if joined."""
    area = moments[..., 0]
    _, x, y, xx, yy, xy = moments.T / area
    spread = (xx - x * x + 1 / 12) * (yy - y * y + 1 / 12) - (xy - x * y) ** 2
    return area / (4 * np.pi * np.sqrt(spread))


def _split(points: Array, core: Array, moments_of: Array) -> list[Array]:
    """Raise the level until a patch that is not convex falls into sizeable parts, if it ever does."""
    if len(points) < 2 * _MIN_PART_POINTS or _fill(moments_of[points].sum(axis=0)) >= _MIN_CONVEX_FILL:
        return [points]
    y, x = np.divmod(points, core.shape[1])
    y, x = y - y.min(), x - x.min()
    heights = np.zeros((y.max() + 1, x.max() + 1), np.float32)
    heights[y, x] = core.ravel()[points]
    for level in _SPLIT_LEVELS:
        parts = cv2.connectedComponents((heights > level).view(np.uint8))[1]
        sizeable = np.flatnonzero(np.bincount(parts.ravel())[1:] >= _MIN_PART_POINTS) + 1
        if len(sizeable) > 1:
            away = [cv2.distanceTransform((parts != part).view(np.uint8), cv2.DIST_L2, 3) for part in sizeable]
            nearest = np.argmin(away, axis=0)[y, x]
            shares = (points[nearest == part] for part in range(len(sizeable)))
            return [piece for share in shares for piece in _split(share, core, moments_of)]
    return [points]
