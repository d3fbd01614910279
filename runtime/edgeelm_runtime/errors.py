class EdgeElmError(Exception):
    """A problem that the user can mend. Its message is one line that names the file and the cause."""


def first_line(error: BaseException) -> str:
    """A library's own message, cut down to fit in ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
