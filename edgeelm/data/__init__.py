"""Reads a data folder, and tells the task from its layout."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from edgeelm.data.marks import MarkedFrames, read_marked_frames
from edgeelm.data.masks import MaskedFrames, read_masked_frames
from edgeelm.data.photos import Photos, read_photos
from edgeelm.methods import Task
from edgeelm_runtime.errors import EdgeElmError
from edgeelm_runtime.files import PathLike, visible_entries

Dataset = MarkedFrames | MaskedFrames | Photos
_SPLITS = {"train": ["train", "training"], "test": ["test", "testing", "val", "valid", "validation"]}
RESERVED_FOLDERS = {"images", *_SPLITS["train"], *_SPLITS["test"]}
"""Names that mean a layout, and so cannot be a class's."""


def read_data(path: PathLike, split: Literal["train", "test"]) -> Dataset:
    """`split` picks a subfolder, if the folder is divided into training and test data."""
    folder = Path(path)
    if not folder.is_dir():
        raise EdgeElmError(f"{folder}: {'is a file, not a' if folder.exists() else 'no such'} data folder")
    inside = {entry.name.casefold(): entry for entry in visible_entries(folder) if entry.is_dir()}
    if inside.keys() & _SPLITS["train"] or (inside and inside.keys() <= set(_SPLITS["test"])):
        for name in _SPLITS[split]:
            if name in inside:
                return read_data(inside[name], split)
        raise EdgeElmError(f"{folder}: is divided into splits, but has no {split}/; name the folder to use")
    if "images" in inside:
        if "labels" in inside:
            return read_marked_frames(folder, inside["images"], inside["labels"])
        if "masks" in inside:
            return read_masked_frames(folder, inside["images"], inside["masks"])
        raise EdgeElmError(f"{folder}: has images/ but no labels/ with YOLO text files, and no masks/")
    return read_photos(folder, [entry for entry in visible_entries(folder) if entry.is_dir()])


def task_of(data: Dataset) -> Task:
    return "classify" if isinstance(data, Photos) else "detect" if isinstance(data, MarkedFrames) else "segment"


def subset(data: Dataset, indices: Sequence[int]) -> Dataset:
    if isinstance(data, MarkedFrames):
        return replace(data, frames=[data.frames[index] for index in indices])
    paths = [data.paths[index] for index in indices]
    if isinstance(data, Photos):
        return replace(data, paths=paths, class_ids=data.class_ids[list(indices)])
    return replace(data, paths=paths, mask_paths=[data.mask_paths[index] for index in indices])
