"""What the detector's ELM sees at each cell."""

import torch
from torch import Tensor

from edgeelm.backbone import Backbone
from edgeelm.elm import standardising_gain

_NEIGHBOUR_CHANNELS = 16


class CellFeatures(torch.nn.Module):
    """The backbone's features of a cell, and the main components of its eight neighbours'. NHWC.

    A cell alone sees less than one item. With its neighbours it can tell an item's middle from
    the place where two touch, at a fraction of the cost of a deeper stage.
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
        # Copying by convolution is faster in onnxruntime than slicing, and is quantised with the rest.
        self.gather = torch.nn.Conv2d(kept, 8 * kept, 3, padding=1, bias=False)
        copies = torch.eye(9 * kept).view(kept, 9, kept, 3, 3)
        self.gather.weight.data = copies[:, [0, 1, 2, 3, 5, 6, 7, 8]].flatten(0, 1)
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        cells = self.backbone(images)[-1]
        return torch.cat([cells.permute(0, 2, 3, 1), self.gather(self.reduce(cells)).permute(0, 2, 3, 1)], dim=3)
