"""Recorded footage: a video file or a folder of frames."""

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
_MAX_DECODE_THREADS = 4
_READS_PAST_DAMAGE = 300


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
        # One core is left for inference.
        capture = self._open(cv2.CAP_PROP_N_THREADS, min(_MAX_DECODE_THREADS, max(1, cv2.getNumberOfCPUs() - 1)))
        readable, first = capture.read()
        if not readable or capture.get(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(*"ansi"):  # FFmpeg plays text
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

    def _open(self, *properties: int) -> cv2.VideoCapture:
        # An absolute path, so that FFmpeg never takes "10:30.mp4" for a protocol.
        return cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG, properties)

    def _decode(self, capture: cv2.VideoCapture, image: Image) -> Iterator[Image]:
        count, last_ms, readable = 0, 0.0, True
        while readable:
            count, last_ms = count + 1, capture.get(cv2.CAP_PROP_POS_MSEC)
            yield image
            readable, image = capture.read()
        if any(capture.grab() for _ in range(_READS_PAST_DAMAGE)):
            raise EdgeElmError(f"{self.path}: is damaged after frame {count - 1}; items there would go uncounted")
        if self._is_cut_short(count, last_ms):
            raise EdgeElmError(f"{self.path}: is cut short: it ends after {count} of its {self.expected_frames} frames")

    def _is_cut_short(self, count: int, last_ms: float) -> bool:
        enough = 0.97 * self.expected_frames - 2
        # At a variable frame rate the stated count is a guess, but the stated length holds.
        if max(count, last_ms / 1000 * self.fps) >= enough:
            return False
        # A clip that was trimmed without re-encoding still holds the frames that it skips.
        packets = self._open(cv2.CAP_PROP_FORMAT, -1)
        return sum(iter(packets.grab, False)) < enough
