"""Exports small networks with seeded weights, and saves each as ONNX Runtime's optimisers leave it.

index.json lists the saved files, each with its source, its inputs and the operators of ONNX Runtime's that it holds.
"""

import json
import sys
from pathlib import Path

import onnx
import onnxruntime
import torch
import transformers as hf
from onnxruntime import GraphOptimizationLevel as Level
from onnxruntime.transformers import optimizer
from onnxruntime.transformers.fusion_options import FusionOptions
from torch import nn

OUT = Path(sys.argv[1])
HEADS, WIDTH = 4, 32
ENCODER = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": HEADS, "intermediate_size": 64}
EAGER = {"attn_implementation": "eager"}
cases = []


class Wrapper(nn.Module):
    def __init__(self, model: nn.Module, names: list) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs)))[0]


class Network:
    def __init__(self, name: str, model: nn.Module, inputs: dict, free: dict, opset: int = 14) -> None:
        # Fresh biases are zeros and fresh norms are ones, which would hide a fusion that drops them.
        for parameter in model.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
        self.name, self.inputs, self.source = name, inputs, OUT / f"{name}.onnx"
        names = {"input_names": list(inputs), "output_names": ["y"], "dynamic_axes": dict.fromkeys(inputs, free)}
        wrapper = Wrapper(model, list(inputs)).eval()
        torch.onnx.export(wrapper, tuple(inputs.values()), self.source, dynamo=False, opset_version=opset, **names)
        self.save("extended", Level.ORT_ENABLE_EXTENDED)

    def record(self, file: Path) -> None:
        graph = onnx.load(file).graph
        types = {port.name: onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type).name for port in graph.input}
        inputs = {name: {"type": types[name], "dims": list(x.shape), "values": x.flatten().tolist()} for name, x in self.inputs.items()}
        operators = sorted({node.op_type for node in graph.node if node.domain})
        cases.append({"file": file.name, "source": self.source.name, "inputs": inputs, "operators": operators})

    def save(self, variant: str, level: Level) -> None:
        file = OUT / f"{self.name}-{variant}.onnx"
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level, options.optimized_model_filepath = level, str(file)
        onnxruntime.InferenceSession(self.source, options)
        self.record(file)

    def fuse(self, variant: str, model_type: str, opt_level: int = 0, **changes: bool) -> "Network":
        file = OUT / f"{self.name}-{variant}.onnx"
        options = FusionOptions(model_type)
        for option, value in changes.items():
            setattr(options, option, value)
        sizes = (0, 0) if model_type in ("unet", "swin") else (HEADS, WIDTH)
        optimizer.optimize_model(str(self.source), model_type, *sizes, options, opt_level).save_model_to_file(str(file))
        self.record(file)
        return self

    def fuse_as_optimum(self, model_type: str) -> "Network":
        """Its levels O2 and O3. O1 is less than the extended level, and O4 is O3 in float16."""
        return self.fuse("o2", model_type, 2).fuse("o3", model_type, 2, enable_gelu_approximation=True)


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(3))
        self.out = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: torch.Tensor, context: torch.Tensor) -> torch.Tensor:
        def split(y: torch.Tensor) -> torch.Tensor:
            return y.view(x.shape[0], -1, HEADS, WIDTH // HEADS).transpose(1, 2)

        heads = nn.functional.scaled_dot_product_attention(split(self.query(x)), split(self.key(context)), split(self.value(context)))
        return self.out(heads.transpose(1, 2).reshape(x.shape[0], -1, WIDTH))


class UNetBlock(nn.Module):
    """A residual block and a transformer block, as Stable Diffusion has them."""

    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(nn.Conv2d(WIDTH, WIDTH, 3, padding=1) for _ in range(3))
        self.group_norms = nn.ModuleList(nn.GroupNorm(8, WIDTH) for _ in range(3))
        self.layer_norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(3))
        self.own, self.cross = Attention(), Attention()
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, sample: torch.Tensor, context: torch.Tensor) -> tuple:
        image = first = self.convolutions[0](sample)
        for norm, convolution in zip(self.group_norms[:2], self.convolutions[1:]):
            image = convolution(nn.functional.silu(norm(image)))
        x = self.group_norms[2](image + first).permute(0, 2, 3, 1).flatten(1, 2)
        normalized = self.layer_norms[0](x)
        x = self.own(normalized, normalized) + x
        x = self.cross(self.layer_norms[1](x), context) + x
        hidden, gate = self.up(self.layer_norms[2](x)).chunk(2, dim=-1)
        return (self.down(hidden * nn.functional.gelu(gate)) + x,)


