"""Exports small networks that pool with indices, unpool and warp, with what PyTorch itself computes for them.

Each becomes NAME.onnx and NAME.json, as in the conformance suite.
"""

import base64
import json
import sys
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

OUT = Path(sys.argv[1])
cases = []


class Unpooler(nn.Module):
    """SegNet's way down and up again."""

    def __init__(self) -> None:
        super().__init__()
        self.down, self.up = nn.Conv2d(3, 6, 3, padding=1), nn.Conv2d(6, 6, 3, padding=1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        pooled, indices = functional.max_pool2d(self.down(image), 2, return_indices=True)
        return functional.max_unpool2d(self.up(pooled), indices, 2, output_size=image.shape[2:])


class IndexFinder(nn.Module):
    def forward(self, volume: torch.Tensor) -> torch.Tensor:
        return functional.max_pool3d(volume, 3, 2, padding=1, ceil_mode=True, return_indices=True)[1]


class Warper(nn.Module):
    """A spatial transformer, which predicts its own transform."""

    def __init__(self, rank: int, mode: str, padding: str, align_corners: bool) -> None:
        super().__init__()
        self.rank, self.mode, self.padding, self.align_corners = rank, mode, padding, align_corners
        self.locate = nn.Linear(3, rank * (rank + 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        shift = self.locate(x.flatten(2).mean(2)).view(-1, self.rank, self.rank + 1)
        grid = functional.affine_grid(torch.eye(self.rank, self.rank + 1) + shift, x.shape, self.align_corners)
        return functional.grid_sample(x, grid, self.mode, self.padding, self.align_corners)


def wire(tensor: torch.Tensor) -> dict:
    array = tensor.detach().numpy()
    return {"type": array.dtype.name, "dims": list(array.shape), "base64": base64.b64encode(array.tobytes()).decode()}


def export(family: str, model: nn.Module, x: torch.Tensor, exporters: tuple = ("script", "dynamo")) -> None:
    recorded = {"inputs": {"x": wire(x)}, "outputs": {"y": wire(model.eval()(x))}, "rtol": 0, "atol": 1e-4}
    for exporter in exporters:
        name = f"{family}-{exporter}"
        options = {"dynamo": True, "external_data": False} if exporter == "dynamo" else {"dynamo": False, "dynamic_axes": {"x": [0, 2, 3]}}
        torch.onnx.export(model, (x,), OUT / f"{name}.onnx", input_names=["x"], output_names=["y"], opset_version=20, verbose=False, **options)
        (OUT / f"{name}.json").write_text(json.dumps(recorded))
        cases.append(name)


torch.manual_seed(0)
image, volume = torch.randn(2, 3, 11, 14), torch.randn(2, 3, 6, 7, 9)
# The older exporter has no max_unpool2d.
export("unpool", Unpooler(), image, ("dynamo",))
export("indices", IndexFinder(), volume)
export("warp-volume", Warper(3, "bilinear", "zeros", False), volume)
export("warp-cubic", Warper(2, "bicubic", "border", True), image)
(OUT / "index.json").write_text(json.dumps(cases))
