"""Reads a data folder, and tells the task from its layout."""

from pathlib import Path
from typing import Literal

from edgeelm.data.marks import MarkedFrames, read_marked_frames
from edgeelm.data.photos import Photos, read_photos
from edgeelm_runtime.errors import EdgeElmError
from edgeelm_runtime.files import PathLike, visible_entries

_SPLITS = {"train": ["train", "training"], "test": ["test", "testing", "val", "valid", "validation"]}


def read_data(path: PathLike, split: Literal["train", "test"]) -> MarkedFrames | Photos:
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
        cause = "masks are not supported" if "masks" in inside else "a detector learns from boxes in YOLO text files"
        raise EdgeElmError(f"{folder}: has images/ but no labels/; {cause}")
    return read_photos(folder, [entry for entry in visible_entries(folder) if entry.is_dir()])
