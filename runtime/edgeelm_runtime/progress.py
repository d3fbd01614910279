from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Show a bar on standard error, if that is a terminal and the work lasts."""
    return tqdm(steps, description, total, leave=False, disable=None, delay=0.3, unit="")