class Perceptron(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        activations = [nn.ReLU(), nn.LeakyReLU(0.2), nn.ELU(), nn.SELU(), nn.Hardsigmoid(), nn.Tanh(), nn.Sigmoid()]
        self.layers = nn.Sequential(*(layer for activation in activations for layer in (nn.Linear(16, 16), activation)))

    def forward(self, x: torch.Tensor) -> tuple:
        return (self.layers(x),)


def language() -> None:
    mask = torch.ones(2, 6, dtype=torch.int64)
    mask[1, 4:] = 0
    text, by_token = {"input_ids": torch.randint(3, 99, (2, 6)), "attention_mask": mask}, {0: "batch", 1: "length"}
    words = {"vocab_size": 99, **ENCODER}
    segments = {**text, "token_type_ids": torch.randint(0, 2, (2, 6))}
    bert = Network("bert", hf.BertModel(hf.BertConfig(**words, **EAGER)), segments, by_token).fuse_as_optimum("bert")
    bert.fuse("separate", "bert", use_multi_head_attention=True, enable_gemm_fast_gelu=True, enable_gelu_approximation=True)
    distilbert = hf.DistilBertConfig(vocab_size=99, dim=WIDTH, n_layers=2, n_heads=HEADS, hidden_dim=64, **EAGER)
    Network("distilbert", hf.DistilBertModel(distilbert), text, by_token, opset=12).fuse_as_optimum("bert")
    Network("roberta", hf.RobertaModel(hf.RobertaConfig(**words)), text, by_token).fuse_as_optimum("bert")

    gpt2 = hf.GPT2Config(vocab_size=99, n_embd=WIDTH, n_layer=2, n_head=HEADS, use_cache=False, **EAGER)
    Network("gpt2", hf.GPT2Model(gpt2), text, by_token).fuse_as_optimum("gpt2")
    llama = hf.LlamaConfig(**words, num_key_value_heads=2, use_cache=False, **EAGER)
    # Once fused, this export takes one sequence alone.
    Network("llama", hf.LlamaModel(llama), {name: x[1:] for name, x in text.items()}, by_token).fuse("fused", "gpt2")
    clip = hf.CLIPTextConfig(**words, **EAGER)
    Network("clip", hf.CLIPTextModel(clip), text, by_token).fuse("fused", "clip")

    both = {**text, "decoder_input_ids": torch.randint(3, 99, (2, 6))}
    t5 = hf.T5Config(vocab_size=99, d_model=WIDTH, d_kv=8, d_ff=64, num_layers=2, num_heads=HEADS, use_cache=False)
    Network("t5", hf.T5Model(t5), both, by_token).fuse("fused", "t5")
    layers = {"encoder_layers": 1, "decoder_layers": 1, "encoder_attention_heads": HEADS, "decoder_attention_heads": HEADS}
    layers |= {"vocab_size": 99, "d_model": WIDTH, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64, "use_cache": False}
    Network("bart", hf.BartModel(hf.BartConfig(**layers, **EAGER)), both, by_token).fuse_as_optimum("bart")
    whisper = hf.WhisperConfig(**layers, num_mel_bins=8, max_source_positions=10, pad_token_id=0, **EAGER)
    speech = {"input_features": torch.randn(2, 8, 20), "decoder_input_ids": both["decoder_input_ids"]}
    Network("whisper", hf.WhisperModel(whisper), speech, {0: "batch"}, 17).fuse("fused", "bart", use_multi_head_attention=True)


def vision() -> None:
    image, by_image = {"pixel_values": torch.randn(2, 3, 32, 32)}, {0: "batch"}
    vit = hf.ViTConfig(**ENCODER, image_size=32, patch_size=8, **EAGER)
    Network("vit", hf.ViTModel(vit), image, by_image).fuse_as_optimum("vit")
    swin = hf.SwinConfig(image_size=32, embed_dim=16, depths=[2], num_heads=[2], window_size=4)
    Network("swin", hf.SwinModel(swin), image, by_image).fuse("fused", "swin")
    resnet = hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
    Network("resnet", hf.ResNetModel(resnet), image, by_image)
    Network("mobilenet", hf.MobileNetV1Model(hf.MobileNetV1Config(depth_multiplier=0.125, tf_padding=False)), image, by_image)

    latent = {"sample": torch.randn(2, WIDTH, 4, 4), "context": torch.randn(2, 5, WIDTH)}
    # The optimiser's fusion of a U-Net's attention fails with today's NumPy.
    Network("unet", UNetBlock(), latent, by_image, 17).fuse("fused", "unet", enable_attention=False)
    Network("perceptron", Perceptron(), {"x": torch.randn(3, 16)}, by_image)


torch.manual_seed(0)
language()
vision()
(OUT / "index.json").write_text(json.dumps(cases))
