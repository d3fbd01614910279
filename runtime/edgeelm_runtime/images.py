"""The one image reader and the one resize, for training and running alike."""

from pathlib import Path

import cv2
import numpy as np

from edgeelm_runtime.arrays import Array, Image
from edgeelm_runtime.errors import EdgeElmError
from edgeelm_runtime.files import PathLike, read_bytes, visible_entries

_READABLE = {".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
# Listed too, so that a photo that OpenCV cannot read is named rather than passed over.
_OTHER_PHOTOS = {".arw", ".avif", ".cr2", ".cr3", ".dng", ".gif", ".heic", ".heif", ".jxl", ".nef"}
_HALVE_ABOVE = 2.1
_CLOSE_UP_MARGIN = 1.15


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _READABLE | _OTHER_PHOTOS and not path.is_dir()


def list_images(folder: Path, nested: bool = False) -> list[Path]:
    found = []
    for entry in visible_entries(folder):
        if is_image(entry):
            found.append(entry)
        elif nested and entry.is_dir():
            found += list_images(entry, nested)
    return found


def read_image(path: PathLike) -> Image:
    """The picture as 8-bit BGR, turned upright by its EXIF tag."""
    data = read_bytes(path)
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR) if data else None
    if image is None:
        raise EdgeElmError(f"{path}: not a readable image; it is damaged, or needs converting to JPEG or PNG")
    return image


def encode_image(image: Image, suffix: str) -> bytes:
    return cv2.imencode(suffix, image)[1].tobytes()


def check_frame(image: Image) -> None:
    if not (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size):
        got = f"{image.dtype} {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
        raise EdgeElmError(f"a frame must be a uint8 array of height x width x 3 (BGR), not {got}")


def resize(image: Image, width: int, height: int) -> Image:
    """Halve while that is possible, then interpolate: nearly as smooth as INTER_AREA, and much faster."""
    while (size := image.shape[1::-1]) != (width, height):
        halve_x, halve_y = size[0] > _HALVE_ABOVE * width, size[1] > _HALVE_ABOVE * height
        # Only an even length halves exactly; an odd one would skip pixels and alias a patterned belt.
        even = image[: size[1] - (halve_y and size[1] % 2), : size[0] - (halve_x and size[0] % 2)]
        image = cv2.resize(even, (size[0] // 2 if halve_x else width, size[1] // 2 if halve_y else height))
    return image


def shrink(image: Image, long_side_px: int) -> Image:
    """The same picture, if it is no larger already."""
    scale = min(1, long_side_px / max(image.shape[:2]))
    return resize(image, max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale)))


def close_up(image: Image, box: Array) -> Image:
    """A square picture of one item, with a little of its surroundings."""
    x1, y1, x2, y2 = box.tolist()
    side = max(2, round(max(x2 - x1, y2 - y1) * _CLOSE_UP_MARGIN))
    left, top = round((x1 + x2 - side) / 2), round((y1 + y2 - side) / 2)
    # A centre that puts the patch on whole pixels copies them unblurred. Past the edge they repeat.
    return cv2.getRectSubPix(image, (side, side), (left + (side - 1) / 2, top + (side - 1) / 2))
