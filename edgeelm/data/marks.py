"""Frames with boxes, in the YOLO layout: images/, labels/ and classes.txt."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from edgeelm_runtime.arrays import Array, Image
from edgeelm_runtime.errors import EdgeElmError
from edgeelm_runtime.files import read_bytes, replacing
from edgeelm_runtime.images import encode_image, list_images, read_image

UNFINISHED_FILE, NOT_ITEMS_FOLDER = "unfinished.txt", "not-items"
_log = logging.getLogger("edgeelm")


@dataclass(frozen=True)
class MarkedFrame:
    path: Path
    boxes: Array
    """x1, y1, x2, y2, as shares of the frame's width and height."""
    class_ids: Array
    finished: bool = True
    """Whether all that is unmarked is belt."""
    not_items: Array = field(default_factory=lambda: np.empty((0, 4)))
    """Boxes that are known to hold only belt."""

    def read(self) -> Image:
        return read_image(self.path)

    def boxes_in(self, image: Image) -> Array:
        return self.boxes * (image.shape[1::-1] * 2)


@dataclass(frozen=True)
class MarkedFrames:
    folder: Path
    classes: list[str]
    frames: list[MarkedFrame]

    @property
    def paths(self) -> list[Path]:
        return [frame.path for frame in self.frames]


def read_marked_frames(folder: Path, images: Path, labels: Path) -> MarkedFrames:
    classes = read_classes(folder, labels)
    paths = list_images(images, nested=True)
    unfinished = _unfinished_among(paths, folder, images)
    frames, unlabelled = [], []
    for path in paths:
        name = path.relative_to(images).with_suffix(".txt")
        if (labels / name).is_file():
            not_items = folder / NOT_ITEMS_FOLDER / name
            known_belt = read_boxes(not_items, 1)[0] if not_items.is_file() else np.empty((0, 4))
            frames.append(
                MarkedFrame(path, *read_boxes(labels / name, len(classes)), path not in unfinished, known_belt)
            )
        else:
            unlabelled.append(path)
    if not frames:
        raise EdgeElmError(f"{folder}: no image in images/ has a .txt file of the same name in labels/")
    if unlabelled:
        _log.warning(
            "%s: left out %d frames that have no label file, such as %s; an empty file marks an empty belt",
            folder,
            len(unlabelled),
            unlabelled[0].name,
        )
    return MarkedFrames(folder, classes, frames)


def _unfinished_among(paths: list[Path], folder: Path, images: Path) -> set[Path]:
    """A name may lack its suffix, or start with images/."""
    if not (file := folder / UNFINISHED_FILE).is_file():
        return set()
    inner = {path: path.relative_to(images) for path in paths}
    by_name = {
        form.as_posix().casefold(): path for path, name in inner.items() for form in (name, name.with_suffix(""))
    }
    names = {line: line.replace("\\", "/").casefold().removeprefix("images/") for line in read_lines(file) if line}
    if strays := [line for line, name in names.items() if name not in by_name]:
        _log.warning("%s: lists %d frames that are not in images/, such as %s", file, len(strays), strays[0])
    return {by_name[name] for name in names.values() if name in by_name}


def write_boxes(path: Path, boxes: Array, class_ids: Sequence[int]) -> None:
    rows = np.c_[class_ids, (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]
    with replacing(path) as draft:
        np.savetxt(draft, rows[rows[:, 3:].min(axis=1) > 1e-4], "%d %.5f %.5f %.5f %.5f")


def write_marked_frame(folder: Path, name: str, image: Image, boxes_px: Array, class_ids: list[int]) -> None:
    (folder / "images").mkdir(parents=True, exist_ok=True)
    (folder / "images" / f"{name}.png").write_bytes(encode_image(image, ".png"))
    write_boxes(folder / "labels" / f"{name}.txt", np.clip(boxes_px / (image.shape[1::-1] * 2), 0, 1), class_ids)


def read_lines(path: Path) -> list[str]:
    try:
        return [line.strip() for line in read_bytes(path).decode("utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise EdgeElmError(f"{path}: is not UTF-8 text; save it as UTF-8") from None


def read_classes(folder: Path, labels: Path) -> list[str]:
    path = next(
        (home / "classes.txt" for home in (folder, labels, folder.parent) if (home / "classes.txt").is_file()), None
    )
    if path is None:
        raise EdgeElmError(f"{folder}: has no classes.txt, which names the classes, one on each line")
    classes = read_lines(path)
    while classes and not classes[-1]:
        classes.pop()
    if not classes:
        raise EdgeElmError(f"{path}: names no class")
    for index, name in enumerate(classes):
        if not name:
            raise EdgeElmError(f"{path}: line {index + 1} is blank, which leaves the later classes' numbers in doubt")
        if name in classes[:index]:
            raise EdgeElmError(f"{path}: names the class {name!r} twice")
    return classes


def read_boxes(path: Path, classes: int) -> tuple[Array, Array]:
    boxes, class_ids = [], []
    for number, line in enumerate(read_lines(path), 1):
        if not line:
            continue
        where = f"{path}, line {number}"
        try:
            class_id, x, y, width, height = map(float, line.split())
        except ValueError:
            raise EdgeElmError(f"{where}: expected five numbers (class x y width height), not {line[:60]!r}") from None
        if class_id not in range(classes):
            raise EdgeElmError(f"{where}: there is no class {class_id:g}; classes.txt numbers them 0 to {classes - 1}")
        box = np.clip([x - width / 2, y - height / 2, x + width / 2, y + height / 2], 0, 1)
        if not ((box[2:] > box[:2]).all() and max(width, height) <= 1.5):
            raise EdgeElmError(
                f"{where}: the box is empty or outside the frame; its numbers are shares of the frame, from 0 to 1"
            )
        boxes.append(box)
        class_ids.append(int(class_id))
    return np.reshape(boxes, (-1, 4)), np.array(class_ids, int)
