"""The backbones and sizes that a classifier is chosen from."""

from typing import NamedTuple

from edgeelm.options import DEFAULT_BACKBONE, TrainingOptions

_MIDDLING, _LARGE = "mobilenetv3_large_100.ra_in1k", "convnext_tiny.fb_in22k"
_TRANSFORMER = "vit_small_patch14_dinov2.lvd142m"


class Design(NamedTuple):
    backbone: str
    side_px: int
    transformer: str | None = None

    def __str__(self) -> str:
        names = (name.partition(".")[0] for name in (self.backbone, self.transformer) if name)
        return f"{' with '.join(names)} at {self.side_px} px"

    @property
    def is_slow(self) -> bool:
        return self.backbone == _LARGE


def designs(options: TrainingOptions, usual_side_px: int) -> list[Design]:
    """From the quickest. Given a backbone or its weights, only the size is left to choose."""
    usual = Design(options.backbone, usual_side_px)
    if options.effort == "fast" and options.budget_ms is None:
        return [usual]
    smaller = [Design(options.backbone, side) for side in range(64, usual_side_px, 32)] if options.budget_ms else []
    if options.backbone != DEFAULT_BACKBONE or options.weights:
        return [*smaller, usual, Design(options.backbone, usual_side_px + 64)]
    between = [Design(_MIDDLING, 224), Design(_LARGE, 128)] if options.budget_ms else []
    return [*smaller, usual, *between, Design(_LARGE, 224), Design(_LARGE, 224, _TRANSFORMER)]
