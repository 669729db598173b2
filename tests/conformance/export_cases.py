"""Writes ONNX's backend node tests into a folder: NAME.onnx, and NAME.json with its inputs and expected outputs.

It keeps the tests whose tensors all have a type that the worker's messages carry, and leaves out the expanded forms
of functions, training, and random results.
"""

import base64
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

WIRE_TYPES = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13}
LEFT_OUT = {"Adagrad", "Adam", "Bernoulli", "Gradient", "Momentum", "RandomUniformLike"}
# These recorded a float32 transform, with 1.9e-7 for an exact 0 and a tolerance of 1e-7. They get the exact results.
RESTATED = ["test_dft_inverse", "test_dft_inverse_opset19"]


def in_float64(model: onnx.ModelProto, inputs: list) -> list:
    widened = [value.astype(np.float64) if value.dtype == np.float32 else value for value in inputs]
    feeds = {port.name: value for port, value in zip(model.graph.input, widened)}
    return [output.astype(np.float32) for output in ReferenceEvaluator(model).run(None, feeds)]


def wire(value: object) -> dict:
    array = numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    if array.dtype.kind in "OUS":
        strings = [item.decode() if isinstance(item, bytes) else str(item) for item in array.flat]
        return {"type": "string", "dims": list(array.shape), "strings": strings}
    return {"type": array.dtype.name, "dims": list(array.shape), "base64": base64.b64encode(array.tobytes()).decode()}


def main(out: Path) -> None:
    warnings.simplefilter("ignore")
    index = {}
    for case in collect_testcases():
        graph = case.model.graph
        operators = sorted({node.op_type for node in graph.node})
        if "_expanded" in case.name or "training" in case.name or LEFT_OUT.intersection(operators):
            continue
        if any(port.type.tensor_type.elem_type not in WIRE_TYPES for port in [*graph.input, *graph.output]):
            continue
        given, expected = case.data_sets[0]
        if case.name in RESTATED:
            expected = in_float64(case.model, given)
        inputs, outputs = (
            {port.name: wire(value) for port, value in zip(ports, values)}
            for ports, values in zip((graph.input, graph.output), (given, expected))
        )
        onnx.save(case.model, out / f"{case.name}.onnx")
        data = {"inputs": inputs, "outputs": outputs, "rtol": case.rtol, "atol": case.atol}
        (out / f"{case.name}.json").write_text(json.dumps(data))
        index[case.name] = "+".join(operators)
    (out / "index.json").write_text(json.dumps({"onnx": onnx.__version__, "cases": index, "restated": RESTATED}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
