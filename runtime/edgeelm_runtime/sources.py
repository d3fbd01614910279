"""Recorded footage: a video file or a folder of frames."""

import logging
import os
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2

from edgeelm_runtime.arrays import Image
from edgeelm_runtime.errors import EdgeElmError
from edgeelm_runtime.files import PathLike
from edgeelm_runtime.images import is_image, list_images, read_image

_DEFAULT_FPS = 30.0
_FRAMES_AHEAD = 3
_log = logging.getLogger("edgeelm")


class Recording:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.fps = _DEFAULT_FPS
        if not self.path.exists():
            raise EdgeElmError(f"{path}: no such video file or folder of frames")
        if self.path.is_dir() or is_image(self.path):
            files = list_images(self.path) if self.path.is_dir() else [self.path]
            if not files:
                raise EdgeElmError(f"{path}: this folder holds no images")
            self.expected_frames = len(files)
            self._frames: Iterator[Image] = map(read_image, files)
            return
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # we name the cause ourselves
        # An absolute path, so that FFmpeg never takes "10:30.mp4" for a protocol.
        capture = cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG)
        readable, first = capture.read()
        if not readable:
            raise EdgeElmError(f"{path}: not a readable video; it is damaged, cut short or in an unknown format")
        self.fps = capture.get(cv2.CAP_PROP_FPS) or _DEFAULT_FPS
        self.expected_frames = max(0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        self._frames = self._decode(capture, first)

    def frames(self) -> Generator[Image, None, None]:
        """Every frame, once. A second thread decodes ahead while the caller works."""
        with ThreadPoolExecutor(1, "decode") as decoder:
            ahead = deque(decoder.submit(next, self._frames, None) for _ in range(_FRAMES_AHEAD))
            while (image := ahead.popleft().result()) is not None:
                ahead.append(decoder.submit(next, self._frames, None))
                yield image

    def _decode(self, capture: cv2.VideoCapture, image: Image) -> Iterator[Image]:
        count, readable = 0, True
        while readable:
            yield image
            count += 1
            readable, image = capture.read()
        capture.release()
        # Some containers only estimate their length, so a shortfall cannot be called an error.
        if count < 0.98 * self.expected_frames - 1:
            _log.warning("%s: only %d of its %d frames could be read", self.path, count, self.expected_frames)
