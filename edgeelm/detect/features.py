"""What the detector's ELM sees at each cell."""

import torch
from torch import Tensor

from edgeelm.backbone import Backbone
from edgeelm.elm import standardising_gain

_NEIGHBOUR_CHANNELS = 16
_SURROUNDINGS_CELLS = 5


class CellFeatures(torch.nn.Module):
    """The backbone's features of a cell, the main components of its neighbours', and the mean around it. NHWC.

    A cell alone sees less than one item. Its neighbours tell an item's middle from the place where
    two touch, and the mean tells a large item's inside from belt. A deeper stage costs far more.
    """

    def __init__(self, backbone: Backbone, sample_images: Tensor) -> None:
        super().__init__()
        self.backbone = backbone
        cells = torch.cat([backbone(batch)[-1] for batch in sample_images.split(16)]).movedim(1, -1).flatten(0, 2)
        mean, gain = cells.mean(dim=0), standardising_gain(cells, damping=0.01)
        kept = min(_NEIGHBOUR_CHANNELS, len(mean))
        variances, axes = torch.linalg.eigh(torch.cov(((cells - mean) * gain).T))
        # Equal spreads suit int8, which has one range for all channels.
        projection = (gain[:, None] * axes[:, -kept:] / (variances[-kept:] + 1e-3).sqrt()).T
        self.reduce = torch.nn.Conv2d(len(mean), kept, 1)
        self.reduce.weight.data = projection[..., None, None].contiguous()
        self.reduce.bias = torch.nn.Parameter(-projection @ mean)
        # As convolutions, the copying and averaging are quantised with the rest.
        self.gather = torch.nn.Conv2d(kept, 8 * kept, 3, padding=1, bias=False)
        copies = torch.eye(9 * kept).view(kept, 9, kept, 3, 3)
        self.gather.weight.data = copies[:, [0, 1, 2, 3, 5, 6, 7, 8]].flatten(0, 1)
        side = _SURROUNDINGS_CELLS
        self.average = torch.nn.Conv2d(len(mean), len(mean), side, padding=side // 2, groups=len(mean), bias=False)
        self.average.weight.data.fill_(1 / side**2)
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        cells = self.backbone(images)[-1]
        parts = cells, self.gather(self.reduce(cells)), self.average(cells)
        return torch.cat([part.permute(0, 2, 3, 1) for part in parts], dim=3)
