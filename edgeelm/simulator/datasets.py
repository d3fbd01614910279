"""Training data from the simulator, in the layouts that `train` reads."""

from collections import Counter
from itertools import islice
from pathlib import Path

from edgeelm.data.yolo import write_marked_frame
from edgeelm.simulator.belt import Belt
from edgeelm_runtime.images import close_up, encode_image

_ENDLESS = 10**9


def _frames_to_cross(belt: Belt) -> int:
    return round(belt.settings.width / belt.settings.speed_px_per_frame)


def write_marked_frames(belt: Belt, folder: Path, frames: int) -> None:
    """Frames far enough apart to show different items. Every egg is marked `egg`, as a person would."""
    classes = list(dict.fromkeys(label.partition("-")[0] for label in belt.settings.labels))
    scenes = islice(belt.scenes(_ENDLESS, every=_frames_to_cross(belt) * 3 // 2), 1, frames + 1)
    for number, scene in enumerate(scenes, 1):
        class_ids = [classes.index(label.partition("-")[0]) for label in scene.labels]
        write_marked_frame(folder, f"frame-{number}", scene.image, scene.boxes, class_ids)
    (folder / "classes.txt").write_text("\n".join(classes) + "\n")


def write_close_ups(belt: Belt, folder: Path, photos_per_class: int) -> None:
    saved = Counter(dict.fromkeys(belt.settings.labels, 0))
    for scene in belt.scenes(_ENDLESS, every=_frames_to_cross(belt)):
        for box, label in zip(scene.boxes, scene.labels, strict=True):
            if saved[label] < photos_per_class and box[0] >= 0 and box[2] <= belt.settings.width:
                saved[label] += 1
                (folder / label).mkdir(parents=True, exist_ok=True)
                (folder / label / f"{saved[label]}.png").write_bytes(encode_image(close_up(scene.image, box), ".png"))
        if min(saved.values()) == photos_per_class:
            return
