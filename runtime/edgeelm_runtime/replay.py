"""The loop: footage in; counts, events, close-ups and an annotated video out."""

import json
import re
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from edgeelm_runtime.annotation import annotate as draw
from edgeelm_runtime.annotation import video_writer
from edgeelm_runtime.errors import EdgeElmError
from edgeelm_runtime.files import PathLike, refuse_overwriting, replacing
from edgeelm_runtime.geometry import Line, Region
from edgeelm_runtime.images import encode_image
from edgeelm_runtime.models import Detector, load, load_classifier, load_detector
from edgeelm_runtime.progress import progress
from edgeelm_runtime.sorter import FrameLabeller, Item, Sorter
from edgeelm_runtime.sources import Recording


@dataclass(frozen=True)
class RunSummary:
    frames: int
    items: int
    counts: dict[str, int]
    ms_per_frame: float
    """The mean of all the work on a frame but decoding, with any files that it writes."""
    line: str | None


def run(
    model: PathLike | None,
    source: PathLike,
    *,
    classifier: PathLike | None = None,
    line: Line | str | None = None,
    region: Region | str | None = None,
    events: PathLike | None = None,
    annotate: PathLike | None = None,
    close_ups: PathLike | None = None,
    threads: int = 1,
) -> RunSummary:
    """Sort a video or a folder of frames. With a classifier alone, label whole frames."""
    refuse_overwriting([model, classifier, source], [events, annotate, close_ups])
    sorter = _open_sorter(model, classifier, line, region, threads)
    recording = Recording(source)
    counts: Counter[str] = Counter()
    frames, busy_s = 0, 0.0
    with ExitStack() as stack:
        log = stack.enter_context(stack.enter_context(replacing(events)).open("a")) if events else None
        film = stack.enter_context(video_writer(annotate, recording.fps)) if annotate else None
        images = stack.enter_context(closing(recording.frames()))
        for image in progress(images, "Frames", recording.expected_frames):
            started = time.perf_counter()
            try:
                items = sorter.process(image)
            except EdgeElmError as error:
                raise EdgeElmError(f"{source}: {error}") from error
            for item in items:
                counts[item.label] += 1
                if log:
                    print(json.dumps(_event(item)), file=log)
                if close_ups:
                    _save_close_up(item, Path(close_ups), recording.path.stem)
            if film:
                film(draw(image, sorter, counts))
            busy_s += time.perf_counter() - started
            frames += 1
    used_line = str(sorter.line) if sorter.line else None
    return RunSummary(frames, counts.total(), dict(sorted(counts.items())), 1000 * busy_s / frames, used_line)


def _open_sorter(
    model: PathLike | None,
    classifier: PathLike | None,
    line: Line | str | None,
    region: Region | str | None,
    threads: int,
) -> Sorter | FrameLabeller:
    if model and classifier:
        return Sorter(load_detector(model, threads), load_classifier(classifier, threads), line=line, region=region)
    if not (path := model or classifier):
        raise EdgeElmError("give a model to run, with --model")
    only = load(path, threads) if model else load_classifier(path, threads)
    if isinstance(only, Detector):
        return Sorter(only, line=line, region=region)
    if line:
        raise EdgeElmError(f"{path}: a classifier alone labels whole frames; counting at a line needs a detector")
    return FrameLabeller(only, region=region)


def _event(item: Item) -> dict[str, object]:
    place = {key: round(getattr(item, key), 1) for key in ("x", "y", "width", "height")}
    return {"id": item.id, "frame": item.frame, **place, "label": item.label, "score": round(item.score, 4)}


def _save_close_up(item: Item, folder: Path, source_name: str) -> None:
    label = re.sub(r'[\\/:*?"<>|\x00-\x1f]|^\.', "_", item.label)
    path, copy = folder / label / f"{source_name}-{item.id}.png", 1
    while path.exists():  # from another clip of the same name
        copy += 1
        path = path.with_name(f"{source_name}-{item.id}-{copy}.png")
    with replacing(path) as draft:
        draft.write_bytes(encode_image(item.picture, ".png"))
