"""YOLO26n with random weights: as fast as the trained one, and useless for accuracy.

Ultralytics runs in an environment of its own, offline and with analytics off.
"""

import logging
import os
import subprocess
import venv
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

_ENVIRONMENT = Path(__file__).resolve().parents[2] / ".venv-peer"
_PRELUDE = "import sys, time, shutil\nfrom ultralytics import YOLO, settings\nsettings.update(sync=False)\n"
_EXPORT = 'shutil.move(YOLO(sys.argv[1] + ".yaml").export(format="onnx", imgsz=int(sys.argv[2])), sys.argv[3])'
_TRACK = """
model = YOLO(sys.argv[1], task="detect")
results = model.track(sys.argv[2], imgsz=320, stream=True, tracker="bytetrack.yaml", verbose=False)
next(results)
started = time.perf_counter()
print(sum(1 for _ in results) / (time.perf_counter() - started))
"""


def _in_its_environment(program: str, work: Path, *arguments: object) -> str:
    if not (ready := _ENVIRONMENT / "ready").exists():
        venv.create(_ENVIRONMENT, with_pip=True, symlinks=True)
        packages = "ultralytics", "onnx", "onnxruntime", "onnxslim", "lap"
        subprocess.run([_ENVIRONMENT / "bin/pip", "install", "--quiet", *packages], check=True, capture_output=True)
        ready.touch()
    offline = os.environ | {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(work)}
    command = [_ENVIRONMENT / "bin/python", "-c", _PRELUDE + program, *map(str, arguments)]
    return subprocess.run(command, cwd=work, env=offline, check=True, capture_output=True, text=True).stdout


def _exported(name: str, side_px: int, work: Path) -> Path:
    if not (path := work / f"{name}-{side_px}.onnx").exists():
        _in_its_environment(_EXPORT, work, name, side_px, path)
    return path


def graph_alone(name: str, side_px: int, precision: str, work: Path) -> Callable[[], object]:
    """One run on one thread, with no resizing or other work around it."""
    path, feed = (
        _exported(name, side_px, work),
        {"images": np.random.default_rng(0).random((1, 3, side_px, side_px), np.float32)},
    )
    if precision == "int8":
        feeds = iter([feed])
        reader = type("Reader", (CalibrationDataReader,), {"get_next": lambda _: next(feeds, None)})()
        logging.disable(logging.WARNING)
        quantize_static(
            path, path := path.with_suffix(".int8.onnx"), reader, per_channel=True, activation_type=QuantType.QUInt8
        )
        logging.disable(logging.NOTSET)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, feed)


def track_loop_fps(video: Path, work: Path) -> float:
    """With random weights it finds nothing, so its tracker has no work, which flatters it."""
    return float(_in_its_environment(_TRACK, work, _exported("yolo26n", 320, work), video).splitlines()[-1])
