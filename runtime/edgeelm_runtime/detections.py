from dataclasses import dataclass

from edgeelm_runtime.arrays import Array


@dataclass(frozen=True)
class Detections:
    """The items in one frame, a row each, in source pixels."""

    boxes: Array
    """x1, y1, x2, y2."""
    scores: Array
    """How clearly each is an item, from 0 to 1."""
    class_scores: Array
    """A column for each class; a row sums to 1."""

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: Array) -> "Detections":
        return Detections(self.boxes[rows], self.scores[rows], self.class_scores[rows])

    @property
    def centres(self) -> Array:
        return (self.boxes[:, :2] + self.boxes[:, 2:]) / 2

    @property
    def sizes(self) -> Array:
        return self.boxes[:, 2:] - self.boxes[:, :2]

    @property
    def class_ids(self) -> Array:
        return self.class_scores.argmax(axis=1)
