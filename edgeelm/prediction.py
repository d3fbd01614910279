"""A model's answers for image files, as `edgeelm predict` prints them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from edgeelm.streaming import in_parallel
from edgeelm_runtime.arrays import Image
from edgeelm_runtime.errors import EdgeElmError
from edgeelm_runtime.images import list_images, read_image
from edgeelm_runtime.models import Classifier, Detector, load


def predict_files(model: Path, paths: Iterable[Path]) -> Iterator[dict[str, Any] | EdgeElmError]:
    """An answer for each image, in order. One bad file does not stop the others."""
    loaded = load(model)
    files = []
    for path in paths:
        if not (found := list_images(path, nested=True) if path.is_dir() else [path]):
            raise EdgeElmError(f"{path}: this folder holds no images")
        files += found

    def answer(path: Path) -> dict[str, Any] | EdgeElmError:
        try:
            return {"path": str(path), **_answer(loaded, read_image(path))}
        except EdgeElmError as error:
            return error

    return in_parallel(answer, files)


def _answer(model: Detector | Classifier, image: Image) -> dict[str, Any]:
    if isinstance(model, Classifier):
        found = model.classify(image)
        return {
            "label": found.label,
            "score": round(found.score, 4),
            "best_class": found.best_class,
            "novelty": round(found.novelty, 3),
        }
    items = model.detect(image)
    columns = (
        items.class_ids,
        items.scores * items.class_scores.max(axis=1),
        items.centres.round(1),
        items.boxes.round(1),
    )
    return {
        "items": [
            {"label": model.classes[class_id], "score": round(score, 4), "x": x, "y": y, "box": box}
            for class_id, score, (x, y), box in zip(*(column.tolist() for column in columns), strict=True)
        ]
    }


def describe(answer: dict[str, Any]) -> str:
    if "items" in answer:
        counts = Counter(item["label"] for item in answer["items"])
        text = ", ".join(f"{count} {label}" for label, count in counts.most_common()) or "nothing"
    elif answer["label"] == answer["best_class"]:
        text = f"{answer['label']} ({answer['score']:.0%})"
    else:
        text = f"{answer['label']} (nearest: {answer['best_class']})"
    return f"{answer['path']}: {text}"
