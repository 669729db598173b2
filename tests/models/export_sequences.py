"""Writes models that use sequences and optionals inside, each as NAME.onnx and NAME.json like the conformance suite's.

Some are PyTorch's exports, with what PyTorch computes. The others are ONNX's node tests that take or give sequences and
optionals, wrapped so that only tensors cross.
"""

import base64
import json
import sys
import warnings
from pathlib import Path
from typing import List, Optional

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

OUT = Path(sys.argv[1])
WIRE_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13}
cases = []


def wire(array: np.ndarray) -> dict:
    return {"type": array.dtype.name, "dims": list(array.shape), "base64": base64.b64encode(array.tobytes()).decode()}


def record(name: str, model: onnx.ModelProto, inputs: dict, outputs: dict) -> None:
    onnx.save(model, OUT / f"{name}.onnx")
    sides = {"inputs": inputs, "outputs": outputs}
    tensors = {side: {key: wire(np.asarray(value)) for key, value in values.items()} for side, values in sides.items()}
    (OUT / f"{name}.json").write_text(json.dumps({**tensors, "rtol": 1e-3, "atol": 1e-5}))
    cases.append(name)


class Recurrence(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell = torch.nn.Linear(8, 8)
        self.norm = torch.nn.BatchNorm1d(8)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        state = torch.zeros_like(x[0])
        states: List[torch.Tensor] = []
        for step in x.unbind(0):
            state = torch.tanh(self.cell(state) + step)
            states.append(state)
        return self.norm(torch.stack(states, 2))


class Filter(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        kept = [x[:1]]
        for part in torch.split(x, 2):
            if part.sum() > 0:
                kept.append(part * kept[-1].mean())
        return torch.cat(kept)


class Edits(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows = [row * 2 for row in x.unbind(0)]
        for at in range(x.size(0) // 2):
            rows.insert(at, rows.pop() + at)
        del rows[1]
        return torch.stack(rows) * len(rows)


class RunningSum(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        total: Optional[torch.Tensor] = None
        for at in range(x.size(0)):
            total = x[at] if total is None else total + x[at]
        return x[0] if total is None else total


class Fallback(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        gate: Optional[torch.Tensor] = None
        if x.size(0) > 4:
            gate = x.sigmoid()
        return x if gate is None else x * gate


class Rotation(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        left, right = x.split(4, -1)
        first, second = x.unbind(1)
        head, tail = x.split([1, x.size(0) - 1])
        return torch.cat([-right, left], -1) + (first * second).unsqueeze(1) + torch.cat([tail, head])


class Chunks(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        front, back = x.chunk(2)
        return torch.cat([back.sin(), front])


def export(name: str, module: torch.nn.Module, dynamo: bool) -> None:
    file = OUT / f"{name}.onnx"
    sample = (torch.randn(6, 2, 8),)
    names = {"input_names": ["x"], "output_names": ["y"], "opset_version": 18 if dynamo else 17}
    if dynamo:
        shapes = ({0: torch.export.Dim.AUTO},)
        torch.onnx.export(module, sample, file, dynamo=True, dynamic_shapes=shapes, optimize=False, external_data=False, verbose=False, **names)
    else:
        torch.onnx.export(torch.jit.script(module), sample, file, dynamo=False, dynamic_axes={"x": {0: "steps"}}, **names)
    model = onnx.load(file)
    file.unlink()
    assert any(word in str(model) for word in ('op_type: "Sequence', 'op_type: "Optional')), f"{name} has only tensors"
    for steps in (4, 9):
        x = torch.randn(steps, 2, 8)
        record(f"{name}_{steps}", model, {"x": x.numpy()}, {"y": module(x).detach().numpy()})


def exports() -> None:
    torch.manual_seed(0)
    for kind in (Recurrence, Filter, Edits, RunningSum, Fallback):
        export(f"script_{kind.__name__}", kind().eval(), dynamo=False)
    for kind in (Rotation, Chunks):
        export(f"dynamo_{kind.__name__}", kind().eval(), dynamo=True)


def held_type(kind: onnx.TypeProto) -> onnx.TypeProto | None:
    """What a sequence or an optional holds."""
    for field in ("sequence_type", "optional_type"):
        if kind.HasField(field):
            return getattr(kind, field).elem_type
    return None


def element_type(kind: onnx.TypeProto) -> int:
    held = held_type(kind)
    return kind.tensor_type.elem_type if held is None else element_type(held)


def as_array(value: object) -> np.ndarray:
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


class Wrapper:
    """The nodes around a test's own. With `hides`, each container passes an If, so only a run knows what it holds."""

    def __init__(self, hides: bool) -> None:
        self.hides = hides
        self.ahead, self.behind = [], []
        self.inputs = {"always": np.array(True)} if hides else {}
        self.outputs = {}

    def feed(self, name: str, kind: onnx.TypeProto, value: object) -> None:
        held = held_type(kind)
        if held is None:
            self.inputs[name] = as_array(value)
            return
        made = f"{name}_made" if self.hides else name
        if kind.HasField("sequence_type"):
            parts = [f"{name}_{at}" for at in range(len(value))]
            self.inputs.update(zip(parts, map(as_array, value)))
            empty = helper.make_node("SequenceEmpty", [], [made], dtype=element_type(kind))
            self.ahead.append(helper.make_node("SequenceConstruct", parts, [made]) if parts else empty)
        elif value is None:
            self.ahead.append(helper.make_node("Optional", [], [made], type=held))
        else:
            self.feed(f"{name}_held", held, value)
            self.ahead.append(helper.make_node("Optional", [f"{name}_held"], [made]))
        if self.hides:
            self.hide(made, name, kind)

    def hide(self, made: str, name: str, kind: onnx.TypeProto) -> None:
        def branch(node: onnx.NodeProto) -> onnx.GraphProto:
            return helper.make_graph([node], node.output[0], [], [helper.make_value_info(node.output[0], kind)])

        given = helper.make_node("Identity", [made], [f"{name}_given"])
        if kind.HasField("sequence_type"):
            empty = helper.make_node("SequenceEmpty", [], [f"{name}_empty"], dtype=element_type(kind))
        else:
            empty = helper.make_node("Optional", [], [f"{name}_empty"], type=held_type(kind))
        self.ahead.append(helper.make_node("If", ["always"], [name], then_branch=branch(given), else_branch=branch(empty)))

    def expect(self, name: str, kind: onnx.TypeProto, value: object) -> None:
        held = held_type(kind)
        if held is None:
            self.outputs[name] = as_array(value)
        elif kind.HasField("sequence_type"):
            self.behind.append(helper.make_node("SequenceLength", [name], [f"{name}_length"]))
            self.outputs[f"{name}_length"] = np.int64(len(value))
            for at, tensor in enumerate(value):
                self.behind.append(helper.make_node("Constant", [], [f"{name}_at_{at}"], value_int=at))
                self.behind.append(helper.make_node("SequenceAt", [name, f"{name}_at_{at}"], [f"{name}_{at}"]))
                self.outputs[f"{name}_{at}"] = as_array(tensor)
        else:
            self.behind.append(helper.make_node("OptionalHasElement", [name], [f"{name}_has"]))
            self.outputs[f"{name}_has"] = np.array(value is not None)
            if value is not None:
                self.behind.append(helper.make_node("OptionalGetElement", [name], [f"{name}_held"]))
                self.expect(f"{name}_held", held, value)

    def around(self, model: onnx.ModelProto) -> onnx.ModelProto:
        def ports(values: dict) -> list:
            return [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape) for name, value in values.items()]

        nodes = [*self.ahead, *model.graph.node, *self.behind]
        graph = helper.make_graph(nodes, "wrapped", ports(self.inputs), ports(self.outputs), model.graph.initializer)
        return helper.make_model(graph, opset_imports=model.opset_import)


def node_tests() -> None:
    for case in collect_testcases():
        graph = case.model.graph
        types = [port.type for port in [*graph.input, *graph.output]]
        if all(held_type(kind) is None for kind in types) or any(element_type(kind) not in WIRE_TYPES for kind in types):
            continue
        inputs, outputs = case.data_sets[0]
        for hides in (False, True):
            wrapper = Wrapper(hides)
            for port, value in zip(graph.input, inputs):
                wrapper.feed(port.name, port.type, value)
            for port, value in zip(graph.output, outputs):
                wrapper.expect(port.name, port.type, value)
            record(case.name + "_hidden" * hides, wrapper.around(case.model), wrapper.inputs, wrapper.outputs)


warnings.simplefilter("ignore")
exports()
node_tests()
(OUT / "index.json").write_text(json.dumps(cases))
