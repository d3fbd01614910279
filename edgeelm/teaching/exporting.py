"""Writes the models and the line file into the working folder."""

from itertools import count
from pathlib import Path
from typing import Any

import tomli_w

from edgeelm.cache import digest
from edgeelm_runtime.files import write_whole

LINE_FILE = "line.toml"
_HEADING = "# Written by edgeelm teach ({}). If you edit this file, the next export sets it aside.\n"


def line_text(document: dict[str, Any]) -> str:
    text = ""
    for key, value in document.items():
        if isinstance(value, list):  # tomli_w would put short ones inline, where no more can be added under a heading
            text += "".join(f"\n[[{key}]]\n{tomli_w.dumps(table)}" for table in value)
        elif value or key == "page":
            text += "\n" * isinstance(value, dict) + tomli_w.dumps({key: value})
    return _HEADING.format(digest(text)[:8]) + text


def copy_models(folder: Path, models: list[Path]) -> None:
    for model in models:
        write_whole(folder / model.name, model.read_bytes())


def write_line(folder: Path, text: str) -> list[str]:
    """Returns notes for the user."""
    notes, path = [], folder / LINE_FILE
    if path.exists() and not _is_as_written(path.read_bytes().decode(errors="replace")):
        aside = next(each for number in count(1) if not (each := folder / f"line-edited-{number}.toml").exists())
        write_whole(aside, path.read_bytes())
        notes.append(f"{LINE_FILE} had been edited, so that version is kept as {aside.name}.")
    write_whole(path, text.encode())
    return notes


def _is_as_written(text: str) -> bool:
    heading, _, rest = text.partition("\n")
    return f"{heading}\n" == _HEADING.format(digest(rest)[:8])
