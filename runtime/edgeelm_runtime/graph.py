"""Opens a model file in onnxruntime, and proves that it works here before it is used."""

import msgspec
import numpy as np
import onnxruntime

from edgeelm_runtime.arrays import Array, Image
from edgeelm_runtime.errors import EdgeElmError, first_line
from edgeelm_runtime.metadata import CHECKSUM_KEY, FORMAT_VERSION, INPUT_NAME, METADATA_KEY, Metadata, checksum


class Graph:
    """An ONNX graph that takes one BGR image."""

    def __init__(self, onnx_file: bytes, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # errors are raised; they need not be printed too
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(onnx_file, options, ["CPUExecutionProvider"])
        self._output_names = [output.name for output in self._session.get_outputs()]

    @property
    def properties(self) -> dict[str, str]:
        return self._session.get_modelmeta().custom_metadata_map

    @property
    def fixed_size(self) -> tuple[int, int] | None:
        """Width and height, if the graph takes only one size."""
        _, height, width, _ = self._session.get_inputs()[0].shape
        return (width, height) if isinstance(width, int) else None

    def __call__(self, image: Image) -> list[Array]:
        return self._session.run(self._output_names, {INPUT_NAME: image[None]})


class _Version(msgspec.Struct):
    format_version: int


def open_graph(model_file: bytes, name: str, threads: int = 1) -> tuple[Graph, Metadata]:
    try:
        graph = Graph(model_file, threads)
        properties = graph.properties
    except Exception as error:  # onnxruntime's errors share no narrower base
        cause = first_line(error).rpartition(" : ")[2]
        raise EdgeElmError(f"{name}: damaged, or not an ONNX model that onnxruntime reads: {cause}") from error
    if METADATA_KEY not in properties:
        raise EdgeElmError(f"{name}: an ONNX model, but not one made by `edgeelm train`")
    try:
        version = msgspec.json.decode(properties[METADATA_KEY], type=_Version).format_version
        if version > FORMAT_VERSION:
            raise EdgeElmError(
                f"{name}: has model format {version}, newer than the {FORMAT_VERSION} known here; upgrade edgeelm"
            )
        metadata: Metadata = msgspec.json.decode(properties[METADATA_KEY], type=Metadata)
    except msgspec.DecodeError as error:
        raise EdgeElmError(f"{name}: its metadata is damaged: {error}") from error
    stored = properties.get(CHECKSUM_KEY)
    if not stored or checksum(model_file, stored) != stored:
        raise EdgeElmError(f"{name}: damaged or edited since it was trained: its checksum does not match")
    _self_test(graph, metadata, name)
    return graph, metadata


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _self_test(graph: Graph, metadata: Metadata, name: str) -> None:
    probe = metadata.probe
    if probe is None:
        raise EdgeElmError(f"{name}: its metadata is damaged: it has no probe")
    for output, expected, tolerance in zip(graph(probe.image()), probe.expected, probe.tolerances, strict=True):
        difference = rms(output.ravel() - np.frombuffer(expected, "<f4"))
        if not difference <= tolerance:  # also true of NaN
            raise EdgeElmError(
                f"{name}: fails its self-test on this device: off by {difference:.3g} where "
                f"{tolerance:.3g} is allowed; if it is int8, train it with --precision float"
            )
