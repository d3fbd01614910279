"""A folder of photos a class."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from edgeelm.cache import digest
from edgeelm.streaming import in_parallel
from edgeelm_runtime.arrays import Array
from edgeelm_runtime.errors import EdgeElmError
from edgeelm_runtime.files import read_bytes
from edgeelm_runtime.images import list_images

_log = logging.getLogger("edgeelm")


@dataclass(frozen=True)
class Photos:
    folder: Path
    classes: list[str]
    paths: list[Path]
    class_ids: Array

    @cached_property
    def digests(self) -> list[str]:
        return list(in_parallel(lambda path: digest(read_bytes(path)), self.paths))


def read_photos(folder: Path, class_folders: list[Path]) -> Photos:
    for inner in class_folders:
        if (inner / "images").is_dir() and any((inner / marks).is_dir() for marks in ("labels", "masks")):
            raise EdgeElmError(f"{folder}: is not a data folder itself; did you mean {inner}?")
    listed = {inner: list_images(inner, nested=True) for inner in class_folders}
    if not any(listed.values()):
        raise EdgeElmError(
            f"{folder}: holds neither a folder of photos for each class, nor images/, labels/ and classes.txt"
        )
    if loose := list_images(folder):
        _log.warning(
            "%s: left out %d photos that are in no class's folder, such as %s", folder, len(loose), loose[0].name
        )
    for inner in class_folders:
        if not listed[inner]:
            _log.warning("%s: has no photos, so it is not a class", inner)
            del listed[inner]
    class_ids = np.repeat(np.arange(len(listed)), [len(paths) for paths in listed.values()])
    paths = [path for paths in listed.values() for path in paths]
    return Photos(folder, [inner.name for inner in listed], paths, class_ids)
