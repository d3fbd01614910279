"""Reading and writing files so that a failure is clear and loses nothing."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from edgeelm_runtime.errors import EdgeElmError
from edgeelm_runtime.limits import MAX_MODEL_BYTES

PathLike: TypeAlias = str | os.PathLike[str]
_STREAM_FOLDERS = Path("/dev"), Path("/dev/fd")


def read_bytes(path: PathLike, most: int = MAX_MODEL_BYTES) -> bytes:
    try:
        if Path(path).stat().st_size > most or Path(path).is_char_device():
            raise EdgeElmError(f"{path}: is larger than the limit of {most // 10**6} MB")
        return Path(path).read_bytes()
    except OSError as error:
        raise EdgeElmError(f"{path}: {error.strerror}") from error


def visible_entries(folder: Path) -> list[Path]:
    """A folder's entries without the system's litter, with numbers in order: 2 comes before 10."""
    entries = (
        entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX", "@eaDir", "$RECYCLE.BIN"))
    )
    return sorted(entries, key=_natural_order)


def visible_files(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """Those of its subfolders too. A link back to a folder above is passed over."""
    found, above = [], (*above, folder.resolve())
    for entry in visible_entries(folder):
        if not entry.is_dir():
            found.append(entry)
        elif entry.resolve() not in above:
            found += visible_files(entry, above)
    return found


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def inside(folder: Path, path: Path) -> Path:
    """The path, if no link or `..` takes it out of the folder."""
    if not path.resolve().is_relative_to(folder.resolve()):
        raise EdgeElmError(f"{path}: leads outside {folder}; copy the file there instead")
    return path


def refuse_overwriting(inputs: Iterable[PathLike | None], outputs: Iterable[PathLike | None]) -> None:
    taken = {Path(path).resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if (resolved := Path(path).resolve()) in taken:
            raise EdgeElmError(f"{path}: this command already reads or writes that file; choose another name")
        taken.add(resolved)


def write_whole(path: PathLike, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft to write. It takes the place of `path` in one step, if the block succeeds."""
    if Path(path).is_dir():
        raise EdgeElmError(f"{path}: is a folder; give the name of a file")
    if Path(path).parent in _STREAM_FOLDERS or (Path(path).exists() and not Path(path).is_file()):
        yield Path(path)  # a pipe or a device, such as /dev/stdout, must not be replaced
        return
    final = Path(path).resolve()
    # The suffix stays, because OpenCV picks a format by it.
    draft = final.with_name(f".edgeelm-{secrets.token_hex(4)}{final.suffix}")
    try:
        try:
            final.parent.mkdir(parents=True, exist_ok=True)
            draft.touch()
        except OSError as error:
            raise EdgeElmError(f"{path}: cannot be written: {error.strerror}") from error
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(final)
    finally:
        with suppress(OSError):
            draft.unlink()
