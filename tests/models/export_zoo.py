"""Exports small networks of many families, in the ways that people do, with what ONNX Runtime computes for them.

Each becomes NAME.onnx and NAME.json, as in the conformance suite. The weights are seeded noise, except distilgpt2's.
"""

import base64
import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
import transformers as hf
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import float16, optimizer

OUT = Path(sys.argv[1])
ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
cases = []


class Wrapper(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, names: list) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs)))[0]


def wire(array: np.ndarray) -> dict:
    return {"type": array.dtype.name, "dims": list(array.shape), "base64": base64.b64encode(array.tobytes()).decode()}


def session(name: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(OUT / f"{name}.onnx", options)


def record(name: str, feeds: dict, share: float = 1e-4) -> None:
    """`share` is the error allowed, as a share of the largest output."""
    runner = session(name)
    inputs = {port.name: feeds[port.name] for port in runner.get_inputs()}
    outputs = dict(zip((port.name for port in runner.get_outputs()), runner.run(None, inputs)))
    atol = share * max(float(np.abs(value).max()) for value in outputs.values())
    tensors = {side: {k: wire(v) for k, v in named.items()} for side, named in (("inputs", inputs), ("outputs", outputs))}
    (OUT / f"{name}.json").write_text(json.dumps({**tensors, "rtol": 0, "atol": atol}))
    cases.append(name)


def export(family: str, model: torch.nn.Module, inputs: dict, free: dict) -> dict:
    wrapper, feeds = Wrapper(model, list(inputs)).eval(), {key: value.numpy() for key, value in inputs.items()}
    common = {"args": tuple(inputs.values()), "input_names": list(inputs), "output_names": ["y"], "verbose": False}
    axes = dict.fromkeys(inputs, free)
    torch.onnx.export(wrapper, f=OUT / f"{family}-script.onnx", dynamo=False, opset_version=14, dynamic_axes=axes, **common)
    shapes = (tuple(dict.fromkeys(free, torch.export.Dim.AUTO) for _ in inputs),)
    torch.onnx.export(wrapper, f=OUT / f"{family}-dynamo.onnx", dynamo=True, dynamic_shapes=shapes, external_data=False, **common)
    record(f"{family}-script", feeds)
    record(f"{family}-dynamo", feeds)
    return feeds


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds: dict) -> None:
        self.batches = iter([feeds])

    def get_next(self) -> dict | None:
        return next(self.batches, None)


def compress(family: str, feeds: dict) -> None:
    """One step of rounding that falls the other way changes a quantised result by about a hundredth."""
    source = OUT / f"{family}-script.onnx"
    quantization.quantize_dynamic(source, OUT / f"{family}-dynamic8.onnx", weight_type=quantization.QuantType.QUInt8)
    quantization.quantize_static(source, OUT / f"{family}-qdq8.onnx", Calibration(feeds), op_types_to_quantize=["Conv", "MatMul", "Gemm"])
    onnx.save(float16.convert_float_to_float16(onnx.load(source), keep_io_types=True), OUT / f"{family}-half.onnx")
    for kind, share in (("dynamic8", 5e-2), ("qdq8", 5e-2), ("half", 1e-2)):
        record(f"{family}-{kind}", feeds, share)


def zoo() -> None:
    torch.manual_seed(0)
    mask = torch.ones(2, 6, dtype=torch.int64)
    mask[1, 4:] = 0
    text, by_token = {"input_ids": torch.randint(3, 99, (2, 6)), "attention_mask": mask}, {0: "batch", 1: "length"}
    image, by_image = {"pixel_values": torch.randn(2, 3, 32, 32)}, {0: "batch"}
    words = {"vocab_size": 99, **ENCODER}

    feeds = export("bert", hf.BertModel(hf.BertConfig(**words, attn_implementation="eager")), text, by_token)
    compress("bert", feeds)
    optimizer.optimize_model(str(OUT / "bert-script.onnx"), "bert", 4, 32, opt_level=0).save_model_to_file(str(OUT / "bert-optimised.onnx"))
    record("bert-optimised", feeds)
    four_bits = MatMulNBitsQuantizer(onnx.load(OUT / "bert-script.onnx"), block_size=16)
    four_bits.process()
    onnx.save(four_bits.model.model, OUT / "bert-4bit.onnx")
    record("bert-4bit", feeds, 1e-3)

    export("roberta", hf.RobertaModel(hf.RobertaConfig(**words)), text, by_token)
    export("llama", hf.LlamaModel(hf.LlamaConfig(**words, num_key_value_heads=2, use_cache=False)), text, by_token)
    export("t5", hf.T5EncoderModel(hf.T5Config(vocab_size=99, d_model=32, d_kv=8, d_ff=64, num_layers=2, num_heads=4)), text, by_token)
    export("vit", hf.ViTModel(hf.ViTConfig(**ENCODER, image_size=32, patch_size=8)), image, by_image)
    export("swin", hf.SwinModel(hf.SwinConfig(image_size=32, embed_dim=16, depths=[2], num_heads=[2], window_size=4)), image, by_image)
    export("convnext", hf.ConvNextModel(hf.ConvNextConfig(num_stages=2, hidden_sizes=[8, 16], depths=[1, 1])), image, by_image)
    resnet = hf.ResNetModel(hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1]))
    compress("resnet", export("resnet", resnet, image, by_image))
    convolutions = {"conv_dim": [16, 16], "conv_stride": [5, 2], "conv_kernel": [10, 3], "num_conv_pos_embeddings": 8}
    export("wav2vec2", hf.Wav2Vec2Model(hf.Wav2Vec2Config(**ENCODER, **convolutions)), {"input_values": torch.randn(2, 200)}, by_token)


class Decoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = hf.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", attn_implementation="eager")

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor, *past: torch.Tensor) -> tuple:
        cache = tuple(zip(past[::2], past[1::2]))
        positions = (mask.cumsum(1) - 1)[:, -tokens.shape[1] :]
        result = self.model(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return result.logits[:, -1], *(part for layer in result.past_key_values for part in layer)


def decoder() -> dict:
    """Exports distilgpt2 with its KV cache, and returns a prompt with ONNX Runtime's greedy continuation."""
    past, present = ([f"{name}.{at}" for at in range(12)] for name in ("past", "present"))
    axes = {"tokens": {1: "new"}, "mask": {1: "total"}, **dict.fromkeys(past, {2: "past"}), **dict.fromkeys(present, {2: "total"})}
    sample = (torch.ones(1, 3, dtype=torch.int64), torch.ones(1, 5, dtype=torch.int64), *torch.zeros(12, 1, 12, 2, 64))
    names = {"input_names": ["tokens", "mask", *past], "output_names": ["logits", *present]}
    torch.onnx.export(Decoder().eval(), sample, OUT / "distilgpt2.onnx", dynamo=False, opset_version=14, dynamic_axes=axes, **names)

    prompt = hf.AutoTokenizer.from_pretrained("distilbert/distilgpt2").encode("A kiln is an oven that")
    runner, cache, new, tokens = session("distilgpt2"), np.zeros((12, 1, 12, 0, 64), np.float32), prompt, []
    for _ in range(12):
        feeds = {"tokens": np.int64([new]), "mask": np.ones((1, len(prompt) + len(tokens)), np.int64), **dict(zip(past, cache))}
        logits, *cache = runner.run(None, feeds)
        new = [int(logits.argmax())]
        tokens += new
    return {"prompt": prompt, "tokens": tokens}


zoo()
(OUT / "index.json").write_text(json.dumps({"cases": cases, "decoder": decoder()}))
