"""Marks in the YOLO layout: a text file for each image, with a line for each item."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgeelm.data.marks import MarkedFrame, MarkedFrames, check_count, clipped, report_unlabelled
from edgeelm.data.text import pairing_key, read_classes, read_lines, spelling
from edgeelm_runtime.arrays import Array, Image
from edgeelm_runtime.errors import EdgeElmError
from edgeelm_runtime.files import replacing, visible_files, write_whole
from edgeelm_runtime.images import encode_image, list_images

UNFINISHED_FILE, NOT_ITEMS_FOLDER = "unfinished.txt", "not-items"
_NOT_LABELS = {"classes", "unfinished", "train", "val", "test", "readme"}
_log = logging.getLogger("edgeelm")


def has_label_files(folder: Path) -> bool:
    return any(path.suffix.lower() == ".txt" and path.stem.casefold() != "classes" for path in visible_files(folder))


def read_marked_frames(folder: Path, images: Path, labels: Path) -> MarkedFrames:
    classes, paths = read_classes(folder, labels), list_images(images, nested=True)
    label_files = {pairing_key(path, labels): path for path in visible_files(labels) if path.suffix.lower() == ".txt"}
    unfinished, frames = _unfinished_among(paths, folder, images), dict[str, MarkedFrame]()
    for path in paths:
        if (key := pairing_key(path, images)) in frames:
            raise EdgeElmError(f"{path}: would share its label file with {frames[key].path.name}; rename one of them")
        if key in label_files:
            not_items = folder / NOT_ITEMS_FOLDER / path.relative_to(images).with_suffix(".txt")
            known_belt = read_boxes(not_items, 1)[0] if not_items.is_file() else np.empty((0, 4))
            frames[key] = MarkedFrame(
                path, *read_boxes(label_files[key], len(classes)), path not in unfinished, known_belt
            )
    if not frames:
        raise EdgeElmError(f"{folder}: no image in {images.name}/ has a .txt file of the same name in {labels.name}/")
    if strays := [
        path for key, path in label_files.items() if key not in frames and key.split(".")[0] not in _NOT_LABELS
    ]:
        _log.warning("%s: left out %d label files that have no image, such as %s", folder, len(strays), strays[0].name)
    return report_unlabelled(MarkedFrames(folder, classes, list(frames.values())), paths)


def _unfinished_among(paths: list[Path], folder: Path, images: Path) -> set[Path]:
    """A name may lack its suffix, or start with images/."""
    if not (file := folder / UNFINISHED_FILE).is_file():
        return set()
    inner = {path: path.relative_to(images) for path in paths}
    by_name = {spelling(form.as_posix()): path for path, name in inner.items() for form in (name, name.with_suffix(""))}
    names = {line: spelling(line).replace("\\", "/").removeprefix("images/") for line in read_lines(file) if line}
    if strays := [line for line, name in names.items() if name not in by_name]:
        _log.warning("%s: lists %d frames that are not in images/, such as %s", file, len(strays), strays[0])
    return {by_name[name] for name in names.values() if name in by_name}


def read_boxes(path: Path, classes: int) -> tuple[Array, Array]:
    lines = [(number, line) for number, line in enumerate(read_lines(path), 1) if line]
    check_count(len(lines), path)
    rows = [_read_line(line, classes, f"{path}, line {number}") for number, line in lines]
    return np.reshape([box for _, box in rows], (-1, 4)), np.array([class_id for class_id, _ in rows], int)


def _read_line(line: str, classes: int, where: str) -> tuple[int, Array]:
    try:
        class_id, *numbers = map(float, line.split())
        pairs = np.reshape(numbers, (-1, 2))
        corners = pairs if len(pairs) > 2 else pairs[0] + np.outer([-0.5, 0.5], pairs[1])
    except (ValueError, IndexError):
        raise EdgeElmError(
            f"{where}: expected five numbers (class x y width height), or a class and a polygon, not {line[:60]!r}"
        ) from None
    if class_id not in range(classes):
        raise EdgeElmError(f"{where}: there is no class {class_id:g}; the classes are numbered 0 to {classes - 1}")
    box = np.r_[corners.min(axis=0), corners.max(axis=0)] if len(pairs) > 2 else corners.ravel()
    return int(class_id), clipped(box, where, "; its numbers are shares of the frame, from 0 to 1")


def write_boxes(path: Path, boxes: Array, class_ids: Sequence[int]) -> None:
    rows = np.c_[class_ids, (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]
    with replacing(path) as draft:
        np.savetxt(draft, rows[rows[:, 3:].min(axis=1) > 1e-4], "%d %.5f %.5f %.5f %.5f")


def write_marked_frame(folder: Path, name: str, image: Image, boxes_px: Array, class_ids: list[int]) -> None:
    write_whole(folder / "images" / f"{name}.png", encode_image(image, ".png"))
    write_boxes(folder / "labels" / f"{name}.txt", np.clip(boxes_px / (image.shape[1::-1] * 2), 0, 1), class_ids)
