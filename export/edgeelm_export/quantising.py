"""int8 convolutions and products, in standard QuantizeLinear and DequantizeLinear operators."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from edgeelm_export.tracing import standardised
from edgeelm_runtime.arrays import Array, Image
from edgeelm_runtime.metadata import INPUT_NAME


class _Images(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, images: Sequence[Image]) -> None:
        self._feeds = ({INPUT_NAME: image[None]} for image in images)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def quantise(model: onnx.ModelProto, images: Sequence[Image]) -> onnx.ModelProto:
    """Set each activation's range from `images`."""
    # With only three input channels it is faster in float, and its rounding costs the most.
    first_convolution = next(node.name for node in model.graph.node if node.op_type == "Conv")
    # The quantiser always advises pre-processing, on the root logger. Tracing has done that work.
    muted_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, result = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
            onnx.save(model, source)
            quantize_static(
                source,
                result,
                _Images(images),
                op_types_to_quantize=["Conv", "Relu", "Clip", "Add", "MatMul"],
                nodes_to_exclude=[first_convolution],
                per_channel=True,
                activation_type=QuantType.QUInt8,
                weight_type=QuantType.QInt8,
                reduce_range=True,  # 7-bit weights cannot saturate on x86 without VNNI
                extra_options={"CalibMovingAverage": True},  # one outlier must not set a range
            )
            return standardised(onnx.load(result))
    finally:
        logging.disable(muted_level)
