"""The `edgeelm` command. Each command imports what it needs, so that none waits for torch."""

import json
import logging
import os
import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import click

from edgeelm.options import DEFAULT_BACKBONE, Precision, Target
from edgeelm_runtime.errors import EdgeElmError

_PATH = click.Path(path_type=Path, readable=False)
_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON alone on standard output.")
_threads_option = click.option("--threads", type=click.IntRange(1, 256), default=1, help="Threads for inference.")
_seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**32), default=0, help="The same seed gives the same result."
)


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except EdgeElmError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly on this one
        except OSError as error:
            raise click.ClickException(
                f"{error.filename}: {error.strerror}" if error.filename else str(error)
            ) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="edgeelm")
def main() -> None:
    """Count and sort items on a belt with a camera. Start with: edgeelm demo"""
    logging.basicConfig(format="Warning: %(message)s")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # errors name their cause in one line of ours
    # Between batches torch's threads would spin, and starve the threads that compute features.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Unwind as for Ctrl-C, so that no draft file is left behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def _limit_opencv(threads: int) -> None:
    import cv2

    cv2.setNumThreads(threads)


def _print_lines(lines: list[tuple[str, str]]) -> None:
    before = None
    for heading, finding in lines:
        click.echo(f"{'' if heading == before else heading:<14}{finding}")
        before = heading


@main.command()
@click.option("-o", "--output", type=_PATH, default="edgeelm-demo", help="The folder for what it makes.")
@click.option("--items", type=click.IntRange(1, 10_000), default=200, help="Items on the belt that is sorted.")
@_seed_option
def demo(output: Path, items: int, seed: int) -> None:
    """Train on a simulated belt, sort another, and print the score."""
    from edgeelm.demo import run_demo

    _limit_opencv(threads=1)
    run_demo(output, items, seed, click.echo)


@main.command()
@click.argument("data", type=_PATH)
@click.option("-o", "--output", type=_PATH, required=True, metavar="MODEL.onnx", help="The model file to write.")
@click.option("--target", type=click.Choice(get_args(Target)), default="cpu", help="Where the model will run.")
@click.option(
    "--precision",
    type=click.Choice(get_args(Precision)),
    default="auto",
    help="auto takes int8 on a CPU, unless cross-validation shows a loss.",
)
@click.option("--backbone", default=DEFAULT_BACKBONE, help="A convolutional timm model.")
@click.option("--weights", type=_PATH, help="The backbone's weights, for a site with no internet.")
@_seed_option
@click.option("--report", type=_PATH, metavar="FILE.html", help="Where the report goes, if not beside the model.")
@click.option("--no-report", is_flag=True, help="Write no report.")
def train(data: Path, output: Path, report: Path | None, no_report: bool, **options: Any) -> None:
    """Fit a model to the folder DATA.

    Marked frames (images/, labels/ and classes.txt, in the YOLO layout) give a detector.
    A folder of photos for each class gives a classifier.
    """
    from edgeelm import training

    _limit_opencv(threads=1)
    result = training.train(data, output, report=not no_report and (report or True), **options)
    _print_lines([*result.summary, *(("Wrote", str(path)) for path in (result.model, result.report) if path)])


@main.command("eval")
@click.argument("model", type=_PATH)
@click.argument("data", type=_PATH)
@_json_option
def evaluate(model: Path, data: Path, as_json: bool) -> None:
    """Score MODEL on the labelled folder DATA."""
    from edgeelm import evaluation
    from edgeelm.summary import quality_summary

    quality = evaluation.evaluate(model, data)
    if as_json:
        click.echo(
            json.dumps({**quality.figures(), "images": quality.images, "recall_by_class": quality.recall_by_class})
        )
    else:
        _print_lines(quality_summary(quality, "on"))


@main.command()
@click.argument("model", type=_PATH)
@click.argument("images", type=_PATH, nargs=-1, required=True, metavar="IMAGE...")
@_json_option
def predict(model: Path, images: tuple[Path, ...], as_json: bool) -> None:
    """Answer for each IMAGE, or each image in a folder."""
    from edgeelm.prediction import describe, predict_files

    failed = False
    for answer in predict_files(model, images):
        if isinstance(answer, EdgeElmError):
            click.ClickException(str(answer)).show()
            failed = True
        else:
            click.echo(json.dumps(answer) if as_json else describe(answer))
    sys.exit(int(failed))


@main.command()
@click.option("--model", type=_PATH, help="A detector, or a classifier to label whole frames.")
@click.option("--classifier", type=_PATH, help="A classifier that takes a close look at each item.")
@click.option("--source", type=_PATH, required=True, help="A video file or a folder of frames.")
@click.option("--line", help="x=239, y=100 or X1,Y1,X2,Y2.  [default: the middle, across the travel]")
@click.option("--roi", "region", metavar="X,Y,W,H", help="Look only at this region of the frame.")
@click.option("--events", type=_PATH, metavar="FILE.jsonl", help="Write a line of JSON for each item.")
@click.option("--annotate", type=_PATH, metavar="FILE.mp4", help="Write a video of what was seen.")
@click.option("--close-ups", type=_PATH, metavar="FOLDER", help="Save each item's picture, to train a classifier.")
@_threads_option
@_json_option
def run(as_json: bool, **options: Any) -> None:
    """Count and class the items that pass a line."""
    from edgeelm_runtime import replay

    _limit_opencv(options["threads"])
    summary = replay.run(**options)
    if as_json:
        click.echo(json.dumps(asdict(summary)))
        return
    where = f" at the line {summary.line}" if summary.line else ""
    _print_lines(
        [
            ("Items", f"{summary.items}{where}"),
            *(("Counts", f"{count} {label}") for label, count in summary.counts.items()),
            ("Frames", f"{summary.frames}, at {summary.ms_per_frame:.2f} ms each besides decoding"),
            *(("Wrote", str(options[key])) for key in ("events", "annotate", "close_ups") if options[key]),
        ]
    )


@main.command()
@click.argument("model", type=_PATH)
@click.option("--image", type=_PATH, help="Time this image, not a test pattern.")
@_threads_option
@_json_option
def bench(model: Path, image: Path | None, threads: int, as_json: bool) -> None:
    """Time MODEL on one image, from decoded pixels to the answer."""
    from edgeelm_runtime import timing

    _limit_opencv(threads)
    latency = timing.bench(model, image, threads=threads)
    text = (
        f"{latency.ms:.3f} ms for a {latency.width}x{latency.height} image (median; 95% within {latency.p95_ms:.3f} ms)"
    )
    click.echo(json.dumps(asdict(latency)) if as_json else text)
