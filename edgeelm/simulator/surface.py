"""Textures of the empty belt. Each repeats along x, the direction of travel."""

import cv2
import numpy as np

from edgeelm_runtime.arrays import Array, Image

SURFACES = ("perforated", "rubber", "slats")


def mottle(random: np.random.Generator, height: int, width: int, grain_px: float) -> Array:
    """Smooth noise of about unit spread, with blotches `grain_px` across."""
    coarse = random.standard_normal((int(height / grain_px) + 2, int(width / grain_px) + 2), np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def belt_surface(name: str, height: int, length: int, item_px: float, random: np.random.Generator) -> Image:
    """A loop of belt at least `length` long, with seeded wear and stains."""
    pitch = max(4, round(item_px * 0.55))
    length = -(-length // pitch) * pitch
    y, x = np.mgrid[:height, :length].astype(np.float32)
    along = x % pitch / pitch
    if name == "perforated":
        colour = (172, 170, 168)
        holes = (along < 0.7) & ((y / pitch + 1.3) % 3.4 < 0.75)
        shade = np.where(holes, 0.2 + 0.08 * mottle(random, height, length, pitch), 1.0)
    elif name == "rubber":
        colour = (66, 62, 56)
        shade = 1 + 0.25 * np.sin(along * 8 * np.pi) * np.sin(y / pitch * 8 * np.pi)
    elif name == "slats":
        colour = (170, 105, 45)
        hinge = (along + 0.15 * (y // (pitch / 2) % 2)) % 1
        shade = np.where(hinge < 0.12, 0.45, 1.1 - 0.2 * hinge)
    else:
        raise ValueError(f"no belt surface is called {name!r}; choose from {', '.join(SURFACES)}")
    stains = np.clip(mottle(random, height, length, item_px * 0.4) - 1.8, 0, 1)
    wear = 0.03 * (mottle(random, height, length, item_px * 2) + mottle(random, height, length, 2))
    shade = cv2.GaussianBlur((shade * (1 + wear - 0.3 * stains)).astype(np.float32), (0, 0), 0.7)
    return np.clip(shade[..., None] * colour, 0, 255).astype(np.uint8)
