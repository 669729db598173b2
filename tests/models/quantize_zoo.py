"""Quantises a small CNN and a small transformer with each of ONNX Runtime's tools, and records what it computes for them.

Each becomes NAME.onnx and NAME.json, as in the conformance suite. The weights are seeded noise. The formats of
DequantizePacked, which ONNX Runtime lacks, are recorded from ONNX's reference evaluator.
"""

import base64
import itertools
import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
import transformers as hf
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops import op_dequantize_packed as gguf
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer
from onnxruntime.transformers import optimizer
from torch import nn

OUT = Path(sys.argv[1])
LEVELS = onnxruntime.GraphOptimizationLevel
# As shares of the largest output. One step of rounding that falls the other way moves a result by about a hundredth.
ROUNDED, EXACT = 4e-2, 1e-4
cases, operators = [], Counter()


def path(name: str) -> Path:
    return OUT / f"{name}.onnx"


def write(name: str, inputs: dict, outputs: dict, atol: float) -> None:
    def wire(array: np.ndarray) -> dict:
        return {"type": array.dtype.name, "dims": list(array.shape), "base64": base64.b64encode(array.tobytes()).decode()}

    tensors = {side: {k: wire(v) for k, v in named.items()} for side, named in (("inputs", inputs), ("outputs", outputs))}
    (OUT / f"{name}.json").write_text(json.dumps({**tensors, "rtol": 0, "atol": atol}))
    cases.append(name)
    operators.update(node.op_type for node in onnx.load(path(name)).graph.node)


def session(name: str, level: LEVELS = LEVELS.ORT_DISABLE_ALL, save_as: str = "") -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = level, 3
    # Otherwise int8 pairs are not fused on x86.
    options.add_session_config_entry("session.qdqisint8allowed", "1")
    if save_as:
        options.optimized_model_filepath = str(path(save_as))
    # Its layouts depend on the processor.
    return onnxruntime.InferenceSession(path(name), options, disabled_optimizers=["NchwcTransformer"])


def record(name: str, feeds: dict, share: float) -> None:
    runner = session(name)
    outputs = dict(zip((port.name for port in runner.get_outputs()), runner.run(None, feeds)))
    write(name, feeds, outputs, share * max(float(np.abs(value).max()) for value in outputs.values()))


