"""Names for the kinds of array that pass between stages."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Image: TypeAlias = NDArray[Any]
"""uint8, height x width x BGR, as OpenCV gives it."""

Array: TypeAlias = NDArray[Any]
