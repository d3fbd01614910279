"""From a photo to one row of features."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from edgeelm.backbone import Backbone, pretrained
from edgeelm.elm import standardising_gain
from edgeelm_runtime.files import PathLike

_NARROW_EMPHASIS = 1.5
# Narrow layers and wide ones, where these were found to tell more than the stages' outputs alone.
_INNER_LAYERS = {
    "mobilenetv4_conv_small": (
        ["blocks.0.0", "blocks.0.1", "blocks.1.0", "blocks.1.1", "blocks.2.5", "blocks.3.5"],
        ["blocks.2.0.dw_mid", "blocks.2.3.dw_mid", "blocks.2.5.pw_exp", "blocks.3.0.dw_mid", "blocks.3.3.dw_mid"],
    ),
    "mobilenetv3_large_100": (
        ["blocks.1.0.bn2", "blocks.1.1.bn2", "blocks.2.0.bn2"],
        ["blocks.2.2.bn2", "blocks.3.0.bn2", "blocks.4.0.bn2"],
    ),
    "convnext_tiny": (["stages_0", "stages_1"], ["stages_2.blocks.2", "stages_2.blocks.5", "stages_2.blocks.8"]),
}
_TRANSFORMER_BLOCKS = [-4, -1]


class Pooled(torch.nn.Module):
    widths: list[int]
    """Of each layer that the row is made from."""
    narrow_channels: int
    """The first so many columns are of the narrow layers, by which novelty is judged."""

    def gain(self, sample: Tensor) -> Tensor:
        gain = torch.cat([standardising_gain(part, 0.5) for part in sample.split(self.widths, dim=1)])
        gain[: self.narrow_channels] *= _NARROW_EMPHASIS  # or the wide layers' many channels would drown them
        return gain


class PooledMaps(Pooled):
    """The mean of layers at every depth. The early ones keep what the last has learnt to ignore."""

    def __init__(self, name: str, weights: PathLike | None) -> None:
        super().__init__()
        self.backbone = Backbone(name, weights)
        self._inner: dict[str, Tensor] = {}
        narrow, wide = _INNER_LAYERS.get(name.partition(".")[0], ([], []))
        self._names = [*narrow, *wide]
        for layer in self._names:
            self.backbone.network.get_submodule(layer).register_forward_hook(partial(self._keep, layer))
        self.widths = [layer.shape[1] for layer in self._layers(torch.zeros(1, 64, 64, 3))]
        self.narrow_channels = sum(self.widths[: len(narrow) or -1])

    def _keep(self, name: str, layer: torch.nn.Module, inputs: object, output: Tensor) -> None:
        self._inner[name] = output

    def _layers(self, images: Tensor) -> list[Tensor]:
        stages = self.backbone(images)
        inner, self._inner = [self._inner[name] for name in self._names], {}
        return [*inner, stages[-1]] if inner else stages

    def forward(self, images: Tensor) -> Tensor:
        pooled = [torch.nn.functional.adaptive_avg_pool2d(layer, 1) for layer in self._layers(images)]
        return torch.cat(pooled, dim=1).flatten(1)


class PooledTokens(Pooled):
    """A vision transformer's class token and mean patch, at two depths. It lacks the early maps that novelty needs."""

    mean: Tensor
    spread: Tensor

    def __init__(self, name: str, side_px: int) -> None:
        super().__init__()
        self.network = pretrained(name, None, num_classes=0, img_size=side_px)
        for key, buffer in (("mean", "mean"), ("std", "spread")):
            self.register_buffer(buffer, 255 * torch.tensor(self.network.pretrained_cfg[key]))
        self.widths, self.narrow_channels = [self.network.embed_dim] * 2 * len(_TRANSFORMER_BLOCKS), 0

    def forward(self, images: Tensor) -> Tensor:
        pixels = ((images.float()[..., [2, 1, 0]] - self.mean) / self.spread).permute(0, 3, 1, 2)
        how = {"return_prefix_tokens": True, "norm": True, "output_fmt": "NLC", "intermediates_only": True}
        blocks = self.network.forward_intermediates(pixels, _TRANSFORMER_BLOCKS, **how)
        return torch.cat([part for patches, tokens in blocks for part in (tokens[:, 0], patches.mean(dim=1))], dim=1)


class SideBySide(torch.nn.Module):
    def __init__(self, parts: Sequence[Pooled]) -> None:
        super().__init__()
        self.parts = torch.nn.ModuleList(parts)

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([part(images) for part in self.parts], dim=1)
