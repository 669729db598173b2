"""Runs models on ONNX's reference evaluator. Each line of input is a request in JSON, and gets one line in reply."""

import base64
import json
import sys
import warnings

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun


class RandomUniformLike(OpRun):
    """The evaluator's own draws the same numbers in every run."""

    def _run(self, x, dtype=None, high=None, low=None, seed=None):
        if not hasattr(self, "generator"):
            self.generator = np.random.default_rng(int(seed))
        return (np.asarray(self.generator.uniform(low, high, x.shape), dtype=x.dtype),)


def from_wire(tensor: dict) -> np.ndarray:
    if tensor["type"] == "string":
        return np.array(tensor["data"], dtype=object).reshape(tensor["dims"])
    return np.frombuffer(base64.b64decode(tensor["data"]), dtype=tensor["type"]).reshape(tensor["dims"]).copy()


def to_wire(value: object, port: onnx.ValueInfoProto) -> dict:
    # Some of the evaluator's operators return a wider type than their schema gives.
    array = np.asarray(value).astype(onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type))
    if array.dtype == object:
        return {"type": "string", "dims": array.shape, "data": [str(element) for element in array.flat]}
    return {"type": array.dtype.name, "dims": array.shape, "data": base64.b64encode(array.tobytes()).decode()}


def runs(request: dict) -> list:
    model = onnx.load_from_string(base64.b64decode(request["model"]))
    evaluator = ReferenceEvaluator(model, new_ops=[RandomUniformLike])
    results = []
    for _ in range(request["count"]):
        outputs = evaluator.run(None, {name: from_wire(tensor) for name, tensor in request["inputs"].items()})
        results.append({port.name: to_wire(value, port) for port, value in zip(model.graph.output, outputs)})
    return results


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        try:
            reply = {"runs": runs(json.loads(line))}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"[:300]}
        print(json.dumps(reply), flush=True)