class Network(nn.Module):
    """Has each kind of layer that static quantisation has an operator for."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.depthwise = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, groups=8)
        self.gate, self.mix, self.head = nn.Conv2d(8, 8, 1), nn.Conv2d(16, 12, 3, stride=2), nn.Linear(12, 5)

    def forward(self, image: torch.Tensor) -> tuple:
        x = nn.functional.max_pool2d(torch.relu(self.stem(image)), 2)
        y = nn.functional.leaky_relu(self.depthwise(nn.functional.pad(x, (1, 1, 1, 1), "reflect")), 0.1)
        y = y * torch.sigmoid(self.gate(y.mean((2, 3), keepdim=True))) + x
        blurred = nn.functional.interpolate(nn.functional.avg_pool2d(y, 2), scale_factor=2)
        mixed = self.mix(torch.cat([y, blurred], 1))
        features = torch.where(image[:, :1, :3, :3] > 0, mixed, torch.sigmoid(mixed))
        scores = self.head(nn.functional.adaptive_avg_pool2d(features, 1).flatten(1))
        return features, torch.softmax(scores, 1)


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 72}
        self.model = hf.BertModel(hf.BertConfig(vocab_size=99, max_position_embeddings=16, initializer_range=0.2, attn_implementation="eager", **sizes))

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> torch.Tensor:
        return self.model(ids, mask, types)[0]


def export(name: str, model: nn.Module, inputs: dict, free: dict) -> dict:
    axes = dict.fromkeys(inputs, free)
    torch.onnx.export(model.eval(), tuple(inputs.values()), path(name), dynamo=False, opset_version=17, input_names=list(inputs), dynamic_axes=axes)
    return {key: value.numpy() for key, value in inputs.items()}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds: dict) -> None:
        self.batches = iter([feeds])

    def get_next(self) -> dict | None:
        return next(self.batches, None)


def statically(source: str, feeds: dict) -> None:
    def quantize(name: str, form: QuantFormat, activations: QuantType, weights: QuantType, per_channel: bool) -> None:
        # Where is quantised only with this option.
        options = {"activation_type": activations, "weight_type": weights, "extra_options": {"ForceQuantizeNoInputCheck": source == "cnn"}}
        # Without VNNI, x86 kernels saturate sums of full-range int8 weights.
        options["reduce_range"] = weights == QuantType.QInt8
        quantization.quantize_static(path(source), path(name), Calibration(feeds), form, per_channel=per_channel, **options)
        record(name, feeds, ROUNDED)

    for form, (kind, per_channel) in itertools.product(QuantFormat, ((QuantType.QUInt8, False), (QuantType.QInt8, True))):
        name = f"{source}-{form.name}-{kind.name}"
        quantize(name, form, kind, kind, per_channel)
        session(name, LEVELS.ORT_ENABLE_ALL, f"{name}-saved")
        record(f"{name}-saved", feeds, ROUNDED)
    quantize(f"{source}-wide", QuantFormat.QDQ, QuantType.QUInt16, QuantType.QInt8, True)
    quantize(f"{source}-narrow", QuantFormat.QDQ, QuantType.QUInt8, QuantType.QInt4, True)


def weights_only(source: str, feeds: dict) -> None:
    def save(name: str, quantizer: MatMulNBitsQuantizer | MatMulBnb4Quantizer) -> None:
        quantizer.process()
        onnx.save(quantizer.model.model, path(name))
        record(name, feeds, EXACT)

    forms = [(QuantFormat.QOperator, bits) for bits in (2, 4, 8)] + [(QuantFormat.QDQ, 4)]
    for (form, bits), symmetric in itertools.product(forms, (False, True)):
        kinds = ("MatMul", "Gather") if (form, bits) == (QuantFormat.QOperator, 4) else ("MatMul",)
        config = DefaultWeightOnlyQuantConfig(16, symmetric, quant_format=form, op_types_to_quantize=kinds, bits=bits)
        save(f"{source}-{form.name}-{bits}bit-{symmetric}", MatMulNBitsQuantizer(onnx.load(path(source)), bits, algo_config=config))
    for quant_type in (MatMulBnb4Quantizer.FP4, MatMulBnb4Quantizer.NF4):
        save(f"{source}-bnb4-{quant_type}", MatMulBnb4Quantizer(onnx.load(path(source)), quant_type, 64))


def fused_then_quantized(source: str, feeds: dict) -> None:
    optimizer.optimize_model(str(path(source)), "bert", 4, 32, opt_level=0).save_model_to_file(str(path("fused")))
    untyped = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(path("fused"), path("fused-dynamic"), weight_type=QuantType.QUInt8, extra_options=untyped)
    record("fused-dynamic", feeds, ROUNDED)


def gguf_formats() -> None:
    """Random bytes make scales of every size, with infinities and NaN among them."""
    rng = np.random.default_rng(0)
    for name, number in gguf.GGUF_FORMATS.items():
        if name.startswith(("gguf:iq1", "gguf:iq2", "gguf:iq3")):
            continue
        elements, size = gguf.GGUF_BLOCK_SIZES[number]
        text = f'<opset_import: ["": 29]> g (uint8[n] x) => (float[a, b] y) {{ y = DequantizePacked <format = "{name}", shape = [20, {2 * elements}]> (x) }}'
        model, case = onnx.parser.parse_model(text), name.replace(":", "-")
        onnx.save(model, path(case))
        feeds = {"x": rng.integers(0, 256, 40 * size, np.uint8)}
        with np.errstate(all="ignore"):
            write(case, feeds, {"y": ReferenceEvaluator(model).run(None, feeds)[0]}, 0)


torch.manual_seed(0)
statically("cnn", export("cnn", Network(), {"image": torch.randn(2, 3, 16, 16)}, {0: "batch"}))
ones = torch.ones(2, 6, dtype=torch.int64)
text_feeds = export("bert", Encoder(), {"ids": torch.randint(3, 99, (2, 6)), "mask": ones, "types": ones.tril()}, {0: "batch", 1: "length"})
statically("bert", text_feeds)
weights_only("bert", text_feeds)
fused_then_quantized("bert", text_feeds)
gguf_formats()
(OUT / "index.json").write_text(json.dumps({"cases": cases, "operators": operators}))
