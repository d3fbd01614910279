"""The most that edgeelm takes. docs/limits.md lists these."""

MAX_PIXELS = 120 * 10**6
MAX_CLASSES = 1000
MAX_ITEMS_IN_FRAME = 2000
MAX_IMAGE_BYTES = MAX_MODEL_BYTES = 10**9
MAX_MARKS_BYTES = 200 * 10**6
