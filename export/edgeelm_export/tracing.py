"""Turns a torch module into an ONNX graph that old and new onnxruntimes both load."""

import io
import warnings
from collections.abc import Sequence

import onnx
import torch

OPSET = 17
IR_VERSION = 8


def trace(
    module: torch.nn.Module, example: torch.Tensor, input_name: str, output_names: Sequence[str], any_size: bool = False
) -> onnx.ModelProto:
    """With `any_size`, the height and width of the NHWC input and outputs stay free."""
    free = {name: {1: f"{name}_height", 2: f"{name}_width"} for name in (input_name, *output_names)}
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the result is compared with torch before it is saved
        # The tracing exporter writes opset 17 itself; the newer one starts at 18 and converts down.
        torch.onnx.export(
            module.eval(),
            (example,),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=[input_name],
            output_names=output_names,
            dynamic_axes=free if any_size else None,
        )
    return standardised(onnx.load_from_string(file.getvalue()))


def standardised(model: onnx.ModelProto) -> onnx.ModelProto:
    """Declare only the standard domain: old onnxruntimes refuse others even when they are unused."""
    del model.opset_import[:]
    model.opset_import.append(onnx.helper.make_opsetid("", OPSET))
    model.ir_version = IR_VERSION
    return model
