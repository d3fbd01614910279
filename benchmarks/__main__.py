"""edgeelm beside its peers, as docs/figures.md has it: python -m benchmarks [PART]... Linux only."""

import os
import tempfile
from pathlib import Path

import click

# As the command line does. It helps the peers too.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

import cv2

from benchmarks import accuracy, solver, speed, width
from benchmarks.measures import DEFAULT_DATA

_PARTS = {
    "frame": speed.frame,
    "photo": speed.photo,
    "busy": speed.busy_belt,
    "solver": solver.solver,
    "accuracy": accuracy.accuracy,
    "plot": accuracy.plot,
    "width": width.width,
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(_PARTS)))
@click.option("--data", type=click.Path(exists=True, path_type=Path), default=DEFAULT_DATA)
@click.option(
    "--work", type=click.Path(path_type=Path), help="Keep the plot and finished trials here, to carry on later."
)
def main(parts: tuple[str, ...], data: Path, work: Path | None) -> None:
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        (work := (work or Path(scratch)).absolute()).mkdir(parents=True, exist_ok=True)
        for part in parts or _PARTS:
            _PARTS[part](data.absolute(), work)


if __name__ == "__main__":
    main()
